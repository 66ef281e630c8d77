"""Everything that needs the large ledger, which takes minutes to fill and so is filled once."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime

from benchmarks import backlog, big_ledger, dashboard, reconcile, reports, stack, traffic, wide
from benchmarks.result import Result, print_table
from costmeter.ledger import rollups
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.reports.plan import cell
from tests.support.deployments import Deployment
from tests.support.stacks import Stack


def measure(quick: bool, rows: int | None = None) -> Iterator[Result]:
    """The parts that change the ledger come last. One that fails does not cost the others the ledger."""
    rows = rows or (30_000 if quick else 10_000_000)
    started = time.monotonic()
    with stack.stack() as servers, backlog.budgeted(servers, rows=rows) as made:
        url = made.database_url
        print(f"    Filled {rows:,} rows in {time.monotonic() - started:.0f} s", file=sys.stderr)
        made.start("api", env=wide.ENV)
        yield from _despite_failures(
            lambda: [
                backlog.storage(backlog.stored_bytes(made), rows, "indexes built in bulk, and few pots")
            ],
            lambda: _on_the_ledger(url, lambda ledger: reports.reads(ledger, f"{rows:,} rows")),
            lambda: _on_the_ledger(url, lambda ledger: dashboard.pages(ledger, f"{rows:,} rows")),
            lambda: _on_the_ledger(url, lambda ledger: reconcile.timings(ledger, rows)),
            lambda: reports.exports(url, reports.EXPORTED_HOURS[: 1 if quick else None]),
            lambda: [_growth(servers, made, rows, quick)],
            lambda: wide.slowest(wide.timings(made), rows),
            lambda: asyncio.run(reports.upkeep_cost(url, 30_000 if quick else rollups.FOLD_LIMIT)),
        )


def _despite_failures(*parts: Callable[[], Iterable[Result]]) -> Iterator[Result]:
    failures = []
    for part in parts:
        try:
            yield from part()
        except Exception as error:
            print(f"    A part failed: {error!r:.500}", file=sys.stderr)
            failures.append(error)
    if failures:
        raise ExceptionGroup("parts of the benchmark failed", failures)


def _on_the_ledger(url: str, work: Callable[[Ledger], Awaitable[list[Result]]]) -> list[Result]:
    async def run() -> list[Result]:
        async with open_ledger(url, 16, query_timeout_s=120) as ledger:
            return await work(ledger)

    return asyncio.run(run())


def _growth(servers: Stack, large: Deployment, rows: int, quick: bool) -> Result:
    count, runs = (20_000, 1) if quick else (100_000, 3)
    with backlog.budgeted(servers, rows=rows // 10) as small:
        rates: dict[Deployment, list[float]] = {small: [], large: []}
        for deployment in rates:
            _keep_the_usual_budgets(deployment)
            _stretch_to_now(deployment)
        for seed in range(runs):
            for deployment, own in rates.items():
                own.append(backlog.drain(deployment, _of_known_users(count, seed)).per_second)
    note = "into the partition and indexes that hold those rows"
    return backlog.fall(f"{rows // 10:,} to {rows:,} rows", *rates.values(), note)


def _keep_the_usual_budgets(deployment: Deployment) -> None:
    """The dashboard's timings add others."""
    (path := deployment.folder / "usual.toml").write_text(traffic.BUDGETS_TOML)
    applied = deployment.run("budgets", "apply", path, "--prune")
    assert applied.returncode == 0, applied.stderr


def _stretch_to_now(deployment: Deployment) -> None:
    """Let the filled month's partition take this month's rows too. An empty one would hide any slowing."""
    filled, (month, end) = big_ledger.last_month(), cell(datetime.now(UTC), "month")
    table, unused = (f"costmeter.costs_{each:%Y_%m}" for each in (filled, month))
    for statement in (
        f"DROP TABLE IF EXISTS {unused}",
        f"CREATE TABLE {unused} (LIKE costmeter.costs)",  # so that workers do not make it
        f"ALTER TABLE costmeter.costs DETACH PARTITION {table}",
        f"ALTER TABLE costmeter.costs ATTACH PARTITION {table} FOR VALUES FROM ('{filled}') TO ('{end}')",
    ):
        deployment.query(statement)


def _of_known_users(count: int, seed: int) -> backlog.Messages:
    """With users spelt as `big_ledger` spells them, so that their index entries fall among the old ones."""
    for key, value in traffic.messages(count, seed=seed):
        yield key, value.replace(b'"user_id":"u_', b'"user_id":"u')


if __name__ == "__main__":
    print_table(list(measure(quick="--quick" in sys.argv)))
