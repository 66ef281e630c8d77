"""From fetches to committed rows. The next batch is read and priced while Postgres works on the last."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from costmeter.ledger.database import OUTAGES
from costmeter.ledger.progress import Position
from costmeter.operations import ingest
from costmeter.operations.ledger import Ledger, Transaction
from costmeter.pricing.book import PriceBook
from costmeter.worker import metrics
from costmeter.worker.outages import Outages, patience
from costmeter.worker.reader import FETCH_BYTES, FETCH_RECORDS, Fetch, Pass, Reader
from costmeter.worker.resume import Overtaken, advance

_SLICE_RECORDS = 32  # priced between two turns of the loop, while the open transaction may be waiting for one
_PATIENCE_S = 60
_FIRST_MS = 1_577_836_800_000  # 2020: anything earlier is an unset clock
_SKEW_MS = 300_000


@dataclass
class _Pending:
    """The fetches that the next transaction will store."""

    during: Pass
    batch: ingest.Batch
    start: dict[int, Position] = field(default_factory=dict)
    end: dict[int, Position] = field(default_factory=dict)
    size_bytes: int = 0

    @property
    def full(self) -> bool:
        records = len(self.batch.records) + len(self.batch.refusals)
        return records >= FETCH_RECORDS or self.size_bytes >= FETCH_BYTES


class Writer:
    prices: PriceBook  # the last known; set before the first fetch

    def __init__(self, ledger: Ledger, zone: ZoneInfo | None, reader: Reader, outages: Outages) -> None:
        self._ledger, self._zone = ledger, zone
        self._reader, self._outages = reader, outages
        self._pending: _Pending | None = None
        self._filled, self._taken = asyncio.Event(), asyncio.Event()
        self.busy = asyncio.Lock()  # held for the length of a transaction
        self.busy_since: float | None = None
        self.backend_pid: int | None = None

    async def accept(self, fetch: Fetch) -> None:
        """Add a fetch to the next transaction. Waits while that one is full."""
        if fetch.during.over:
            return
        batch = await self._prepare(fetch)
        while self._pending and self._pending.full:
            self._taken.clear()
            await self._taken.wait()
        if fetch.during.over:
            return
        if self._pending and self._pending.during is fetch.during:
            self._pending.batch.extend(batch)
        else:
            self._pending = _Pending(fetch.during, batch)
        self._pending.start = fetch.start | self._pending.start
        self._pending.end |= fetch.end
        self._pending.size_bytes += fetch.size_bytes
        self._filled.set()

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            self._filled.clear()
            await self._store_pending()

    async def _prepare(self, fetch: Fetch) -> ingest.Batch:
        batch, unyielded = ingest.Batch(self.prices), 0
        for partition, records in fetch.records.items():
            place = f"{self._reader.topic}/{partition}@"
            for first in range(0, len(records), _SLICE_RECORDS):
                if unyielded >= _SLICE_RECORDS:
                    unyielded = 0
                    await asyncio.sleep(0)
                part = [
                    ingest.Record(r.value, _arrival(r.timestamp), f"{place}{r.offset}", r.headers, r.key)
                    for r in records[first : first + _SLICE_RECORDS]
                ]
                batch.extend(ingest.prepare(part, batch.prices, self._zone))
                unyielded += len(part)
        return batch

    async def _store_pending(self) -> None:
        pending, self._pending = self._pending, None
        self._taken.set()
        while pending and not pending.during.over:
            try:
                await self._commit(pending)
                break
            except Overtaken:  # by another worker, by a restore, or by this batch if its COMMIT was cut off
                if not pending.during.over:
                    self._reader.restart()
            except OUTAGES as error:
                await self._outages.wait("write", error)
        self._outages.over("write")

    async def _commit(self, pending: _Pending) -> None:
        async def move_offsets(tx: Transaction) -> None:
            self.prices = tx.config.prices
            self.backend_pid = await advance(tx, self._reader.topic, pending.start, pending.end)

        async with self.busy:
            self.busy_since = started = time.monotonic()
            try:
                with patience(self._ledger.pool, _PATIENCE_S):
                    tally = await ingest.store_batch(self._ledger, pending.batch, first=move_offsets)
            finally:
                self.busy_since = self.backend_pid = None
            pending.during.committed |= pending.end
        metrics.BATCH_SECONDS.observe(time.monotonic() - started)
        _count(tally)


@lru_cache(64)  # Kafka stamps a producer's whole batch alike
def _moment(timestamp_ms: int) -> datetime:
    return datetime.fromtimestamp(timestamp_ms / 1000, UTC)


def _arrival(timestamp_ms: int) -> datetime:
    """On a topic that keeps producers' own times, a record can carry none, or nonsense."""
    if _FIRST_MS <= timestamp_ms <= time.time() * 1000 + _SKEW_MS:
        return _moment(timestamp_ms)
    return datetime.now(UTC)


def _count(tally: ingest.Tally) -> None:
    results = ("row", "replaced", "duplicate", "dead_letter")
    counts = (tally.rows, tally.replaced, tally.duplicates, tally.dead_letters)
    for result, count in zip(results, counts, strict=True):
        if count > 0:
            metrics.RECORDS.labels(result).inc(count)
