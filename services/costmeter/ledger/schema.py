"""Applying the migrations, and refusing a schema that is not this release's."""

import logging
from pathlib import Path

import asyncpg

from costmeter.errors import Conflict
from costmeter.ledger.database import OUTAGES, Connection, causes_named, connect, unavailable

MIGRATIONS = Path(__file__).with_name("migrations")
_OLDEST_POSTGRES = 15


async def migrate(url: str) -> list[str]:
    """Apply what is missing, all or nothing, and return its names. Copies may run at once."""
    with causes_named():
        return await _migrate(url)


async def _migrate(url: str) -> list[str]:
    from pogo_core.error import BadMigrationError
    from pogo_core.util import migrate as pogo

    quiet = logging.Logger("pogo", logging.ERROR)
    conn = await connect(url)
    try:
        if (major := conn.get_server_version().major) < _OLDEST_POSTGRES:
            raise Conflict(f"this is Postgres {major}; costmeter needs {_OLDEST_POSTGRES} or later")
        async with conn.transaction():
            await conn.execute("SELECT pg_advisory_xact_lock(1668248437, 1)")
            missing = await _missing(conn)
            await pogo.apply(conn, MIGRATIONS, schema_name="costmeter", logger=quiet)
    except BadMigrationError as error:
        raise Conflict(f"{error}: {error.__cause__}; nothing was changed") from error
    except asyncpg.InsufficientPrivilegeError as error:
        raise Conflict(f"{error}: run `costmeter migrate` as the owner of the database") from error
    except OUTAGES as error:
        raise unavailable(error) from None
    finally:
        await conn.close()
    return missing


async def check(conn: Connection) -> None:
    if missing := await _missing(conn):
        raise Conflict(f"the database's schema is missing or older ({missing[0]}): run `costmeter migrate`")


async def _missing(conn: Connection) -> list[str]:
    shipped = {path.stem for path in MIGRATIONS.glob("*.sql")}
    applied: set[str] = set()
    if await conn.fetchval("SELECT to_regclass('public._pogo_migration') IS NOT NULL"):
        query = "SELECT migration_id FROM public._pogo_migration WHERE schema_name = 'costmeter'"
        applied = {record[0] for record in await conn.fetch(query)}
    if unknown := applied - shipped:
        raise Conflict(
            f"the database's schema is newer than this release ({max(unknown)}): upgrade costmeter"
        )
    return sorted(shipped - applied)
