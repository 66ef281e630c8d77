"""What a price file and the catalogue hold: cards, discounts and exchange rates. These are stored as JSON."""

from base64 import b32encode
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from hashlib import sha256
from typing import Literal, TypeVar
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from costmeter.money import ONE

Rates = dict[str, Decimal]

EARLIEST = datetime.min.replace(tzinfo=UTC)
LATEST = datetime.max.replace(tzinfo=UTC)
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
ANY_REGION = "*"
REQUESTS = "requests"
"""The unit of a fee on every request. Its quantity is the event's `request_count`."""


class LongContext(Struct, frozen=True, omit_defaults=True):
    above_input_tokens: int
    per_million: Rates
    applies_to: Literal["request", "excess"] = "request"


class Tier(Struct, frozen=True, omit_defaults=True):
    """A service tier: a multiplier, or rates in place of the card's."""

    multiplier: Decimal = ONE
    per_million: Rates = {}
    per_unit: Rates = {}
    long_context: tuple[LongContext, ...] = ()


class Hours(Struct, frozen=True, omit_defaults=True):
    """Part of each day with a multiplier, or with rates in place of the card's."""

    start: time = msgspec.field(name="from")
    until: time
    days: tuple[str, ...] = WEEKDAYS  # on which the hours start
    timezone: str = "UTC"
    multiplier: Decimal = ONE
    per_million: Rates = {}

    def cover(self, moment: datetime) -> bool:
        local = moment.astimezone(ZoneInfo(self.timezone))
        if self.start < self.until:
            return self.start <= local.time() < self.until and WEEKDAYS[local.weekday()] in self.days
        if local.time() < self.until:
            return WEEKDAYS[(local - timedelta(days=1)).weekday()] in self.days
        return local.time() >= self.start and WEEKDAYS[local.weekday()] in self.days


class Dated(Struct, frozen=True, omit_defaults=True, kw_only=True):
    effective_from: datetime | None = None
    effective_until: datetime | None = None  # the first instant at which it no longer holds

    @property
    def start(self) -> datetime:
        return self.effective_from or EARLIEST

    def in_force(self, moment: datetime) -> bool:
        return self.start <= moment < (self.effective_until or LATEST)


class Card(Dated, frozen=True, omit_defaults=True, kw_only=True):
    id: str = ""
    provider: str
    model: str
    aliases: tuple[str, ...] = ()
    same_as: str | None = None
    checked_on: date | None = None
    currency: str = "USD"
    per_million: Rates = {}
    per_unit: Rates = {}
    minimum: Rates = {}  # the least quantity that a request is charged for
    service_tiers: dict[str, Tier] = {}
    regions: Rates = {}
    long_context: tuple[LongContext, ...] = ()  # lowest first
    time_of_day: tuple[Hours, ...] = ()
    from_catalogue: bool = False
    unconfirmed: bool = False  # its name moves between models, and these are the likeliest one's rates

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    def with_id(self) -> "Card":
        """The id follows from the content, so it means the same rates in every revision and ledger."""
        content = msgspec.json.encode(msgspec.structs.replace(self, id=""), order="sorted")
        return msgspec.structs.replace(self, id=short_hash(content))


class Discount(Dated, frozen=True, omit_defaults=True, kw_only=True):
    provider: str
    model: str | None = None
    percent: Decimal

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" if self.model else self.provider


class ExchangeRate(Dated, frozen=True, omit_defaults=True, kw_only=True):
    currency: str
    usd: Decimal  # for one of `currency`

    @property
    def name(self) -> str:
        return self.currency


_Entry = TypeVar("_Entry", bound=Dated)


def newest(entries: Iterable[_Entry]) -> _Entry | None:
    return max(entries, key=lambda entry: entry.start, default=None)


def short_hash(content: bytes) -> str:
    return b32encode(sha256(content).digest())[:10].decode().lower()
