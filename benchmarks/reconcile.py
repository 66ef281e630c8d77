"""Reconciling a month of a large ledger, reading large invoices, and how often the right cause is found."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import big_ledger
from benchmarks.result import Result, print_table
from benchmarks.stack import deployment
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.operations.prices import apply_prices
from costmeter.operations.reconcile import reconcile
from costmeter.pricing.price_file import read_price_file
from costmeter.reconcile.request import ReconcileRequest
from tests.reconcile import provider
from tests.support.ledger import store_events

_ANY_TIME = ReconcileRequest(allow_incomplete=True)
_FIRST_SEED = 1000


def measure(quick: bool) -> list[Result]:
    """`large` runs `timings`."""
    with deployment() as made:
        return asyncio.run(attribution(made.database_url, 1 if quick else 20))


async def timings(ledger: Ledger, rows: int) -> list[Result]:
    """On a ledger that `big_ledger.fill` has filled."""
    requests = min(rows, 100_000)
    cases = [
        ("OpenAI's daily costs", _daily_costs(), _ANY_TIME, 5),
        (
            f"{requests:,} request ids",
            _activity(requests),
            _ANY_TIME.model_copy(update={"provider": "openai"}),
            5,
        ),
    ]
    results = []
    for what, invoice, request, limit_s in cases:
        started = time.perf_counter()
        await reconcile(ledger, [("invoice", invoice)], request, "benchmark")
        took_s = time.perf_counter() - started
        results.append(
            Result(f"Reconcile a month: {what}", took_s, "s", at_most=limit_s, note=f"{rows:,} rows")
        )
    return results


def _daily_costs() -> bytes:
    models = [model for maker, model in big_ledger.MODELS if maker == "openai"]
    lines = [
        {
            "line_item": f"{model}, {kind}",
            "amount": {"value": "90"},
            "quantity": 6e7,
            "quantity_unit": "tokens",
        }
        for model in models
        for kind in ("input", "cached input", "output")
    ]
    days = (int(big_ledger.last_month().timestamp()) + 86400 * day for day in range(31))
    buckets = [{"start_time": day, "end_time": day + 86400, "results": lines} for day in days]
    return json.dumps({"data": buckets}).encode()


def _activity(count: int) -> bytes:
    start, step = big_ledger.last_month(), timedelta(days=28) / count
    rows = (
        f"gen-{n},{start + n * step:%F %T.%f},0.00{n},{n % 9000},{n % 700},gpt-4o\n" for n in range(count)
    )
    header = "generation_id,created_at,cost_total,tokens_prompt,tokens_completion,model_permaslug\n"
    return (header + "".join(rows)).encode()


async def attribution(url: str, seeds: int) -> list[Result]:
    """Each simulated month has days of its own in one ledger."""
    scores: dict[tuple[str, bool], list[float]] = {}
    plantings = [provider.CAUSES, *((cause,) for cause in provider.CAUSES)]
    months = [
        (seed, planted) for planted in plantings for seed in range(seeds if planted[1:] else -(-seeds // 5))
    ]
    async with open_ledger(url) as ledger:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "prices.toml")).write_text(provider.PRICES)
            await apply_prices(ledger, read_price_file(path), actor="benchmark")
        for number, (seed, planted) in enumerate(months):
            start = datetime(2020, 2, 1, tzinfo=UTC) + timedelta(provider.DAYS * number)
            month = provider.simulate(planted, _FIRST_SEED + seed, start=start)
            await store_events(ledger, month.events)
            for counted in (True, False):
                found = await reconcile(ledger, month.files(counted), _ANY_TIME, "benchmark")
                case = "all causes together" if planted[1:] else "each cause alone"
                scores.setdefault((case, counted), []).append(100 * month.score(found))
    return [
        Result(
            f"Gap given to the right cause: {case}, with token {'and request ' * counted}counts",
            statistics.mean(each),
            "%",
            at_least=90,
            note=f"{len(each)} months, {sum(score < 90 for score in each)} under 90%, worst {min(each):.0f}%",
        )
        for (case, counted), each in scores.items()
    ]


if __name__ == "__main__":
    print_table(measure(quick="--quick" in sys.argv))
