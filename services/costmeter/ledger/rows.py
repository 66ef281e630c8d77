"""Cost rows and their ids."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import datetime

from costmeter.ledger.arrays import array_literal
from costmeter.ledger.database import Connection
from costmeter.ledger.row_format import COLUMNS, CSV_OPTIONS, read_row, to_csv
from costmeter.pricing.row import CostRow

__all__ = ["COLUMNS", "read_row"]

_COPIED_AT_ONCE = 250

_CLAIM = """
WITH claimed AS (
    INSERT INTO costmeter.event_ids (id_key, timestamp)
    SELECT costmeter.id_key(event_id), timestamp
    FROM unnest($1::text::text[], $2::text::timestamptz[]) AS new (event_id, timestamp) ORDER BY 1
    ON CONFLICT DO NOTHING RETURNING id_key
)
SELECT CASE WHEN count(*) < $3 THEN array(
    SELECT event_id FROM unnest($1::text::text[]) event_id
    WHERE (costmeter.id_key(event_id) IN (SELECT id_key FROM claimed)) IS TRUE  -- hashed, in any plan
) END FROM claimed
"""
_LOCK = """
SELECT FROM costmeter.event_ids
WHERE id_key = ANY(array(SELECT costmeter.id_key(id) FROM unnest($1::text[]) id)) ORDER BY id_key FOR UPDATE
"""
_SAME_ROW = """
c.timestamp = i.timestamp AND hashtext(c.event_id) = hashtext(i.event_id) AND c.event_id = i.event_id
"""
_FIND = f"""
SELECT c.* FROM unnest($1::text[]) id,
    LATERAL (
        SELECT id AS event_id, timestamp FROM costmeter.event_ids WHERE id_key = costmeter.id_key(id) LIMIT 1
    ) i,
    LATERAL (SELECT * FROM costmeter.costs c WHERE {_SAME_ROW} LIMIT 1) c
"""
_DELETE = f"""
DELETE FROM costmeter.costs c USING (SELECT $1::text, $2::timestamptz) AS i (event_id, timestamp)
WHERE {_SAME_ROW}
"""


async def claim_ids(conn: Connection, rows: Collection[CostRow]) -> list[str]:
    """Take the ids that no earlier event has, and return them."""
    ids, times = [row.event_id for row in rows], [row.timestamp for row in rows]
    claimed = await conn.fetchval(_CLAIM, array_literal(ids), array_literal(times), len(ids))
    return ids if claimed is None else claimed


async def insert(
    conn: Connection, rows: Sequence[CostRow], meanwhile: Callable[[], None] | None = None
) -> None:
    """`meanwhile` runs once the last row is sent, while Postgres is still storing them."""

    async def chunks() -> AsyncIterator[bytes]:
        """Postgres stores one while the next is made."""
        for start in range(0, len(rows), _COPIED_AT_ONCE):
            yield to_csv(rows[start : start + _COPIED_AT_ONCE])
        if meanwhile:
            meanwhile()

    if rows:
        await conn.copy_to_table("costs", schema_name="costmeter", source=chunks(), **CSV_OPTIONS)


async def find(conn: Connection, event_id: str) -> CostRow | None:
    return (await find_all(conn, [event_id])).get(event_id)


async def find_all(conn: Connection, event_ids: Collection[str]) -> dict[str, CostRow]:
    return {record["event_id"]: read_row(record) for record in await conn.fetch(_FIND, list(event_ids))}


async def lock(conn: Connection, event_ids: Collection[str]) -> dict[str, CostRow]:
    """The rows with these ids, which nobody else can change until the transaction ends."""
    await conn.execute(_LOCK, list(event_ids))
    return await find_all(conn, event_ids)


async def rewrite(conn: Connection, changes: Sequence[tuple[CostRow, CostRow | None]]) -> None:
    """Replace or delete locked rows, each at most once."""
    await conn.executemany(_DELETE, [(before.event_id, before.timestamp) for before, _ in changes])
    await insert(conn, [after for _, after in changes if after])
    moved = [(new.event_id, new.timestamp) for old, new in changes if new and new.timestamp != old.timestamp]
    if moved:
        query = "UPDATE costmeter.event_ids SET timestamp = $2 WHERE id_key = costmeter.id_key($1)"
        await conn.executemany(query, moved)


async def ensure_month(conn: Connection, month: datetime) -> None:
    await conn.execute("SELECT costmeter.ensure_month($1)", month)


async def dropped_months(conn: Connection) -> frozenset[datetime]:
    return frozenset(record[0] for record in await conn.fetch("SELECT month FROM costmeter.dropped_months"))


async def count_duplicates(conn: Connection, count: int) -> None:
    query = """
        INSERT INTO costmeter.duplicates AS d VALUES (pg_backend_pid() % 64, $1)
        ON CONFLICT (shard) DO UPDATE SET count = d.count + excluded.count
    """
    await conn.execute(query, count)
