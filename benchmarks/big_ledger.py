"""Fills an empty ledger with a month of realistic rows, and their rollups.

    python -m benchmarks.big_ledger DATABASE_URL ROWS [2027-01]

A few blocks of events are read and priced by the real code. SQL then repeats one block in each quarter hour,
with new ids and users. No budget counts these rows, so add budgets afterwards.
"""

import asyncio
import io
import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from uuid import UUID

from msgspec.structs import replace

from costmeter.ledger import rollup_sources, rollups, row_format, rows
from costmeter.ledger.database import Connection
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.pricing.row import CostRow, make_row
from costmeter.reports.cubes import FAMILIES, SUBJECTS, TOTALS, UNITS
from costmeter.reports.plan import cell
from costmeter.usage.event import Event
from costmeter.usage.read import read_event

USERS = 100_000
TENANTS = 50
SESSION_ROWS = 12
QUARTER = timedelta(minutes=15)

MODELS = [
    ("openai", "gpt-4o-mini"),
    ("anthropic", "claude-sonnet-4-5"),
    ("openai", "gpt-4o"),
    ("google", "gemini-2.5-flash"),
    ("anthropic", "claude-haiku-4-5"),
    ("openai", "gpt-5"),
    ("google", "gemini-2.5-pro"),
    ("mistral", "mistral-large-2411"),
]
FEATURES = [
    *("chat", "search", "extraction", "summary", "chat.title", "extraction.repair"),
    *("translate", "classify", "agent.plan", "agent.act", "moderation", "evals"),
]
_BLOCKS = 7
_METERS = {"extraction.repair": "retry", "evals": "offline"}

# Activity is uneven: u0 makes 2% of the calls, and the busiest hundredth of the users a fifth.
_SESSION = f"(q.number * 1000000::bigint + t.latency_ms / {SESSION_ROWS})"
_USER = f"floor({USERS} * power((hashint8({_SESSION}) & 2147483647) / 2147483648::float8, 3))::int"
_TIME = "q.start + (t.timestamp - 'epoch')"
_HEX_MS = f"lpad(to_hex((date_part('epoch', {_TIME}) * 1000)::bigint), 12, '0')"
_RENEWED = {
    "timestamp": _TIME,
    "arrived_at": _TIME,
    "event_id": f"overlay({_HEX_MS} placing '-' from 9 for 0) || t.event_id",  # a UUIDv7, as the client makes
    "user_id": f"'u' || {_USER}",
    "tenant_id": f"'t' || {_USER} % {TENANTS}",
    "session_id": f"'s' || {_SESSION}",
    "request_id": "'r' || q.number || '-' || t.latency_ms / 3",
    "unit_of_work": "t.unit_of_work || '-' || q.number",
    "latency_ms": "200 + t.output_tokens * 12",
}
_ID_KEY = "costmeter.id_key(event_id)"
_COLUMNS = ", ".join(f"{_RENEWED.get(name, 't.' + name)} AS {name}" for name in rows.COLUMNS)
_ROWS = f"""(
    SELECT {_COLUMNS}
    FROM public.quarters q, LATERAL (SELECT * FROM public.templates WHERE block = q.block OFFSET 0) t)"""


def sample_events(count: int, seed: int = 0) -> Iterator[dict]:
    """A mix of features and models, each feature with a few models of its own. Ids lack their time."""
    rng = random.Random(seed)
    for number in range(count):
        at = int(len(FEATURES) * rng.random() ** 2)
        provider, model = MODELS[(at + int(4 * rng.random() ** 2)) % len(MODELS)]
        prompt = rng.randrange(200, 9_000)
        event = {
            "event_id": str(UUID(int=rng.getrandbits(128), version=4))[13:].replace("-4", "-7", 1),
            "provider": provider,
            "model": model if rng.random() > 0.001 else "not-listed",
            "usage_format": "plain",
            "usage": {
                "input_tokens": prompt,
                "cached_input_tokens": prompt // 2 if rng.random() < 0.4 else 0,
                "output_tokens": rng.randrange(10, 900),
            },
            "feature": FEATURES[at],
            "meter": _METERS.get(FEATURES[at]),
            "outcome": rng.choices(["success", "error", "truncated"], [97, 2, 1])[0],
            "tags": {"plan": rng.choice(["free", "free", "pro", "enterprise"])},
        }
        if FEATURES[at] == "chat":
            event["input_parts"] = {"prefix": 900, "payload": 300, "growth": prompt}
        if FEATURES[at] == "extraction":
            event |= {"unit_of_work": f"w{number // 20}", "accepted": rng.random() < 0.9}
        yield event


async def sample_rows(ledger: Ledger, count: int, moment: datetime, seed: int = 0) -> list[CostRow]:
    prices = (await ledger.current()).prices
    sent = (json.dumps(each | {"timestamp": moment.isoformat()}) for each in sample_events(count, seed))
    events = [read_event(each.encode(), moment) for each in sent]
    assert all(isinstance(event, Event) for event in events)
    return [make_row(event, prices.price(event), moment) for event in events]


def last_month() -> datetime:
    return cell(cell(datetime.now(UTC), "month")[0] - QUARTER, "month")[0]


async def fill(
    ledger: Ledger, count: int, start: datetime | None = None, end: datetime | None = None
) -> None:
    """Exactly `count` rows, within one UTC month: by default all of the last. `start` is a quarter hour."""
    start = start or last_month()
    month = cell(start, "month")
    per_quarter = -(-count // ((min(end or month[1], month[1]) - start) // QUARTER))
    quarters, spare = divmod(count, per_quarter)
    sizes = [per_quarter] * _BLOCKS + [spare]
    blocks = [await sample_rows(ledger, size, start, seed) for seed, size in enumerate(sizes)]
    schedule = [number % _BLOCKS for number in range(quarters)] + [_BLOCKS]
    async with ledger.pool.acquire() as conn, ledger.pool.acquire() as other:
        if await conn.fetchval("SELECT EXISTS (SELECT FROM costmeter.costs)"):
            raise SystemExit("the ledger must be empty")
        for each in (conn, other):
            await each.execute("SET work_mem = '256MB'; SET maintenance_work_mem = '1GB'")
        await _load_templates(conn, blocks, schedule, start)
        await asyncio.gather(_store_rows(conn, *month), _store_rollups(other, blocks))
        await conn.execute("DROP TABLE public.templates, public.quarters")
        for each in (conn, other):
            await each.execute("RESET work_mem; RESET maintenance_work_mem")


async def _load_templates(
    conn: Connection, blocks: list[list[CostRow]], schedule: list[int], start: datetime
) -> None:
    """A template's `latency_ms` holds its position, and its time is its offset in the quarter hour."""
    await conn.execute("CREATE TABLE public.templates (block integer, LIKE costmeter.costs)")
    epoch = datetime.fromtimestamp(0, UTC)
    for block, block_rows in enumerate(blocks):
        if not block_rows:
            continue
        placed = [
            replace(row, latency_ms=position, timestamp=epoch + QUARTER * position / len(block_rows))
            for position, row in enumerate(block_rows)
        ]
        await conn.execute(f"ALTER TABLE templates ALTER block SET DEFAULT {block}")
        source = io.BytesIO(row_format.to_csv(placed))
        await conn.copy_to_table("templates", source=source, columns=rows.COLUMNS, **row_format.CSV_OPTIONS)
    await conn.execute(
        """CREATE TABLE public.quarters AS
        SELECT number, block, $2::timestamptz + (number - 1) * interval '15 min' AS start
        FROM unnest($1::integer[]) WITH ORDINALITY AS schedule (block, number)""",
        schedule,
        start,
    )
    await conn.execute("CREATE INDEX ON templates (block); ANALYZE templates, quarters")


async def _store_rows(conn: Connection, month: datetime, next_month: datetime) -> None:
    """Indexes are built once, on attaching, which is faster than keeping them up."""
    table = f"costmeter.costs_{month:%Y_%m}"
    bounds = f"FOR VALUES FROM ('{month}') TO ('{next_month}')"
    for statement in (
        f"DROP TABLE IF EXISTS {table}",
        f"CREATE TABLE {table} (LIKE costmeter.costs) WITH (autovacuum_enabled = off)",
        f"INSERT INTO {table} {_ROWS}",
        f"VACUUM (FREEZE) {table}",
        f"ALTER TABLE costmeter.costs ATTACH PARTITION {table} {bounds}",
        f"INSERT INTO costmeter.event_ids (id_key, timestamp) SELECT {_ID_KEY}, timestamp FROM {table}",
        "VACUUM ANALYZE costmeter.event_ids",
        "ANALYZE costmeter.costs",
        f"ALTER TABLE {table} RESET (autovacuum_enabled)",
    ):
        await conn.execute(statement)


async def _store_rollups(conn: Connection, blocks: list[list[CostRow]]) -> None:
    """They come from the templates too, so they need not wait for the rows."""
    async with conn.transaction():
        await _roll_up(conn, blocks)
    tables = [cube.table for family in FAMILIES for cube in family.cubes]
    for table in (*tables, *(f"{family.name}_deltas" for family in FAMILIES)):
        await conn.execute(f"VACUUM ANALYZE costmeter.{table}")


async def _roll_up(conn: Connection, blocks: list[list[CostRow]]) -> None:
    """Totals and units repeat with their blocks, so they come from each block's delta, not from the rows."""
    for block in filter(None, blocks):
        await rollups.add(conn, block, [])
    sources = {SUBJECTS: rollup_sources.rows(SUBJECTS).replace("costmeter.costs", f"{_ROWS} each")}
    for family in (TOTALS, UNITS):
        entries = rollup_sources.pending(family, family.dimensions)
        await conn.execute(
            f"""CREATE TEMP TABLE {family.name} ON COMMIT DROP AS
            SELECT dense_rank() OVER (ORDER BY id) - 1 AS block, * FROM {entries} each;
            ALTER TABLE {family.name} DROP start; ANALYZE {family.name}"""
        )
        sources[family] = f"(SELECT * FROM quarters JOIN {family.name} USING (block))"
    for family, source in sources.items():
        for cubes in family.passes:
            await rollups.add_to_cubes(conn, family, cubes, source)
        await conn.execute(f"DELETE FROM costmeter.{family.name}_deltas")


def fill_at(url: str, count: int, start: datetime | None = None) -> None:
    async def run() -> None:
        async with open_ledger(url) as ledger:
            await fill(ledger, count, start)

    asyncio.run(run())


if __name__ == "__main__":
    url, count, *month = sys.argv[1:]
    fill_at(url, int(count), *(datetime.fromisoformat(f"{each}-01T00:00Z") for each in month))
