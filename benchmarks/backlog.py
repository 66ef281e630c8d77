"""How fast workers clear a backlog in Kafka.

They first share out the partitions, and are paused while it is published. The clock starts at a tenth.
"""

import re
import signal
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import asyncpg
import uvloop

from benchmarks import big_ledger, stack, traffic
from benchmarks.processes import cpu_s, memory_mb
from benchmarks.result import Result
from costmeter.budgets.detector import BUILT_IN
from costmeter.kafka.producer import Producer
from costmeter.local.process import Process
from costmeter.operations import detectors, rollups
from costmeter.operations.ledger import open_ledger
from tests.support.deployments import Deployment
from tests.support.stacks import Stack
from tests.support.waiting import eventually
from tests.worker.configuring import configure

PARTITIONS = 12
Messages = Iterable[tuple[bytes, bytes]]

_READ = "SELECT coalesce(sum(next_offset), 0)::bigint FROM costmeter.offsets"
_PRICED = "SELECT count(*) FROM costmeter.costs WHERE status = 'priced' AND timestamp >= to_timestamp($1)"
_BYTES = """
SELECT regexp_replace(relname, '_[0-9_]+$', ''), sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = 'costmeter'::regnamespace AND relkind = 'r' GROUP BY 1
"""
_PATIENCE_S = 900
_PATIENT = {"COSTMETER_WORKER_SESSION_TIMEOUT_S": "120"}  # so that a paused worker keeps its partitions


@dataclass(frozen=True, order=True)
class Drain:
    per_second: float
    peak_mb: float
    worker_us: float  # of processor time an event


@contextmanager
def budgeted(servers: Stack, budgets: str = traffic.BUDGETS_TOML, rows: int = 0) -> Iterator[Deployment]:
    """With `rows` from `big_ledger`, which go in first so that the budgets count them."""
    with stack.deployment(servers, partitions=PARTITIONS) as deployment:
        if rows:
            big_ledger.fill_at(deployment.database_url, rows)
            deployment.query("CHECKPOINT")  # or the fill's writes would go on during the timings
        configure(deployment, budgets=budgets)
        yield deployment


def turn_off_detectors(deployment: Deployment) -> None:
    async def change() -> None:
        async with open_ledger(deployment.database_url) as ledger:
            await detectors.change(ledger, {name: {"enabled": False} for name in BUILT_IN}, "benchmark")

    uvloop.run(change())


def drain(deployment: Deployment, messages: Messages, workers: int = 1) -> Drain:
    """Publish events stamped as they are drawn, then run workers until each is a priced row."""
    began_s, [[before]] = time.time() - 0.001, deployment.query(_READ)
    started = [deployment.start("worker", env=_PATIENT) for _ in range(workers)]
    count = publish_behind(deployment, started, messages)
    timed = watch(deployment, f"SELECT ({_READ}) - {before}", count, started)
    for worker in started:
        worker.stop()
    [[priced]] = deployment.query(_PRICED, began_s)
    assert priced == count, f"{priced} of {count} events were priced"
    return timed


def publish_behind(deployment: Deployment, workers: list[Process], messages: Messages) -> int:
    async def send() -> int:
        producer, rest, count = Producer(deployment.settings), iter(messages), 0
        while chunk := list(islice(rest, 5000)):
            await producer.publish(deployment.settings.usage_topic, chunk, timeout_s=60)
            count += len(chunk)
        await producer.close()
        return count

    wait_until_shared(workers)
    for each in workers:
        each.send_signal(signal.SIGSTOP)
    try:
        return uvloop.run(send())
    finally:
        for each in workers:
            each.send_signal(signal.SIGCONT)


def wait_until_shared(workers: list[Process]) -> None:
    for each in workers:
        each.wait_until(lambda each=each: _partitions_held(each) == PARTITIONS // len(workers))


def _partitions_held(worker: Process) -> int:
    lists = re.findall(r"partitions\W+\[([\d, ]*)]", worker.log())
    return len(re.findall(r"\d+", lists[-1])) if lists else 0


def watch(deployment: Deployment, committed_sql: str, count: int, workers: list[Process]) -> Drain:
    async def when(conn: asyncpg.Connection, reached: float) -> tuple[int, float, float]:
        async def look() -> tuple[int, float] | None:
            if dead := next((each for each in workers if not each.running), None):
                raise dead.failure("exited")
            committed = await conn.fetchval(committed_sql)
            return (committed, time.monotonic()) if committed >= reached else None

        return *await eventually(look, _PATIENCE_S, 0.02), sum(cpu_s(each.pid) for each in workers)

    async def spans() -> list[float]:
        conn = await asyncpg.connect(deployment.database_url)
        first, last = await when(conn, count / 10), await when(conn, count)
        await conn.close()
        return [end - start for start, end in zip(first, last, strict=True)]

    events, seconds, busy_s = uvloop.run(spans())
    assert events, "the backlog is too small to time"
    peak_mb = max(memory_mb(each.pid, peak=True) for each in workers)
    return Drain(events / seconds, peak_mb, busy_s / events * 1e6)


def stored_bytes(deployment: Deployment) -> Counter[str]:
    """Each table with its indexes, once the rollups are folded and the tables vacuumed."""

    async def sizes() -> Counter[str]:
        async with open_ledger(deployment.database_url) as ledger:
            await rollups.fold_all(ledger)
            await ledger.pool.execute("VACUUM")
            return Counter(dict(await ledger.pool.fetch(_BYTES)))

    return uvloop.run(sizes())


def storage(sizes: Counter[str], events: int, note: str) -> Result:
    largest = ", ".join(f"{table} {size / events:.0f}" for table, size in sizes.most_common(4))
    what = f"Storage at {events:,} events, all tables and indexes"
    return Result(what, sizes.total() / events, "bytes an event", at_most=600, note=f"{note}; {largest}")


def spread(rates: list[float]) -> str:
    return f"median of {len(rates)}, from {min(rates):,.0f} to {max(rates):,.0f}"


def fall(what: str, small: list[float], large: list[float], note: str) -> Result:
    before, after = statistics.median(small), statistics.median(large)
    note = f"{before:,.0f} to {after:,.0f} events/s, one worker, medians of {len(small)}; {note}"
    return Result(f"Fall in throughput, {what}", 100 * (1 - after / before), "%", at_most=25, note=note)
