"""Sorting a batch's events into new rows, replacements, duplicates and conflicts, and writing the rows."""

from collections.abc import Iterable

from costmeter.ledger import corrections, rows, sightings
from costmeter.ledger.corrections import Correction
from costmeter.ledger.dead_letters import Record, Refusal
from costmeter.operations import counting, pots
from costmeter.operations.batch import Batch, month_of
from costmeter.operations.corrections import rewrite
from costmeter.operations.ledger import Transaction
from costmeter.pricing.erasure import as_erased_as
from costmeter.pricing.repeats import Clash, Repeat, call_key, can_be_sighted, judge_repeat, sight, sighting
from costmeter.pricing.row import CostRow, charged_hold

_ACTOR = "ingest"


class Admission:
    def __init__(self, tx: Transaction, batch: Batch) -> None:
        self._conn = tx.conn
        self._dropped_months = tx.config.dropped_months
        self._rows, self._records = batch.rows, batch.records
        self.new: list[CostRow] = []
        self.inserted = counting.Inserted()
        self.corrections: list[Correction] = []
        self.settled: list[CostRow] = []  # draw down their holds
        self.without_cost: list[CostRow] = []
        self.refusals = list(batch.refusals)
        self.duplicates = 0

    async def write(self) -> None:
        if self._dropped_months:
            self._refuse_dropped_months()
        if not self._rows:
            return
        await self._charge_holds()
        repeats = await self._claim_ids()
        self.settled = [row for row in self.new if row.reservation_id]
        superseded = self._leave_out(await self._sight(self.new))
        self.inserted = await counting.insert(self._conn, self.new)
        if repeats:
            await self._revisit(repeats)
            superseded |= await self._sight(self._replacements().values())
        if superseded:
            await self._merge(superseded)
        await rewrite(self._conn, self.corrections)
        kept = (*self.new, *(each.after for each in self.corrections if each.after))
        self.without_cost = [row for row in kept if row.status != "priced"]

    def _refuse_dropped_months(self) -> None:
        arrivals, self._rows, self._records = zip(self._rows, self._records, strict=True), [], []
        for row, record in arrivals:
            if month_of(row.timestamp.toordinal()) in self._dropped_months:
                reason = f"{row.timestamp:%Y-%m} was dropped by retention, so this may already be counted"
                self.refusals.append(Refusal(record, "dropped_month", reason, row.event_id))
            else:
                self._rows.append(row)
                self._records.append(record)

    async def _charge_holds(self) -> None:
        """An event with no cost of its own is charged what its hold expected."""
        costless = [row for row in self._rows if row.cost_usd is None and row.reservation_id]
        if costless and (estimates := await pots.hold_estimates(self._conn, costless)):
            self._rows = [
                charged_hold(row, estimates[row.event_id])
                if row.cost_usd is None and row.event_id in estimates
                else row
                for row in self._rows
            ]

    async def _claim_ids(self) -> list[tuple[CostRow, Record]]:
        """Fill `new`, and return the events whose id is taken."""
        firsts = {row.event_id: row for row in reversed(self._rows)}
        claimed = await rows.claim_ids(self._conn, firsts.values())
        if len(claimed) == len(self._rows):
            self.new = list(self._rows)
            return []
        free, repeats = set(claimed), []
        for row, record in zip(self._rows, self._records, strict=True):
            if row.event_id in free:
                free.remove(row.event_id)
                self.new.append(row)
            else:
                repeats.append((row, record))
        return repeats

    async def _sight(self, reported: Iterable[CostRow]) -> dict[str, str]:
        """Where two ways in reported one call, the id of the event that yields and of the one that stands."""
        keyed = [(call_key(row), row) for row in reported if can_be_sighted(row)]
        if not keyed:
            return {}
        firsts = dict(reversed(keyed))
        unseen = set(await sightings.claim(self._conn, {key: sighting(row) for key, row in firsts.items()}))
        again = [(key, row) for key, row in keyed if key not in unseen or firsts[key] is not row]
        if not again:
            return {}
        seen = await sightings.lock(self._conn, {key for key, _ in again})
        yielding = {}
        for key, row in again:
            if pair := sight(seen.setdefault(key, []), row):
                yielding[pair[0]] = pair[1]
        await sightings.update(self._conn, seen)
        return yielding

    def _leave_out(self, yielding: dict[str, str]) -> dict[str, str]:
        """New events that yield are duplicates. Returns the others, which are rows already."""
        if yielding:
            new = [row for row in self.new if yielding.pop(row.event_id, None) is None]
            self.duplicates += len(self.new) - len(new)
            self.new = new
        return yielding

    def _replacements(self) -> dict[str, CostRow]:
        return {each.before.event_id: each.after for each in self.corrections if each.after}

    async def _merge(self, yielding: dict[str, str]) -> None:
        replaced = self._replacements()
        for event_id, row in (await rows.lock(self._conn, yielding)).items():
            reason = f"the same call as {yielding[event_id]}"
            self.corrections.append(Correction(replaced.get(event_id, row), None, "merge", reason, _ACTOR))

    async def _revisit(self, repeats: list[tuple[CostRow, Record]]) -> None:
        ids = {row.event_id for row, _ in repeats}
        stored = await rows.lock(self._conn, ids)
        removed = await corrections.removed_rows(self._conn, ids - set(stored)) if ids - set(stored) else {}
        for row, record in repeats:
            first = stored.get(row.event_id) or removed.get(row.event_id)
            verdict = judge_repeat(first, row) if first else Repeat.DUPLICATE
            if isinstance(verdict, Clash):
                reason = (
                    f"an earlier event has this id and another {verdict.field}: give each call its own id"
                )
                self.refusals.append(Refusal(record, "conflict", reason, row.event_id))
                continue
            if first and verdict is Repeat.REPLACES and row.event_id in stored:
                stored[row.event_id] = measured = as_erased_as(first, row)
                self.corrections.append(
                    Correction(first, measured, "replace", "the measured event arrived", _ACTOR)
                )
            else:
                self.duplicates += 1
            if first and row.reservation_id and _frees_hold(first, row):
                self.settled.append(row)


def _frees_hold(first: CostRow, again: CostRow) -> bool:
    """A repeat may end a hold that the first event left open. It never draws a kept one down twice."""
    return not again.keep_reservation and (
        first.keep_reservation or first.reservation_id != again.reservation_id
    )
