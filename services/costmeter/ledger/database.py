"""Connections to Postgres."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import asyncpg
import msgspec

from costmeter.errors import Conflict, CostmeterError, Forbidden, InvalidInput, Unavailable

if TYPE_CHECKING:
    Connection: TypeAlias = (
        asyncpg.Connection[asyncpg.Record] | asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
    )
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

OUTAGES: tuple[type[Exception], ...] = (
    OSError,
    Unavailable,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,  # a shutdown, a cancel or a statement timeout
    asyncpg.LockNotAvailableError,
    asyncpg.TransactionTimeoutError,
    asyncpg.InvalidCachedStatementError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.TransactionRollbackError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
)
"""The same statement may work later: Postgres is away, full, read-only, or broke a deadlock."""

BAD_VALUES: tuple[type[Exception], ...] = (
    asyncpg.DataError,
    asyncpg.ProgramLimitExceededError,
    UnicodeError,
    OverflowError,
)
"""Postgres cannot take a value, and never will."""

_Result = TypeVar("_Result")
_CONNECT_TIMEOUT_S = 5
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode


async def create_pool(url: str, connections: int) -> Pool:
    """A pool that connects on first use. Connections carry no state, so none is reset between uses."""

    async def keep(_conn: Any) -> None:
        return None

    async def open_one(*_args: Any, **_options: Any) -> Any:
        return await connect(url)

    return await asyncpg.create_pool(min_size=0, max_size=connections, connect=open_one, reset=keep)


async def connect(url: str) -> "asyncpg.Connection[asyncpg.Record]":
    try:
        conn = await asyncpg.connect(
            url,
            timeout=_CONNECT_TIMEOUT_S,
            max_cached_statement_lifetime=0,
            statement_cache_size=256,
            server_settings={"application_name": "costmeter"},
        )
    except (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched) as error:
        raise unavailable(error) from None
    except ValueError:
        # The driver's own message can quote the password.
        message = "COSTMETER_DATABASE_URL is not a valid URL; write postgresql://user:password@host:5432/name"
        raise InvalidInput(message) from None
    await conn.set_type_codec("json", schema="pg_catalog", encoder=_encode, decoder=_decode, format="binary")
    await conn.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        encoder=lambda value: b"\x01" + _encode(value),
        decoder=lambda data: _decode(data[1:]),
        format="binary",
    )
    return conn


async def within(limit_s: float, work: Coroutine[Any, Any, _Result]) -> _Result:
    """Raises `TimeoutError` on time. `asyncio.timeout` would wait for Postgres to confirm the cancel."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        async with asyncio.timeout(limit_s):
            return await asyncio.shield(task)
    finally:
        task.cancel()


def unavailable(error: Exception) -> CostmeterError:
    """One of `OUTAGES`, in words for users."""
    if isinstance(error, CostmeterError):
        return error
    return Unavailable(f"Postgres is not available: {str(error) or 'it did not answer in time'}")


@contextmanager
def causes_named() -> Iterator[None]:
    """Turn Postgres's refusals that an operator can cure into errors that say how."""
    try:
        yield
    except asyncpg.InsufficientPrivilegeError as error:
        raise Forbidden(f"{error}: name the role that owns the ledger in COSTMETER_DATABASE_URL") from None
    except (asyncpg.DuplicatePreparedStatementError, asyncpg.InvalidSQLStatementNameError):
        raise Conflict(
            "a pooler in front of Postgres mixes up prepared statements: use PgBouncer 1.21 or later, "
            "with max_prepared_statements = 256"
        ) from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        if isinstance(error, OUTAGES):
            raise unavailable(error) from None
        raise
