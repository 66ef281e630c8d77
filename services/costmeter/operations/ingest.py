"""The batch transaction: every record ends as a row, a replacement, a duplicate or a dead letter."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from costmeter.ledger import alerts, dead_letters, rows
from costmeter.ledger.database import BAD_VALUES
from costmeter.ledger.dead_letters import Record, Refusal
from costmeter.operations import ingest_alerts
from costmeter.operations.admission import Admission
from costmeter.operations.batch import Batch, prepare
from costmeter.operations.counting import count
from costmeter.operations.ledger import Ledger, Transaction

__all__ = ["Batch", "Record", "Tally", "admit", "make_room", "prepare", "store_batch", "tally"]

_Admitting = Callable[[Transaction, Batch, bool], Awaitable[list[Admission]]]


@dataclass(frozen=True)
class Tally:
    rows: int = 0
    replaced: int = 0
    duplicates: int = 0
    dead_letters: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.replaced + other.replaced,
            self.duplicates + other.duplicates,
            self.dead_letters + other.dead_letters,
        )


async def make_room(ledger: Ledger, batch: Batch) -> None:
    """Create the partitions that `batch` needs. Call it before each try at the transaction."""
    for month in sorted(batch.months() - ledger.months):
        async with ledger.pool.acquire() as conn:
            await rows.ensure_month(conn, month)
        ledger.months.add(month)


async def store_batch(
    ledger: Ledger,
    batch: Batch,
    alerting: bool = True,
    first: Callable[[Transaction], Awaitable[None]] | None = None,
) -> Tally:
    """Store `batch` in a transaction of its own, which `first` opens. It can be tried again if it fails."""

    async def attempt(admitting: _Admitting) -> Tally:
        await make_room(ledger, batch)
        async with ledger.fenced() as tx:
            if first:
                await first(tx)
            parts = await admitting(tx, batch.priced_by(tx.config.prices), alerting)
            await _record_refusals(tx, parts, alerting)
        return sum(map(tally, parts), Tally())

    try:
        return await attempt(_admit_whole)
    except BAD_VALUES:  # too rare to pay for a savepoint in every batch
        return await attempt(admit)


async def admit(tx: Transaction, batch: Batch, alerting: bool) -> list[Admission]:
    """Store and count the rows within `tx`. The caller records the refusals.

    Where Postgres refuses a value, it halves the batch until the event that holds it stands alone.
    """
    try:
        async with tx.conn.transaction():
            return await _admit_whole(tx, batch, alerting)
    except BAD_VALUES as error:
        if not batch.rows:
            raise
        parts = batch.halves() if len(batch.rows) > 1 else [_refused(batch, error)]
    return [admitted for part in parts for admitted in await admit(tx, part, alerting)]


def tally(admitted: Admission) -> Tally:
    merged = sum(each.after is None for each in admitted.corrections)
    return Tally(
        len(admitted.new) - merged, len(admitted.corrections), admitted.duplicates, len(admitted.refusals)
    )


def _refused(batch: Batch, error: Exception) -> Batch:
    reason = f"Postgres cannot store this event: {str(error).splitlines()[0]:.200}"
    refusal = Refusal(batch.records[0], "unstorable", reason, batch.rows[0].event_id)
    return Batch(batch.prices, refusals=[*batch.refusals, refusal])


async def _admit_whole(tx: Transaction, batch: Batch, alerting: bool) -> list[Admission]:
    admitted = Admission(tx, batch)
    await admitted.write()
    await count(tx, admitted.inserted, admitted.corrections, admitted.settled, alerting)
    await alerts.add(tx.conn, ingest_alerts.unpriced(admitted.without_cost, tx.now))
    if admitted.duplicates:
        await rows.count_duplicates(tx.conn, admitted.duplicates)
    return [admitted]


async def _record_refusals(tx: Transaction, parts: list[Admission], alerting: bool) -> None:
    if refusals := [refusal for part in parts for refusal in part.refusals]:
        await dead_letters.add(tx.conn, refusals)
        if alerting:
            await alerts.add(tx.conn, await ingest_alerts.refused(tx, refusals))
