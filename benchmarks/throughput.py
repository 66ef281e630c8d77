"""Kafka to committed rows, beside the usual build and a bare COPY; and a worker's memory and storage."""

import asyncio
import io
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import asyncpg

from benchmarks import backlog, stack, traffic, usual_worker
from benchmarks.backlog import PARTITIONS, Drain, spread
from benchmarks.result import Result, print_table
from costmeter.local.process import Process
from tests.support.deployments import Deployment
from tests.support.stacks import Stack

_WORKERS = {1: "one worker", 2: "two workers"}
_COPIERS = 2  # one for each worker of the run that it is compared with


def measure(quick: bool) -> Iterator[Result]:
    """The builds take turns, so that a change in the machine's pace falls on all."""
    count, usual_count, runs = (30_000, 10_000, 1) if quick else (200_000, 30_000, 3)
    ours, usual, copies, unbudgeted = defaultdict(list), defaultdict(list), [], []
    with stack.stack() as servers:
        for run in range(runs):
            for workers in _WORKERS:
                usual[workers].append(usual_build(servers, usual_count, workers).per_second)
                with backlog.budgeted(servers) as deployment:
                    weighed = run == 0 and workers == 1
                    empty = backlog.stored_bytes(deployment) if weighed else None
                    ours[workers].append(backlog.drain(deployment, traffic.messages(count), workers))
                    if weighed:
                        grown = backlog.stored_bytes(deployment) - empty
                        yield backlog.storage(grown, count, "with few events to each user's pots")
                    if workers == _COPIERS:
                        copies.append(asyncio.run(bare_copy(deployment.database_url)))
            with stack.deployment(servers, partitions=PARTITIONS) as deployment:
                backlog.turn_off_detectors(deployment)
                unbudgeted.append(backlog.drain(deployment, traffic.messages(count), 2).per_second)
    yield from _beside_the_usual(ours, usual, count, usual_count)
    rate, note = statistics.median(unbudgeted), f"{count:,} events, {spread(unbudgeted)}"
    yield Result("Two workers, with no budgets or detectors", rate, "events/s", note=note)
    yield from _beside_a_copy(statistics.median_low(ours[_COPIERS]).per_second, copies)
    one = statistics.median_low(ours[1])
    yield Result("A worker's processor time", one.worker_us, "µs an event")
    yield Result("A worker's peak memory", one.peak_mb, "MB", at_most=250)


def _beside_the_usual(
    ours: dict[int, list[Drain]], usual: dict[int, list[float]], count: int, usual_count: int
) -> Iterator[Result]:
    for workers, name in _WORKERS.items():
        rates = [each.per_second for each in ours[workers]]
        rate, theirs = statistics.median(rates), statistics.median(usual[workers])
        note = f"{count:,} events, {spread(rates)}"
        yield Result(f"Kafka to committed rows, {name}", rate, "events/s", 15_000 * workers, note=note)
        note = f"{theirs:,.0f} events/s; {usual_count:,} events, {spread(usual[workers])}"
        yield Result(f"Faster than the usual build, {name}", rate / theirs, "times", at_least=5, note=note)


def _beside_a_copy(rate: float, copies: list[tuple[float, float]]) -> Iterator[Result]:
    rows_alone, with_ids = map(list, zip(*copies, strict=True))
    limit = statistics.median(with_ids)
    note = f"{spread(with_ids)}; {statistics.median(rows_alone):,.0f} without the table of ids"
    yield Result("A bare COPY of the same rows, ids and indexes", limit, "rows/s", note=note)
    yield Result("Slower than that COPY, two workers", limit / rate, "times", at_most=3)


def usual_build(servers: Stack, count: int, workers: int) -> Drain:
    with stack.deployment(servers, partitions=PARTITIONS) as deployment:
        for statement in usual_worker.TABLES:
            deployment.query(statement)
        started = [_start_usual(deployment, number) for number in range(workers)]
        backlog.publish_behind(deployment, started, traffic.messages(count))
        timed = backlog.watch(deployment, "SELECT coalesce(sum(rows), 0) FROM batches", count, started)
        [[rows, cost_usd]] = deployment.query("SELECT count(cost_usd), sum(cost_usd) FROM costmeter.costs")
        sums = deployment.query("SELECT sum(spent_usd) FROM budget_spend GROUP BY budget")
        assert (rows, [each[0] for each in sums]) == (count, [cost_usd] * 3)
        return timed


def _start_usual(deployment: Deployment, number: int) -> Process:
    env = {**os.environ, **deployment.env, "USAGE_TOPIC": deployment.settings.usage_topic}
    command = [sys.executable, "-P", Path(usual_worker.__file__).absolute()]
    process = Process(f"usual-{number}", command, deployment.folder, env, cwd=deployment.folder)
    deployment.processes.append(process)
    process.start()
    return process


async def bare_copy(url: str) -> tuple[float, float]:
    """Empties a ledger and copies its rows back from Postgres's binary form, with the indexes in place.

    Returns rows a second for the cost rows alone, and for them and their ids.
    """
    async with asyncpg.create_pool(url, min_size=_COPIERS, max_size=_COPIERS) as pool:
        count, seconds = await pool.fetchval("SELECT count(*) FROM costmeter.costs"), []
        for table, key in (("costs", "event_id"), ("event_ids", "id_key::text")):
            parts = [io.BytesIO() for _ in range(_COPIERS)]
            for number, part in enumerate(parts):
                share = f"SELECT * FROM costmeter.{table} WHERE abs(hashtext({key}) % {_COPIERS}) = {number}"
                await pool.copy_from_query(f"{share} ORDER BY timestamp", output=part, format="binary")
            await pool.execute(f"TRUNCATE costmeter.{table}")
            options, started = {"schema_name": "costmeter", "format": "binary"}, time.perf_counter()
            await asyncio.gather(*(pool.copy_to_table(table, source=p.getbuffer(), **options) for p in parts))
            seconds.append(time.perf_counter() - started)
            assert await pool.fetchval(f"SELECT count(*) FROM costmeter.{table}") == count
    return count / seconds[0], count / sum(seconds)


if __name__ == "__main__":
    print_table(list(measure(quick="--quick" in sys.argv)))
