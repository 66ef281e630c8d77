"""Reading and pricing records, before any transaction opens."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from costmeter.ledger.dead_letters import Record, Refusal
from costmeter.operations.corrections import repriced
from costmeter.pricing.book import PriceBook
from costmeter.pricing.row import CostRow, make_row
from costmeter.usage.event import Event, Rejected
from costmeter.usage.records import read_record

_RUN = 128


@dataclass
class Batch:
    prices: PriceBook
    rows: list[CostRow] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # one for each row
    refusals: list[Refusal] = field(default_factory=list)

    def extend(self, other: "Batch") -> None:
        self.rows += other.priced_by(self.prices).rows
        self.records += other.records
        self.refusals += other.refusals

    def priced_by(self, prices: PriceBook) -> "Batch":
        if prices is self.prices:
            return self
        return Batch(prices, [repriced(row, prices) for row in self.rows], self.records, self.refusals)

    def halves(self) -> list["Batch"]:
        middle = len(self.rows) // 2
        return [
            Batch(self.prices, self.rows[:middle], self.records[:middle], self.refusals),
            Batch(self.prices, self.rows[middle:], self.records[middle:]),
        ]

    def months(self) -> set[datetime]:
        return {month_of(day) for day in {row.timestamp.toordinal() for row in self.rows}}


def month_of(ordinal_day: int) -> datetime:
    return datetime.fromordinal(ordinal_day).replace(day=1, tzinfo=UTC)


def prepare(records: Iterable[Record], prices: PriceBook, zone: ZoneInfo | None = None) -> Batch:
    batch, rest = Batch(prices), iter(records)
    while run := list(islice(rest, _RUN)):
        _add(batch, run, zone)
    return batch


def _add(batch: Batch, records: list[Record], zone: ZoneInfo | None) -> None:
    """A step at a time for the whole run, which a processor does a fifth faster than a record at a time."""
    try:
        read = [read_record(each.value, each.headers, each.arrived_at, zone) for each in records]
        events = [each for each in read if type(each) is Event]
        taken = [record for record, each in zip(records, read, strict=True) if type(each) is Event]
        costs = list(map(batch.prices.price, events))
        rows = list(map(make_row, events, costs, [each.arrived_at for each in taken]))
    except Exception as error:  # a fault of ours on one record must not stop its partition
        if len(records) > 1:
            for record in records:
                _add(batch, [record], zone)
        else:
            reason = f"costmeter failed on this record ({type(error).__name__}): report it, then replay it"
            batch.refusals.append(Refusal(records[0], "unstorable", reason))
        return
    batch.rows += rows
    batch.records += taken
    if len(taken) < len(records):
        batch.refusals += [
            Refusal(record, "rejected", each.reason, each.event_id)
            for record, each in zip(records, read, strict=True)
            if isinstance(each, Rejected)
        ]
