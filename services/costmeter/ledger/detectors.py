"""Detectors that an operator has added or changed, and how far back they can see."""

from collections.abc import Sequence
from datetime import datetime

from costmeter.budgets.detector import Detector
from costmeter.ledger.database import Connection


async def every(conn: Connection) -> dict[str, Detector]:
    found = await conn.fetch("SELECT name, definition FROM costmeter.detectors ORDER BY name")
    return {name: Detector(**definition) for name, definition in found}


async def put(conn: Connection, detectors: Sequence[Detector]) -> None:
    query = "INSERT INTO costmeter.detectors VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET definition = $2"
    await conn.executemany(query, [(each.name, each.model_dump(mode="json")) for each in detectors])


async def delete(conn: Connection, name: str) -> None:
    await conn.execute("DELETE FROM costmeter.detectors WHERE name = $1", name)


async def has_history(conn: Connection, before: datetime) -> bool:
    return bool(
        await conn.fetchval("SELECT EXISTS (SELECT FROM costmeter.costs WHERE timestamp <= $1)", before)
    )
