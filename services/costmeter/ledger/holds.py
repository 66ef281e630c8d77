"""Holds, and the totals reserved and released for each row of pots.

Locks are taken in this order, and by key within each: pots, reserved, holds, released.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from costmeter.budgets.holds import NOTHING, Ceiling, Hold, HoldId, Totals
from costmeter.ledger.arrays import array_literal
from costmeter.ledger.database import Connection
from costmeter.ledger.quota import Sight
from costmeter.money import add

COLUMNS = ", ".join(Hold.__struct_fields__)
_GIVEN = "json_populate_recordset(NULL::costmeter.holds, $1)"
_NAMED = """
reservation_id = ANY($1) AND (reservation_id, tenant_id) IN (SELECT * FROM unnest($1::text[], $2::text[]))
"""
_IN_ORDER = "ORDER BY reservation_id, tenant_id"
_ID = attrgetter("reservation_id", "tenant_id")


def _add_to(table: str) -> str:
    return f"""
        INSERT INTO costmeter.{table} AS total
        SELECT * FROM unnest(
            $2::text::text[], $3::text::numeric[], $4::text::numeric[], $5::text::numeric[]
        )
        ON CONFLICT (key) DO UPDATE SET usd = total.usd + excluded.usd,
            tokens = total.tokens + excluded.tokens, requests = total.requests + excluded.requests
    """


_LOCK_OR_MAKE = f"""
INSERT INTO costmeter.holds AS hold SELECT * FROM {_GIVEN}
ON CONFLICT (reservation_id, tenant_id) DO UPDATE SET state = hold.state
RETURNING {COLUMNS}
"""
# The holds exist. Unlike a join, a conflict finds them by index whatever the planner believes of the table.
_SAVE = f"""
WITH saved AS (
    INSERT INTO costmeter.holds SELECT * FROM {_GIVEN}
    ON CONFLICT (reservation_id, tenant_id) DO UPDATE SET (state, expires_at, usd, tokens, requests, keys) =
        (excluded.state, excluded.expires_at, excluded.usd, excluded.tokens, excluded.requests, excluded.keys)
)
"""
_MAKE = """
SELECT costmeter.make_holds($1, $2, $3, $4, $5::text::text[], $6::text::text[], $7::text::numeric[])
"""
_DUE = """
FROM costmeter.holds WHERE state = 'live' AND expires_at < (SELECT as_of FROM costmeter.watermark)
"""


async def find(conn: Connection, ids: Collection[HoldId], *, lock: bool = False) -> dict[HoldId, Hold]:
    query = f"SELECT {COLUMNS} FROM costmeter.holds WHERE {_NAMED} {_IN_ORDER} {'FOR UPDATE' if lock else ''}"
    return _by_id(await conn.fetch(query, [each[0] for each in ids], [each[1] for each in ids]))


async def named(conn: Connection, reservation_ids: Collection[str]) -> list[Hold]:
    """Every tenant's holds with these ids, locked."""
    query = f"SELECT {COLUMNS} FROM costmeter.holds WHERE reservation_id = ANY($1) {_IN_ORDER} FOR UPDATE"
    return [Hold(*each) for each in await conn.fetch(query, reservation_ids)]


async def users(
    conn: Connection, reservation_ids: Collection[str | None]
) -> dict[str, dict[str, str | None]]:
    """The users of the unsettled holds with these ids, by id, then tenant."""
    query = """
        SELECT reservation_id, tenant_id, dimensions ->> 'user_id' FROM costmeter.holds
        WHERE reservation_id = ANY($1) AND state <> 'settled'
    """
    found: dict[str, dict[str, str | None]] = {}
    for reservation_id, tenant_id, user_id in await conn.fetch(query, reservation_ids):
        found.setdefault(reservation_id, {})[tenant_id] = user_id
    return found


async def live(conn: Connection) -> list[Hold]:
    query = f"SELECT {COLUMNS} FROM costmeter.holds WHERE state = 'live'"
    return [Hold(*each) for each in await conn.fetch(query)]


async def lock_or_make(conn: Connection, holds: Iterable[Hold]) -> dict[HoldId, Hold]:
    """Lock the holds that have these ids, and store those that nobody has."""
    return _by_id(await conn.fetch(_LOCK_OR_MAKE, sorted(holds, key=_ID)))


async def any_due(conn: Connection) -> bool:
    return await conn.fetchval(f"SELECT expires_at {_DUE} ORDER BY expires_at LIMIT 1") is not None


async def lock_due(conn: Connection, limit: int) -> list[Hold]:
    """Live holds whose expiry the watermark has passed."""
    query = f"SELECT {COLUMNS} {_DUE} ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED"
    return [Hold(*each) for each in await conn.fetch(query, limit)]


async def lock_gates(conn: Connection, keys: Iterable[str]) -> None:
    """Nobody else can reserve against these rows of pots until this transaction ends."""
    query = """
        INSERT INTO costmeter.reserved AS gate (key) SELECT unnest($1::text::text[])
        ON CONFLICT (key) DO UPDATE SET usd = gate.usd WHERE false
    """
    await conn.execute(query, array_literal(sorted(keys)))


async def make(conn: Connection, holds: Iterable[Hold], sight: Sight, ceilings: Sequence[Ceiling]) -> bool:
    """Store all of these new holds, or none if what they were granted on no longer stands.

    It needs no transaction, and takes the fence itself.
    """
    released = sight.released
    made: bool = await conn.fetchval(
        _MAKE,
        sorted(holds, key=_ID),
        *sight.stamp,
        sight.era,
        array_literal([key for key, _, _ in ceilings]),
        array_literal([unit for _, unit, _ in ceilings]),
        array_literal([add(most, getattr(released.get(key, NOTHING), unit)) for key, unit, most in ceilings]),
    )
    return made


async def extend(conn: Connection, identity: HoldId, until: datetime) -> bool:
    """Whether the hold was still live."""
    query = """
        UPDATE costmeter.holds SET expires_at = greatest(expires_at, $3)
        WHERE (reservation_id, tenant_id) = ($1, $2) AND state = 'live' RETURNING true
    """
    return bool(await conn.fetchval(query, *identity, until))


async def save(conn: Connection, holds: Iterable[Hold], released: Totals) -> None:
    """Write locked holds back, with what they no longer hold."""
    await conn.execute(_SAVE + _add_to("released"), list(holds), *_arrays(released))


async def save_widened(conn: Connection, holds: Iterable[Hold], reserved: Totals) -> None:
    """Write locked holds back, with what they now hold against more rows of pots."""
    await conn.execute(_SAVE + _add_to("reserved"), list(holds), *_arrays(reserved))


def _arrays(totals: Totals) -> list[str]:
    keys = sorted(key for key, amounts in totals.items() if any(amounts))
    return [array_literal(keys), *(array_literal([totals[key][unit] for key in keys]) for unit in range(3))]


def _by_id(records: Iterable[Any]) -> dict[HoldId, Hold]:
    return {hold.id: hold for hold in (Hold(*each) for each in records)}
