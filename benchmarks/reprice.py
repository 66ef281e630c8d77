"""Re-pricing a period while two workers ingest into it, killed halfway and resumed."""

import asyncio
import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from benchmarks.result import Result, print_table
from benchmarks.stack import deployment
from costmeter.ledger.database import connect
from costmeter.operations.ingest import Record, prepare, store_batch
from costmeter.operations.ledger import open_ledger
from costmeter.operations.prices import apply_prices
from costmeter.operations.verify import verify
from costmeter.pricing.price_file import parse_prices
from tests.support.deployments import Deployment
from tests.support.waiting import blocking, eventually

START = datetime.now(UTC) - timedelta(days=3)
END = START + timedelta(days=2)
CARD = '[[price]]\nprovider = "acme"\nmodel = "large"\nper_million = {{ input = {rate}, output = 10 }}'
BUDGETS = """
[[budget]]
name = "each"
per = ["user_id"]
window = "lifetime"
limit_usd = 1000

[[budget]]
name = "all"
per = []
window = "30d"
limit_usd = 1000000
"""
OLD_COST, NEW_COST = Decimal("0.003"), Decimal("0.004")  # of each event, at input rates of 2 and 3
LIVE_EVENTS_PER_S = 500
QUICKER_THAN_A_KILL = 100_000  # a run of fewer rows might end between two looks at it


def measure(quick: bool) -> list[Result]:
    with deployment() as deployed:
        return reprice_under_load(deployed, 20_000 if quick else 1_000_000)


def reprice_under_load(deployed: Deployment, rows: int) -> list[Result]:
    """Fails unless each row changed exactly once and every total equals the rows."""
    budgets = deployed.folder / "budgets.toml"
    budgets.write_text(BUDGETS)
    applied = deployed.run("budgets", "apply", budgets)
    assert applied.returncode == 0, applied.stderr
    blocking(_fill_then_raise_the_price(deployed.database_url, rows))
    for _ in range(2):
        deployed.start("worker")
    arguments = ("--from", START.isoformat(), "--to", END.isoformat(), "--reason", "a new contract")
    patience_s = 120 + rows / 500

    def changed() -> int:
        return deployed.query("SELECT coalesce(sum(rows_changed), 0) FROM costmeter.reprice_runs")[0][0]

    with _live_traffic(deployed) as sent:
        deployed.wait_for_rows(rows + 1)
        with _barrier(deployed, rows * 3 // 4) if rows < QUICKER_THAN_A_KILL else nullcontext():
            started = time.perf_counter()
            first = deployed.start("reprice", *arguments)
            eventually(lambda: deployed.query("SELECT 1 FROM costmeter.reprice_runs"), patience_s, 0.02)
            previewed = time.perf_counter()
            eventually(lambda: changed() >= rows // 2, patience_s, 0.02)
            first.kill()
        at_kill = changed()
        resumed = deployed.run("reprice", *arguments, timeout_s=patience_s)
        ended = time.perf_counter()
    assert resumed.returncode == 0, resumed.stderr
    deployed.wait_for_rows(rows + len(sent))
    totals = deployed.query("SELECT count(*), sum(cost_usd) FROM costmeter.costs")[0]
    corrections = deployed.query("SELECT count(*), sum(after_usd - before_usd) FROM costmeter.corrections")[0]
    assert tuple(totals) == (rows + len(sent), (rows + len(sent)) * NEW_COST)
    assert tuple(corrections) == (changed(), rows * (NEW_COST - OLD_COST))
    mismatches = blocking(_verify(deployed.database_url))
    return [
        Result(f"Preview re-pricing {rows:,} rows", rows / (previewed - started), "rows/s"),
        Result(
            "Apply it",
            rows / (ended - previewed),
            "rows/s",
            note=f"two workers took {len(sent):,} events meanwhile",
        ),
        Result("Killed, then resumed, at", 100 * float(at_kill) / rows, "%", at_most=99),
        Result(
            "Mismatches in `verify` afterwards",
            len(mismatches),
            "",
            at_most=0,
            note="; ".join(mismatches[:2]),
        ),
    ]


def _event(name: str, number: int) -> dict[str, Any]:
    return {
        "event_id": f"{name}-{number:09d}",
        "timestamp": (START + timedelta(seconds=number * 7 % 170_000)).isoformat(),
        "provider": "acme",
        "model": "large",
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
        "user_id": f"u{number % 5000}",
        "feature": f"f{number % 7}",
    }


async def _fill_then_raise_the_price(url: str, rows: int) -> None:
    async with open_ledger(url) as ledger:
        await apply_prices(ledger, parse_prices(CARD.format(rate=2)), actor="benchmark")
        book = (await ledger.current()).prices
        for first in range(0, rows, 5000):
            events = (_event("old", number) for number in range(first, min(first + 5000, rows)))
            records = [Record(json.dumps(event).encode(), END, event["event_id"]) for event in events]
            await store_batch(ledger, prepare(records, book))
        await apply_prices(ledger, parse_prices(CARD.format(rate=3)), actor="benchmark")


async def _verify(url: str) -> list[str]:
    async with open_ledger(url) as ledger:
        return await verify(ledger)


@contextmanager
def _barrier(deployed: Deployment, place: int) -> Iterator[None]:
    """Locks the row at `place`, so that the run cannot pass it."""
    lock = """
        SELECT FROM costmeter.event_ids WHERE id_key = (
            SELECT costmeter.id_key(event_id) FROM costmeter.costs WHERE event_id LIKE 'old-%'
            ORDER BY timestamp OFFSET $1 LIMIT 1
        ) FOR UPDATE
    """
    with asyncio.Runner() as runner:
        conn = runner.run(connect(deployed.database_url))
        try:
            runner.run(conn.execute("BEGIN"))
            runner.run(conn.execute(lock, place))
            yield
        finally:
            runner.run(conn.close())


@contextmanager
def _live_traffic(deployed: Deployment) -> Iterator[list[int]]:
    """Publishes events for the same users and period until the block ends."""
    sent: list[int] = []
    stop = threading.Event()

    def publish() -> None:
        while True:
            numbers = range(len(sent), len(sent) + LIVE_EVENTS_PER_S // 5)
            deployed.publish([_event("live", number) for number in numbers])
            sent.extend(numbers)
            if stop.wait(0.2):
                return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()


if __name__ == "__main__":
    print_table(measure(quick="--quick" in sys.argv))
