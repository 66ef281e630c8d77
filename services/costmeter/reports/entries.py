"""Single cost rows, as the ledger of a request or session lists them and as exports write them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec

from costmeter import money
from costmeter.errors import InvalidInput
from costmeter.pricing.cost import Line
from costmeter.pricing.short_lines import read_lines
from costmeter.reports import cursors
from costmeter.reports.parameters import Pairs, Parameters
from costmeter.reports.query import (
    COST_PARAMETERS,
    DEFAULT_LIMIT,
    MAX_LIMIT,
    SCOPE_PARAMETERS,
    Scope,
    read_scope,
)
from costmeter.reports.selection import Order

Kind = Literal["text", "time", "amount", "count", "boolean", "json"]


def _of(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


COLUMNS: dict[str, Kind] = {
    **_of("text", "event_id"),
    **_of("time", "timestamp"),
    **_of("text", "provider model feature user_id session_id tenant_id request_id unit_of_work"),
    **_of("amount", "cost_usd"),
    **_of("text", "status reason"),
    **_of("count", "input_tokens cached_input_tokens cache_write_tokens output_tokens reasoning_tokens"),
    **_of("count", "request_count latency_ms"),
    **_of("text", "outcome meter service_tier region provider_account provider_request_id response_id"),
    **_of("text", "reservation_id source model_sent card"),
    **_of("amount", "reported_cost_usd"),
    **_of("boolean", "accepted provider_billed is_estimated was_cached keep_reservation"),
    **_of("json", "tags units input_parts flags"),
    **_of("time", "arrived_at"),
}
"""Those of the view `cost_rows`. They are read with amounts and JSON as text."""

LEDGER_PARAMETERS = {
    **SCOPE_PARAMETERS,
    "order_by": "timestamp (the default), -timestamp for the latest first, or cost_usd for the dearest.",
    "limit": COST_PARAMETERS["limit"],
    "cursor": COST_PARAMETERS["cursor"],
}

_OLDEST_FIRST = Order("timestamp", descending=False)
_Cursor = tuple[
    str, Annotated[datetime, msgspec.Meta(tz=True)], Annotated[str, msgspec.Meta(pattern=r"^[^\0]*$")]
]
_AMOUNT = re.compile(r"-?[0-9]{1,200}(\.[0-9]{1,400})?")

Place = tuple[Decimal, datetime, str]
"""A row's cost (-1 for none), time and id."""


@dataclass(frozen=True, kw_only=True)
class LedgerQuery(Scope):
    order: Order = _OLDEST_FIRST
    limit: int = DEFAULT_LIMIT
    after: Place | None = None

    @classmethod
    def parse(cls, pairs: Pairs, now: datetime) -> "LedgerQuery":
        given = Parameters(pairs, LEDGER_PARAMETERS)
        order, *more = given.order("order_by", ["timestamp"], ["cost_usd"]) or [_OLDEST_FIRST]
        if more:
            raise InvalidInput("order_by: give one column", "order_by")
        limit = given.integer("limit", MAX_LIMIT) or DEFAULT_LIMIT
        return cls(order=order, limit=limit, after=_place(given.text("cursor"))).within(
            read_scope(given, now)
        )


def _place(cursor: str | None) -> Place | None:
    if cursor is None:
        return None
    cost, timestamp, event_id = cursors.read(cursor, _Cursor)
    if not _AMOUNT.fullmatch(cost) or not 1970 <= timestamp.year <= 9000:
        raise cursors.refusal()
    return Decimal(cost), timestamp, event_id


def cursor_after(record: Mapping[str, Any]) -> str:
    return cursors.write(record["cost_usd"] or "-1", record["timestamp"], record["event_id"])


def price_lines(record: Mapping[str, Any]) -> list[Line]:
    return read_lines(money.loads(record["lines"]), record)


def entry(record: Mapping[str, Any]) -> dict[str, Any]:
    """A row for a report. Inside `lines`, amounts are text."""
    row = dict(record)
    for name, kind in COLUMNS.items():
        if row[name] is not None and kind == "json":
            row[name] = money.loads(row[name])
    row["cost_usd"] = row["cost_usd"] and Decimal(row["cost_usd"])
    row["lines"] = [
        {
            "unit": line.unit,
            "quantity": money.text(line.quantity),
            "cost_usd": money.text(line.cost_usd),
            "rate": None if line.rate is None else money.text(line.rate),
            "multiplier": "1" if line.multiplier is None else money.text(line.multiplier),
        }
        for line in price_lines(record)
    ]
    return row
