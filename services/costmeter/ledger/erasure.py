"""Every place outside the cost rows where a person's identifiers can be."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from costmeter.budgets.dimensions import PERSONAL
from costmeter.ledger.database import Connection
from costmeter.ledger.retention import DROPPED
from costmeter.reports.cubes import SUBJECTS

_THEIRS = "user_id = $1 AND ($2::text IS NULL OR tenant_id = $2)"


async def event_ids(conn: Connection, user_id: str, tenant_id: str | None, limit: int) -> list[str]:
    query = f"SELECT event_id FROM costmeter.costs WHERE {_THEIRS} LIMIT $3"
    return [found[0] for found in await conn.fetch(query, user_id, tenant_id, limit)]


async def has_live_holds(conn: Connection, person: Mapping[str, str]) -> bool:
    query = "SELECT EXISTS (SELECT FROM costmeter.holds WHERE state = 'live' AND dimensions::jsonb @> $1)"
    return bool(await conn.fetchval(query, person))


async def corrected_events(conn: Connection, person: Mapping[str, str]) -> list[tuple[str, dict[str, Any]]]:
    """The earlier states of the person's rows, and of rows that were once theirs, with their ids.

    A state holds only the fields that changed, so its tenant is added from the row, stored or removed.
    """
    query = f"""
        SELECT event_id, before, tenant_id FROM (
            SELECT event_id, before, coalesce(
                (SELECT tenant_id FROM costmeter.event_ids JOIN costmeter.costs USING (timestamp)
                 WHERE id_key = costmeter.id_key(c.event_id) AND event_id = c.event_id
                   AND hashtext(costs.event_id) = hashtext(c.event_id)),
                (SELECT before->>'tenant_id' FROM costmeter.corrections
                 WHERE event_id = c.event_id AND after IS NULL LIMIT 1)
            ) AS tenant_id
            FROM costmeter.corrections c
            WHERE before->>'user_id' = $1 OR event_id IN (
                SELECT event_id FROM costmeter.costs WHERE {_THEIRS}
            )
        ) AS states WHERE $2::text IS NULL OR tenant_id = $2
    """
    found = await conn.fetch(query, person["user_id"], person.get("tenant_id"))
    return [(event_id, before | {"tenant_id": tenant_id}) for event_id, before, tenant_id in found]


async def used_elsewhere(
    conn: Connection, name: str, values: Collection[str], tenant_id: str | None
) -> set[str]:
    """Those values of a personal dimension that rows outside the tenant have too."""
    assert name in PERSONAL
    query = f"""
        SELECT each FROM unnest($1::text[]) AS each, LATERAL (
            SELECT FROM costmeter.costs WHERE {name} = each AND tenant_id IS DISTINCT FROM $2 LIMIT 1
        ) AS used
    """
    return {found[0] for found in await conn.fetch(query, list(values), tenant_id)}


async def clear_corrections(conn: Connection, ids: Sequence[str], fields: Sequence[str], flag: str) -> None:
    """A removed row keeps its shape, marked so that its event is still known as a duplicate."""
    query = """
        UPDATE costmeter.corrections SET after = (after::jsonb - $2::text[])::json, before = (CASE
            WHEN after IS NULL THEN before::jsonb || $3::jsonb ELSE before::jsonb - $2::text[] END)::json
        WHERE event_id = ANY($1)
    """
    await conn.execute(query, ids, fields, {**dict.fromkeys(fields), "flags": [flag]})


async def delete_about(
    conn: Connection, subjects: Sequence[Mapping[str, str]], tenant_id: str | None = None
) -> None:
    """Alerts, blocks and ended holds whose subject has the values of one of these, and no other tenant.

    A `tenant_id` of None is any tenant, and "" is none.
    """
    wanted = [dict(each) for each in subjects]
    about = "{0} @> ANY($1::jsonb[]) AND coalesce({0}->>'tenant_id' = $2, true)".format
    for statement in (
        "DELETE FROM costmeter.alerts WHERE " + about("body->'subject'"),
        "DELETE FROM costmeter.blocks WHERE " + about("subject"),
        "DELETE FROM costmeter.holds WHERE state <> 'live' AND " + about("dimensions::jsonb"),
        """UPDATE costmeter.audit SET detail = '{"erased": true}' WHERE """ + about("detail->'subject'"),
    ):
        await conn.execute(statement, wanted, tenant_id)


async def delete_verdicts(conn: Connection, units: Collection[tuple[str, str | None]]) -> None:
    """Each is a unit of work and its tenant. A verdict for every tenant stays while any has that unit."""
    query = """
        DELETE FROM costmeter.work_verdicts v USING unnest($1::text[], $2::text[]) AS theirs (unit, tenant)
        WHERE v.unit_of_work = unit AND (v.tenant_id = tenant OR (
            v.tenant_id IS NULL AND NOT EXISTS (SELECT FROM costmeter.costs WHERE unit_of_work = unit)
        ))
    """
    await conn.execute(query, [unit for unit, _ in units], [tenant for _, tenant in units])


async def keys_holding(conn: Connection, text: str) -> list[str]:
    tables = (
        f"SELECT key FROM costmeter.{table} WHERE strpos(key, $1) > 0" for table in ("pots", "reserved")
    )
    return [found[0] for found in await conn.fetch(" UNION ".join(tables), text)]


async def lock_pots(conn: Connection, keys: Collection[str]) -> None:
    await conn.execute("SELECT FROM costmeter.pots WHERE key = ANY($1) ORDER BY key FOR UPDATE", list(keys))


async def delete_pots(conn: Connection, keys: Collection[str]) -> None:
    await conn.execute("DELETE FROM costmeter.pots WHERE key = ANY($1)", list(keys))


async def merge_dropped_totals(conn: Connection, user_id: str, tenant_id: str | None) -> None:
    """A dropped month has no rows to correct, so the person's totals there move to no user."""
    sums = ", ".join(SUBJECTS.sums)
    for cube in (each for each in SUBJECTS.cubes if "user_id" in each.dimensions):
        others = ", ".join(("start", *(name for name in cube.dimensions if name != "user_id")))
        query = f"""
            WITH theirs AS (
                DELETE FROM costmeter.{cube.table}
                WHERE {_THEIRS} AND {DROPPED.format("start")} RETURNING *
            )
            INSERT INTO costmeter.{cube.table} AS cube ({others}, {sums}) SELECT {others}, {sums} FROM theirs
            ON CONFLICT ({others}, user_id)
            DO UPDATE SET {", ".join(f"{name} = cube.{name} + excluded.{name}" for name in SUBJECTS.sums)}
        """
        await conn.execute(query, user_id, tenant_id)


async def dead_letters_holding(conn: Connection, clues: Sequence[bytes]) -> list[int]:
    query = """
        SELECT dead_letter_id FROM costmeter.dead_letters WHERE expired_at IS NULL AND EXISTS (
            SELECT FROM unnest($1::bytea[]) AS each, unnest(ARRAY[key, headers, value]) AS part
            WHERE position(each IN part) > 0
        ) ORDER BY 1
    """
    return [found[0] for found in await conn.fetch(query, clues)]
