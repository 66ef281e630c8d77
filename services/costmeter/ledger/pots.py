"""Rows of pots: read without a lock, and written only if nobody else has written them since."""

import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from random import getrandbits

import asyncpg

from costmeter.budgets.pot import Pot, Pots, decode_pots, decode_rows, encode_rows
from costmeter.budgets.scope import Scope
from costmeter.budgets.windows import HOUR, to_moment
from costmeter.ledger.arrays import array_literal
from costmeter.ledger.database import Connection
from costmeter.ledger.overlap import overlapped

HAS_TERMS = """(strpos(state, '"terms":{') > 0)"""
_CEILING = """CASE WHEN NOT terms THEN btrim(split_part(pot, ',', 1), '"') END"""

_Edit = Callable[[list[str], list[Pots]], None]

_WRITTEN_AT_ONCE = 500
_PAGE = 125
_READ = "SELECT key, version, state FROM costmeter.pots WHERE key = ANY($1::text::text[])"

# A row whose version has moved on is locked all the same, so one pass takes every lock, in key order.
_WRITE = """
WITH written AS (
    INSERT INTO costmeter.pots AS pot (key, version, state)
    SELECT * FROM unnest($1::text::text[], $2::text::bigint[], string_to_array($3, chr(10)))
    ON CONFLICT (key) DO UPDATE SET version = excluded.version, state = excluded.state, touched_at = now()
    WHERE pot.version = excluded.version - 1
    RETURNING key
)
SELECT CASE WHEN count(*) < $4 THEN coalesce(array_agg(key), '{}') END FROM written
"""


async def change(conn: Connection, keys: Iterable[str], apply: Callable[[str, Pots], Pots]) -> None:
    """Replace each row with what `apply` makes of it. It is called again if another wrote first."""

    def each(keys: list[str], rows: list[Pots]) -> None:
        rows[:] = map(apply, keys, rows)

    await change_together(conn, sorted(keys), each)


async def change_together(conn: Connection, keys: list[str], edit: _Edit) -> None:
    """As `change`, for sorted keys, with an `edit` that changes a run of rows in place."""
    left = keys
    while left:
        stored = {record[0]: record for record in await conn.fetch(_READ, array_literal(left))}
        parts = (left[start : start + _WRITTEN_AT_ONCE] for start in range(0, len(left), _WRITTEN_AT_ONCE))
        states = (_next_states(part, stored, edit) for part in parts)
        left = [key for lost in await overlapped(states, lambda part: _write(conn, *part)) for key in lost]


def _next_states(
    keys: list[str], stored: Mapping[str, asyncpg.Record], edit: _Edit
) -> tuple[list[str], list[int], str]:
    records = list(map(stored.get, keys))
    # A new row starts at a random version, so that two writers who both found none cannot agree.
    versions = [record[1] + 1 if record else getrandbits(62) for record in records]
    rows = decode_rows([record[2] if record else "{}" for record in records])
    edit(keys, rows)
    return keys, versions, encode_rows(rows)


async def _write(conn: Connection, keys: list[str], versions: list[int], states: str) -> list[str]:
    """Returns the keys that another wrote first."""
    written = await conn.fetchval(_WRITE, array_literal(keys), array_literal(versions), states, len(keys))
    return [] if written is None else sorted(set(keys).difference(written))


async def read(conn: Connection, keys: Sequence[str]) -> dict[str, Pots]:
    return {key: decode_pots(state) for key, _, state in await conn.fetch(_READ, array_literal(keys))}


async def of_budget(
    conn: Connection, scope: Scope, budget_id: int, *, only_noted: bool = False
) -> AsyncIterator[tuple[str, Pot]]:
    """One budget's pots with their keys, or only those that have notes."""
    query = "SELECT key, state FROM costmeter.pots WHERE key >= $1 AND key < $2 AND state LIKE $3"
    pattern = '%,{"%' if only_noted else "%"
    async for key, state in conn.cursor(query, scope.prefix, scope.key_after, pattern, prefetch=2000):
        if (pot := decode_pots(state).get(budget_id)) and (pot.notes or not only_noted):
            yield key, pot


async def highest_first(
    conn: Connection, scope: Scope, budget_id: int, first_slot: int, containing: Sequence[str]
) -> AsyncIterator[list[tuple[str, Decimal | None]]]:
    """In one snapshot, pages of the keys whose pot has spend from `first_slot` on, with their ceilings.

    Rows with terms come first, and show none. A pot's array starts with its ceiling and its newest slot, and
    cutting those out is ten times as quick as parsing the JSON.
    """
    query = f"""
        SELECT key, ceiling::numeric FROM (
            SELECT key, {_CEILING} AS ceiling FROM (
                SELECT key, {HAS_TERMS} AS terms, nullif(split_part(state, $3, 2), '') AS pot
                FROM costmeter.pots WHERE key >= $1 AND key < $2 AND (touched_at >= $4 OR {HAS_TERMS})
                    AND key LIKE ALL($5::text[])
                OFFSET 0
            ) AS cut WHERE terms OR split_part(pot, ',', 2)::bigint >= $6
            ORDER BY ({_CEILING})::float8 DESC NULLS FIRST, key OFFSET $7 LIMIT $8
        ) AS page
    """
    patterns = ["%" + re.sub(r"[\\%_]", r"\\\g<0>", each) + "%" for each in containing]
    wanted = (
        scope.prefix,
        scope.key_after,
        f'"{budget_id}":[',
        to_moment(first_slot - HOUR),
        patterns,
        first_slot,
    )
    taken, size = 0, _PAGE
    while found := await conn.fetch(query, *wanted, taken, size):
        for start in range(0, len(found), _PAGE):
            yield [(key, ceiling) for key, ceiling in found[start : start + _PAGE]]
        if len(found) < size:
            return
        taken, size = taken + size, size * 32
