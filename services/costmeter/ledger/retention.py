"""Dropping months of cost rows, and deleting bookkeeping that can no longer matter."""

from datetime import UTC, datetime, timedelta

from costmeter.ledger.database import Connection
from costmeter.pricing.repeats import TIMED_BY_ARRIVAL

_MONTHS = """
SELECT relname, pg_total_relation_size(c.oid) FROM pg_catalog.pg_class c
WHERE relnamespace = 'costmeter'::regnamespace AND relkind = 'r' AND relname ~ '^costs_[0-9]{4}_[0-9]{2}$'
ORDER BY relname
"""
DROPPED = "date_trunc('month', {}, 'UTC') IN (SELECT month FROM costmeter.dropped_months)"
# A repeat may be stamped up to an hour from the first, so an id near a month that is kept must stay.
_FORGET_IDS = f"""
DELETE FROM costmeter.event_ids WHERE {DROPPED.format("timestamp")}
    AND {DROPPED.format("timestamp + interval '1 hour'")}
    AND {DROPPED.format("timestamp - interval '1 hour'")}
"""
_AT_ONCE = 20_000
_OLD = {
    "sightings": "created_at < now() - $1::interval",
    "alerts": """created_at < now() - $1::interval AND routed AND NOT EXISTS (
        SELECT FROM costmeter.deliveries d WHERE d.position = old.position AND state = 'pending')""",
}


async def months(conn: Connection) -> dict[datetime, int]:
    """The months that have cost rows, with their sizes in bytes."""
    found = await conn.fetch(_MONTHS)
    return {datetime.strptime(name, "costs_%Y_%m").replace(tzinfo=UTC): size for name, size in found}


async def mark_dropped(conn: Connection, dropped: list[datetime]) -> None:
    query = "INSERT INTO costmeter.dropped_months SELECT unnest($1::timestamptz[]) ON CONFLICT DO NOTHING"
    await conn.execute(query, dropped)


async def drop(conn: Connection, month: datetime) -> None:
    """Outside a transaction. It makes no insert wait, and finishes a drop that was cut short."""
    table = f"costmeter.costs_{month:%Y_%m}"
    query = "SELECT inhdetachpending FROM pg_catalog.pg_inherits WHERE inhrelid = $1::text::regclass"
    if (half_done := await conn.fetchval(query, table)) is not None:
        how = "FINALIZE" if half_done else "CONCURRENTLY"
        await conn.execute(f"ALTER TABLE costmeter.costs DETACH PARTITION {table} {how}")
    # Sent again, these would be stamped with a new arrival in a month that is kept.
    keep_ids = f"""
        UPDATE costmeter.event_ids SET timestamp = 'infinity'
        WHERE id_key IN (SELECT costmeter.id_key(event_id) FROM {table} WHERE flags && $1)
    """
    await conn.execute(keep_ids, list(TIMED_BY_ARRIVAL))
    await conn.execute(f"DROP TABLE {table}")


async def forget_dropped(conn: Connection) -> None:
    """An event from a dropped month is refused by its time, so its id is no longer needed."""
    await conn.execute(_FORGET_IDS)
    await conn.execute(f"DELETE FROM costmeter.corrections WHERE {DROPPED.format('timestamp')}")
    # A tag can name a person, and without the rows nothing could erase it.
    for table in ("day_tags", "tag_gaps"):
        await conn.execute(f"DELETE FROM costmeter.{table} WHERE {DROPPED.format('start')}")


async def delete_old(conn: Connection, table: str, age: timedelta) -> int:
    query = f"""
        DELETE FROM costmeter.{table} WHERE ctid = ANY(array(
            SELECT ctid FROM costmeter.{table} old WHERE {_OLD[table]} LIMIT {_AT_ONCE} FOR UPDATE SKIP LOCKED
        ))
    """
    deleted = 0
    while chunk := int((await conn.execute(query, age)).split()[-1]):
        deleted += chunk
    return deleted
