"""Reads single cost rows for reports and exports, a page or a chunk at a time."""

from collections.abc import AsyncGenerator
from typing import Any

from costmeter.ledger.clauses import Clauses
from costmeter.ledger.database import Connection
from costmeter.ledger.row_format import PRICE_LINES
from costmeter.reports.entries import COLUMNS, LedgerQuery
from costmeter.reports.selection import Filters, Span

_CHUNK_ROWS = 2_000
_FORMS = {"amount": "trim_scale({})::text", "json": "{}::text"}
# A row stores no `units` where its lines hold the same quantities.
_UNITS = f"(SELECT json_object_agg(unit, quantity) FROM {PRICE_LINES})"
_SPECIAL = {
    "units": f"coalesce(units, {_UNITS}, '{{}}')::jsonb::text",
    "tags": "coalesce(tags, '{}')::text",
    "flags": "to_json(coalesce(flags, '{}'))::text",
}
_SELECT = "SELECT {}, lines::text FROM costmeter.costs c".format(
    ", ".join(
        f"{_SPECIAL.get(name) or _FORMS.get(kind, '{}').format(name)} AS {name}"
        for name, kind in COLUMNS.items()
    )
)


def _where(clauses: Clauses, span: Span, filters: Filters) -> str:
    return f"WHERE {clauses.during(span, 'timestamp')} AND {clauses.passing(filters)}"


async def page(conn: Connection, query: LedgerQuery, filters: Filters) -> list[Any]:
    """One row more than the limit, if there is one."""
    clauses = Clauses()
    where = _where(clauses, query.span, filters)
    skipped = 0 if query.order.name == "cost_usd" else 1
    key = ["coalesce(c.cost_usd, -1)", "timestamp", "event_id"][skipped:]
    beyond, direction = ("<", "DESC") if query.order.descending else (">", "ASC")
    if query.after:
        place = list(zip(query.after, ("numeric", "timestamptz", "text"), strict=True))[skipped:]
        marks = [clauses.bind(value, kind) for value, kind in place]
        where += f" AND {key[0]} {beyond}= {marks[0]} AND ({', '.join(key)}) {beyond} ({', '.join(marks)})"
    order = ", ".join(f"{column} {direction}" for column in key)
    first = f"ORDER BY {order} LIMIT {query.limit + 1:d}"
    if not skipped:  # no index has this order, and sorting whole rows takes several times as long
        chosen = f"SELECT timestamp, hashtext(event_id), event_id FROM costmeter.costs c {where} {first}"
        where = f"WHERE (timestamp, hashtext(event_id), event_id) IN ({chosen})"
    return await conn.fetch(f"{_SELECT} {where} {first}", *clauses.values)


async def chunks(conn: Connection, span: Span, filters: Filters) -> AsyncGenerator[list[Any], None]:
    """In the order of time."""
    clauses = Clauses()
    cursor = await conn.cursor(
        f"{_SELECT} {_where(clauses, span, filters)} ORDER BY timestamp", *clauses.values
    )
    while records := await cursor.fetch(_CHUNK_ROWS):
        yield records


async def digits(conn: Connection, span: Span, filters: Filters) -> tuple[int, int]:
    """The most digits that any amount has before its point, and after it."""
    clauses = Clauses()
    [(whole, places)] = await conn.fetch(
        f"""SELECT length(trunc(coalesce(max(greatest(abs(cost_usd), abs(reported_cost_usd))), 0))::text),
            coalesce(max(greatest(min_scale(cost_usd), min_scale(reported_cost_usd))), 0)
        FROM costmeter.costs {_where(clauses, span, filters)}""",
        *clauses.values,
    )
    return whole, places
