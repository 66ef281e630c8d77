"""The three places that a sum is read from: cost rows, deltas and cubes. Each sum is defined here, once."""

from collections.abc import Iterable

from costmeter.ledger.row_format import PRICE_LINES, TOKENS
from costmeter.reports.cubes import SUBJECTS, TAGS, TOTALS, UNITS, WHOLE_CALL_UNITS, Family, Grain
from costmeter.reports.deltas import QUARTER_S, deltas

DELTA_COLUMNS = dict(zip((TOTALS, UNITS, SUBJECTS), map(tuple, deltas([], [])), strict=True))

# What one cost row, or one entry of a delta, adds to a sum. Any other sum is the column of its name.
_TERMS = {
    "events_without_cost": "CASE WHEN cost_usd IS NULL THEN events END",
    "requests": "request_count",
    "reasoning_usd": "reasoning_cost_usd",
    "output_usd": """CASE WHEN meter IN ('retry', 'offline') THEN NULL
        WHEN meter = 'output' THEN coalesce(output_cost_usd, 0) + coalesce(input_cost_usd, 0)
            - coalesce(prefix_usd, 0) - coalesce(payload_usd, 0) - coalesce(growth_usd, 0)
        ELSE output_cost_usd END""",
    "retry_usd": "CASE WHEN meter = 'retry' THEN cost_usd END",
    "offline_usd": "CASE WHEN meter = 'offline' THEN cost_usd END",
    "failed_usd": "CASE WHEN outcome = 'error' THEN cost_usd END",
    "truncated_usd": "CASE WHEN outcome = 'truncated' THEN cost_usd END",
    "cancelled_usd": "CASE WHEN outcome = 'cancelled' THEN cost_usd END",
    "long_context_usd": "CASE WHEN long_context THEN cost_usd END",
    "estimated_usd": "CASE WHEN is_estimated THEN cost_usd END",
    "provisional_usd": "CASE WHEN status = 'provisional' THEN cost_usd END",
}
_USED_BY_TERMS = ("meter", "outcome", "status")

_ROWS = "(SELECT *, timestamp AS start, 1 AS events FROM costmeter.costs)"
_UNIT_KEY = ", ".join(name for name in UNITS.dimensions if name not in ("card", "unit"))


def rows(family: Family) -> str:
    """The cost rows as a subquery, with the columns of the family's deltas."""
    key = f"{_UNIT_KEY}, user_id, session_id, tenant_id, request_id, unit_of_work, meter, outcome, tags"
    return _lines(_ROWS, key) if family is UNITS else _ROWS


def whole_quarters(family: Family) -> str:
    """Like `rows`, but good only for the family's cubes, and faster.

    Reading a row's lines is slow. Rows whose lines are the same rates are added up first, and read as one.
    """
    if family is not UNITS:
        return _ROWS
    # Rows of a billion tokens stay apart too, so that no sum overflows.
    apart = """CASE WHEN lines::text ^@ '[' OR greatest(input_tokens, output_tokens) > 1000000000
        THEN event_id END"""
    tokens = ", ".join(f"sum({name})::bigint AS {name}" for name in TOKENS)
    merged = f"""(
        SELECT {start_of("quarter")} AS start, {_UNIT_KEY}, card, lines::text::json AS lines,
            units::text::json AS units, count(*) AS events, {tokens}
        FROM {_ROWS} each GROUP BY 1, {_UNIT_KEY}, card, each.lines::text, each.units::text, {apart})"""
    return _lines(merged, _UNIT_KEY)


def _lines(source: str, key: str) -> str:
    return f"""(
        SELECT start, {key}, coalesce(own_card, card) AS card, unit, events AS lines,
            quantity, line.cost_usd
        FROM {source} costs, LATERAL (
            SELECT * FROM {PRICE_LINES}
            UNION ALL
            SELECT key, value::numeric, 0, NULL FROM json_each_text(costs.units)
            WHERE (costs.lines -> 0 ->> 0 IN {WHOLE_CALL_UNITS}) IS NOT FALSE
        ) line (unit, quantity, cost_usd, own_card))"""


def pending(family: Family, dimensions: Iterable[str]) -> str:
    """The entries of the deltas that are not folded yet, as a subquery with at least these dimensions."""
    # Postgres unpacks every array that is named, used or not.
    unused = set(family.dimensions) - {*dimensions, *_USED_BY_TERMS}
    columns = ", ".join(
        f"{'json_array_elements_text(tags::json)' if name == 'tags' else f'unnest({name})'} AS {name}"
        for name in DELTA_COLUMNS[family]
        if name not in unused
    )
    return f"""(
        SELECT *, to_timestamp(quarter * {QUARTER_S}::float8) AS start
        FROM (SELECT id, {columns} FROM costmeter.{family.name}_deltas) entries)"""


def folded_tag(name: str) -> str:
    """The cube of tags as a subquery with `tags`, in which each cost row counts once. `name` is SQL.

    The rows that lack the tag are all rows, less those that have it.
    """
    key = ", ".join(("start", *TAGS.dimensions[2:]))
    sums, table = ", ".join(SUBJECTS.sums), f"costmeter.{TAGS.table}"
    rest = ", ".join(f"sum(CASE tag WHEN '' THEN {each} ELSE -{each} END)" for each in SUBJECTS.sums)
    return f"""(
        SELECT {key}, jsonb_build_object(tag, value) AS tags, {sums} FROM {table} WHERE tag = {name}
        UNION ALL SELECT {key}, NULL, {rest} FROM {table} WHERE tag IN ('', {name}) GROUP BY {key})"""


def term(name: str) -> str:
    return _TERMS.get(name, name)


def summed(names: Iterable[str]) -> list[str]:
    """Aggregates over `rows` or `pending`."""
    return [f"coalesce(sum({term(name)}), 0) AS {name}" for name in names]


def start_of(grain: Grain) -> str:
    if grain == "month":
        # An offset, unlike a zone's name, is not looked up for each row.
        return "date_trunc('month', start AT TIME ZONE INTERVAL '0') AT TIME ZONE INTERVAL '0'"
    return f"date_bin('{'15 minutes' if grain == 'quarter' else '24 hours'}', start, 'epoch')"
