"""Report totals: added to with each batch, folded into cubes in the background, checked against the rows."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import count
from typing import Any

import msgspec

from costmeter import moments
from costmeter.ledger import cube_statements
from costmeter.ledger import rollup_sources as sources
from costmeter.ledger.arrays import array_literal
from costmeter.ledger.clauses import grouping, prepare
from costmeter.ledger.database import Connection
from costmeter.pricing.row import CostRow
from costmeter.reports.cubes import FAMILIES, SUBJECTS, Cube, Family, dimensions_of
from costmeter.reports.deltas import deltas

FOLD_LIMIT = 3_000_000
"""Entries in one fold. Deltas that reach it are folded without waiting."""

# A frozen process must let go of the fold's lock.
_FOLD_SETTINGS = """
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL work_mem = '64MB'; SET LOCAL jit = off"""
_TYPES = {"quarter": "integer", "events": "integer", "lines": "integer"}
_TYPES |= {"is_estimated": "boolean", "long_context": "boolean"}
_OF_ONE_ROW = {"request_count": "integer", "input_tokens": "bigint", "output_tokens": "bigint"}
_NUMBER_ENDINGS = ("_usd", "_tokens", "_count", "quantity")


def _parameter(family: Family, column: str, number: int) -> str:
    if column == "tags":
        return f"${number}::text"
    kind = _TYPES.get(column, "text")
    if column.endswith(_NUMBER_ENDINGS):
        kind = _OF_ONE_ROW.get(column, "numeric") if family is SUBJECTS else "numeric"
    return f"${number}::text::{kind}[]"


def _append_statement() -> str:
    numbers = count(1)
    inserts = []
    for family, columns in sources.DELTA_COLUMNS.items():
        values = ", ".join(_parameter(family, name, next(numbers)) for name in columns)
        inserts.append(
            f"{family.name} AS (INSERT INTO costmeter.{family.name}_deltas ({', '.join(columns)})"
            f" VALUES ({values}))"
        )
    return f"WITH {', '.join(inserts)} SELECT"


_APPEND = _append_statement()


async def add(conn: Connection, added: list[CostRow], removed: list[CostRow]) -> None:
    """Count rows in, and out. One round trip, and no lock."""
    if added or removed:
        await append(conn, delta(added, removed))


def delta(added: Sequence[CostRow], removed: Sequence[CostRow]) -> list[str]:
    """The work of `add` that needs no database."""
    return [
        msgspec.json.encode(values).decode() if name == "tags" else array_literal(values)
        for family in deltas(added, removed)
        for name, values in family.items()
    ]


async def append(conn: Connection, columns: list[str]) -> None:
    await conn.execute(_APPEND, *columns)


_DUE = " UNION ALL ".join(
    f"""SELECT '{family.name}' FROM costmeter.{family.name}_deltas
    HAVING min(added_at) < now() - interval '{family.patience_s} s' OR sum(entries) >= {FOLD_LIMIT}"""
    for family in FAMILIES
)


async def due(conn: Connection) -> list[Family]:
    """The families whose deltas have gathered for long enough."""
    names = {record[0] for record in await conn.fetch(_DUE)}
    return [family for family in FAMILIES if family.name in names]


async def fold(conn: Connection, family: Family, *, wait: bool = False) -> int:
    """Move the oldest deltas into the cubes, in one transaction. Returns how many entries it moved.

    Only one fold of a family runs at a time, so cubes cannot deadlock. Without `wait`, a second does nothing.
    """
    table = f"costmeter.{family.name}_deltas"
    async with conn.transaction(isolation="read_committed"):
        await conn.execute(_FOLD_SETTINGS)
        lock = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
        if await conn.fetchval(f"SELECT {lock}(hashtextextended($1, 0))", table) is False:
            return 0
        [(ids, entries)] = await conn.fetch(
            f"""SELECT array_agg(id), sum(entries)
            FROM (SELECT id, entries, sum(entries) OVER (ORDER BY id) AS so_far FROM {table}) deltas
            WHERE so_far - entries < {FOLD_LIMIT}"""
        )
        if not ids:
            return 0
        for cubes in family.passes:
            chosen = f"(SELECT * FROM {_pending(family, cubes)} entries WHERE id = ANY($1::bigint[]))"
            await add_to_cubes(conn, family, cubes, chosen, ids)
        await conn.execute(f"DELETE FROM {table} WHERE id = ANY($1::bigint[])", ids)
    return int(entries)


async def add_to_cubes(
    conn: Connection, family: Family, cubes: Sequence[Cube], source: str, *values: object
) -> None:
    """From a subquery of cost rows or of deltas' entries, whose parameters are `values`."""
    async with grouping(conn, by_sorting="user_id" in dimensions_of(cubes)):
        [emptied] = await conn.fetch(cube_statements.adding(family, cubes, source), *values)
    for cube, places in zip(cubes, emptied, strict=True):
        if places:
            await conn.execute(f"DELETE FROM costmeter.{cube.table} WHERE ctid = ANY($1::tid[])", places)


def _pending(family: Family, cubes: Sequence[Cube]) -> str:
    return sources.pending(family, dimensions_of(cubes))


async def verify(conn: Connection) -> list[str]:
    """Where the rollups differ from the cost rows, in the caller's snapshot. Dropped months are left out."""
    await prepare(conn)
    mismatches = []
    for family in FAMILIES:
        for cubes in family.passes:
            async with grouping(conn, by_sorting="user_id" in dimensions_of(cubes)):
                [gaps] = await conn.fetch(cube_statements.comparing(family, cubes, _pending(family, cubes)))
            for cube, found in zip(cubes, gaps, strict=True):
                mismatches += [_mismatch(family, cube, each) for each in found or ()]
    return mismatches


def _mismatch(family: Family, cube: Cube, found: Mapping[str, Any]) -> str:
    where = "".join(f", {name} {found[name]!r}" for name in cube.dimensions)
    gaps = ", ".join(f"{name} by {Decimal(found[name]):+f}" for name in family.sums if found[name])
    start = moments.text(datetime.fromisoformat(found["start"]))
    return f"rollup {cube.table} at {start}{where} differs from the rows: {gaps}"
