"""The ledger's side of a reconciliation. Sums come from the rollups; only request ids need the rows."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from costmeter import money
from costmeter.ledger.clauses import Clauses
from costmeter.ledger.database import Connection
from costmeter.ledger.sums import Reader
from costmeter.reconcile.bill import Bill
from costmeter.reconcile.names import DEFAULT_ACCOUNT
from costmeter.reconcile.recorded import Calls, Recorded, Request, Units
from costmeter.reports.cubes import UNIT_SUMS
from costmeter.reports.selection import Filters, Selection, Span

_DAY = timedelta(days=1)
_CLOCK_SKEW = timedelta(hours=1)
_BILLED = ("service_tier", "provider_account", "model")
_TOKENS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens")
_SUMS = ("events", "requests", "cost_usd", "estimated_usd", *_TOKENS)


async def read(conn: Connection, bill: Bill, accounts: list[str]) -> Recorded:
    """Call in a snapshot."""
    filters: dict[str, list[str | None]] = {}
    if bill.providers:
        filters["provider"] = [*bill.providers]
    if accounts:
        filters["provider_account"] = [*accounts, *[None] * (DEFAULT_ACCOUNT in map(str.lower, accounts))]
    reader, span = await Reader.open(conn), Span(bill.start, bill.end)
    edges = list(_midnights(bill.start, bill.end))
    days = [bill.start.date(), *(edge.date() for edge in edges)]
    recorded = Recorded([], [], await _requests(conn, bill, filters))
    for group in await reader.sums(Selection((*_BILLED, "outcome", "status"), _SUMS, span, filters, edges)):
        if bill.omitted_tier and group.key[0] == bill.omitted_tier:
            recorded.omitted_usd = money.add(recorded.omitted_usd, group.sums["cost_usd"])
        else:
            recorded.calls.append(_calls(days[group.bucket], group.key[1:], group.sums))
    for group in await reader.sums(Selection((*_BILLED, "card", "unit"), UNIT_SUMS, span, filters, edges)):
        tier, account, model, card, unit = group.key
        # With no card these are no priced lines: the row has no cost, a stated one, or was not billed.
        if card and model and unit and not (bill.omitted_tier and tier == bill.omitted_tier):
            quantity, cost = group.sums["quantity"], group.sums["cost_usd"]
            recorded.units.append(Units(days[group.bucket], account, model, unit, quantity, cost))
    if filters and not recorded.calls:
        others = await reader.sums(Selection(("provider", "provider_account"), ("events",), span))
        recorded.elsewhere = [group.key for group in others]
    return recorded


async def _requests(conn: Connection, bill: Bill, filters: Filters) -> list[Request]:
    ids = [line.request_id for line in bill.lines if line.request_id]
    if not ids:
        return []
    clauses = Clauses()
    billed = f"ANY({clauses.bind(ids, 'text[]')})"  # Postgres hashes it, and tests each row as it scans
    query = f"""
        SELECT DISTINCT ON (id) id, timestamp, provider_account, model, outcome, status,
            request_count AS requests, coalesce(cost_usd, 0) AS cost_usd,
            coalesce(CASE WHEN is_estimated THEN cost_usd END, 0) AS estimated_usd, {", ".join(_TOKENS)},
            reported_cost_usd IS NOT NULL
        FROM costmeter.costs, LATERAL (VALUES (provider_request_id), (response_id)) known (id)
        WHERE (provider_request_id = {billed} OR response_id = {billed}) AND id = {billed}
            AND provider_billed AND {clauses.passing(filters)}
            AND {clauses.during(Span(bill.start - _CLOCK_SKEW, bill.end + _CLOCK_SKEW), "timestamp")}
        ORDER BY id, cost_usd DESC
    """
    return [
        Request(row[0], _calls(row[1].date(), row[2:6], row), bill.start <= row[1] < bill.end, row[-1])
        for row in await conn.fetch(query, *clauses.values)
    ]


def _calls(day: date, key: tuple[Any, ...], sums: Any) -> Calls:
    account, model, outcome, status = key
    amounts = sums["cost_usd"], sums["estimated_usd"]
    tokens = (int(sums[name]) for name in _TOKENS)
    return Calls(day, account, model, outcome, status, int(sums["requests"]), *amounts, *tokens)


def _midnights(start: datetime, end: datetime) -> Iterator[datetime]:
    midnight = datetime.combine(start.date() + _DAY, time(), start.tzinfo)
    while midnight < end:
        yield midnight
        midnight += _DAY
