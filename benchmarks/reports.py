"""Reports and exports on a month of rows, and what the rollups cost a worker."""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from benchmarks import big_ledger
from benchmarks.result import Result, print_table
from benchmarks.stack import deployment
from costmeter.ledger import rollups
from costmeter.operations.entries import entries
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.operations.report import costs
from costmeter.operations.rollups import fold_all
from costmeter.operations.why import why
from costmeter.reports.entries import LedgerQuery
from costmeter.reports.query import CostQuery
from costmeter.reports.why import WhyQuery
from tests.support.deployments import COSTMETER

_AWAY = "timezone=Asia/Kathmandu"
REPORTS = [
    ("a month by feature", "group_by=feature", 100),
    ("a month by model", "group_by=provider,model", 100),
    ("a month by day", "bucket=day", 100),
    ("a month by feature, in Kathmandu", f"group_by=feature&{_AWAY}", 100),
    ("a month by model, in Kathmandu", f"group_by=provider,model&{_AWAY}", 100),
    ("a month by day, in Kathmandu", f"bucket=day&{_AWAY}", 100),
    ("a month by day and feature, in Kathmandu", f"bucket=day&group_by=feature&top=6&{_AWAY}", None),
    ("a month's meters, cache, shares and units", "group_by=feature&include=meters,cache,shares,units", None),
    ("a month's top users", "group_by=user_id&top=10", 500),
    ("a month's top users, in Kathmandu", f"group_by=user_id&top=10&{_AWAY}", 500),
    ("the busiest feature's top users", "feature=chat&group_by=user_id&top=10", None),
    ("the busiest user by feature", "user_id=u0&group_by=feature", None),
    ("a usual user by session", "user_id=u5000&group_by=session_id&top=10", None),
    ("a month by tenant", "group_by=tenant_id", None),
    ("a month by tag", "group_by=tags.plan", 100),
    ("a month by tag, in Kathmandu", f"group_by=tags.plan&{_AWAY}", None),
    ("a month's cost per accepted outcome", "group_by=feature&include=work", None),
]
EXPORTED_HOURS = [4, 16]
_BATCH = 3_000
_MEASURE_CHILD = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(quick: bool) -> list[Result]:
    count = 30_000 if quick else 10_000_000
    with deployment() as made:
        results = asyncio.run(_on_a_filled_ledger(made.database_url, count))
        results += exports(made.database_url, EXPORTED_HOURS)
        return results + asyncio.run(upkeep_cost(made.database_url, 30_000 if quick else rollups.FOLD_LIMIT))


async def _on_a_filled_ledger(url: str, count: int) -> list[Result]:
    async with open_ledger(url, query_timeout_s=300) as ledger:
        await big_ledger.fill(ledger, count)
        return await reads(ledger, f"{count:,} rows")


async def _median_ms(work: Callable[[], Awaitable[object]]) -> float:
    times: list[float] = []
    while len(times) < 7 and sum(times) < 5:
        started = time.perf_counter()
        await work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


async def reads(ledger: Ledger, note: str) -> list[Result]:
    now, month = datetime.now(UTC), f"{big_ledger.last_month():%Y-%m}"
    session = await ledger.pool.fetchval("SELECT session_id FROM costmeter.costs OFFSET 1000 LIMIT 1")
    cases = [(what, costs, CostQuery, f"period={month}&{asked}", limit) for what, asked, limit in REPORTS]
    cases += [
        ("one session's ledger", entries, LedgerQuery, f"session_id={session}", 20),
        ("why a month changed", why, WhyQuery, f"period={month}", None),
        ("why a week changed", why, WhyQuery, f"from={month}-15&to={month}-22", None),
    ]
    results = []
    for what, operation, kind, asked, limit_ms in cases:
        query = kind.parse(parse_qsl(asked), now)
        took_ms = await _median_ms(lambda operation=operation, query=query: operation(ledger, query))
        results.append(Result(f"Report: {what}", took_ms, "ms", at_most=limit_ms, note=note))
    return results


def exports(url: str, lengths_hours: list[int]) -> list[Result]:
    """The command itself, on a short and a longer period: its peak memory should be the same."""
    month = f"{big_ledger.last_month():%Y-%m}"
    results = []
    for format in ("csv", "jsonl", "parquet", "focus"):
        for hours in lengths_hours:
            period = f"--from {month}-01 --to {month}-01T{hours:02}:00:00Z"
            flags = f"--format {format} {period} -o {os.devnull}".split()
            command = [sys.executable, "-c", _MEASURE_CHILD, *COSTMETER, "export", *flags]
            started = time.perf_counter()
            done = subprocess.run(
                command, env={"COSTMETER_DATABASE_URL": url}, capture_output=True, check=True
            )
            peak_mb = int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)
            note = f"{time.perf_counter() - started:.1f} s"
            results.append(Result(f"Export: {hours} hours as {format}", peak_mb, "MB", note=note))
    return results


async def upkeep_cost(url: str, count: int) -> list[Result]:
    """Adding batches and folding them, the second time round, when most users have their rollup rows."""
    rng = random.Random(0)
    async with open_ledger(url) as ledger, ledger.pool.acquire() as conn:
        batch = await big_ledger.sample_rows(ledger, _BATCH, datetime.now(UTC))
        for events in (count // 3, count):
            python_s = adding_s = 0.0
            for _ in range(events // _BATCH):
                for row in batch:
                    user = int(big_ledger.USERS * rng.random() ** 3)
                    row.user_id, row.tenant_id = f"u{user}", f"t{user % big_ledger.TENANTS}"
                cpu, wall = time.process_time(), time.perf_counter()
                await rollups.add(conn, batch, [])
                python_s += time.process_time() - cpu
                adding_s += time.perf_counter() - wall
            wall = time.perf_counter()
            await fold_all(ledger)
            folding_s = time.perf_counter() - wall
    parts = {
        "Python": python_s,
        "Postgres, in the batch": adding_s - python_s,
        "Postgres, folding": folding_s,
    }
    return [Result(f"Rollups: {part}", took / count * 1e6, "µs an event") for part, took in parts.items()]


if __name__ == "__main__":
    print_table(measure(quick="--quick" in sys.argv))
