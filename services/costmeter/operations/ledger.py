"""An open ledger: its connections, and the prices and budgets in force."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import asyncpg

from costmeter.budgets.budget_set import BudgetSet
from costmeter.errors import TooLarge
from costmeter.ledger import audit, fence, rows, schema
from costmeter.ledger.budgets import load_budgets
from costmeter.ledger.database import Connection, Pool, causes_named, create_pool
from costmeter.ledger.prices import load_book
from costmeter.pricing.book import PriceBook

QUERY_TIMEOUT_S = 30.0
_SILENCE_S = 10
_WRITER_SILENCE_S = 60  # it may compare whole catalogues between two statements


@dataclass(frozen=True)
class Configuration:
    stamp: fence.Stamp
    prices: PriceBook
    budgets: BudgetSet
    dropped_months: frozenset[datetime]

    @property
    def revision(self) -> int:
        return self.stamp[0]


@dataclass(frozen=True)
class Transaction:
    conn: Connection
    config: Configuration
    now: datetime


class Ledger:
    def __init__(self, pool: Pool, query_timeout_s: float = QUERY_TIMEOUT_S) -> None:
        self.pool = pool
        self.query_timeout_s = query_timeout_s
        self.months: set[datetime] = set()  # known to have a partition
        self._config: Configuration | None = None
        self._loading = asyncio.Lock()

    @asynccontextmanager
    async def fenced(self) -> AsyncIterator[Transaction]:
        """A transaction whose configuration stays in force until it ends."""
        try:
            async with self.pool.acquire() as conn, conn.transaction(isolation="read_committed"):
                stamp, now = await fence.enter(conn)
                yield Transaction(conn, await self._configuration(conn, stamp), now)
        except Exception:
            self.months.clear()  # Postgres may come back from a backup that lacks some
            raise

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """A short one, for what needs no prices or budgets. A frozen client loses its locks."""
        async with self.pool.acquire() as conn, conn.transaction(isolation="read_committed"):
            await fence.limit_silence(conn, _SILENCE_S)
            yield conn

    @asynccontextmanager
    async def reconfigure(
        self, actor: str, action: str, detail: Mapping[str, Any]
    ) -> AsyncIterator[Connection]:
        """Change the configuration. Once this returns, no transaction works from the old one.

        `detail` is audited as it stands at the end of the block.
        """
        async with self.pool.acquire() as conn:
            async with conn.transaction(isolation="read_committed"):
                await fence.limit_silence(conn, _WRITER_SILENCE_S)
                await fence.advance(conn)
                yield conn
                await audit.record(conn, actor, action, detail)
            await fence.drain(conn)

    async def drain(self) -> None:
        """Wait until no transaction works from an earlier revision, as after a writer's crash."""
        async with self.pool.acquire() as conn:
            await fence.drain(conn)

    @property
    def last_seen(self) -> Configuration | None:
        """It costs no query, and may be out of date."""
        return self._config

    async def current(self) -> Configuration:
        async with self.pool.acquire() as conn:
            return await self._configuration(conn, await fence.stamp(conn))

    @asynccontextmanager
    async def snapshot(self, *, unlimited: bool = False) -> AsyncIterator[Connection]:
        """Reads that all see the ledger at one instant."""
        async with self.pool.acquire() as conn, conn.transaction(isolation="repeatable_read", readonly=True):
            await fence.limit_time(conn, 0 if unlimited else self.query_timeout_s)
            try:
                yield conn
            except asyncpg.QueryCanceledError:
                raise TooLarge(
                    f"the query passed the limit of {self.query_timeout_s:g} s: "
                    "shorten the period, add a filter, or raise COSTMETER_QUERY_TIMEOUT_S"
                ) from None

    async def configuration_in(self, conn: Connection) -> Configuration:
        """The configuration as a snapshot sees it."""
        return await self._configuration(conn, await fence.stamp(conn))

    async def _configuration(self, conn: Connection, stamp: fence.Stamp) -> Configuration:
        if (config := self._config) and config.stamp == stamp:
            return config
        async with self._loading:
            if not (config := self._config) or config.stamp != stamp:
                prices = await load_book(conn, config.prices if config else None)
                budgets = await load_budgets(conn, prices)
                self._config = config = Configuration(stamp, prices, budgets, await rows.dropped_months(conn))
                self.months.clear()
            return config


@asynccontextmanager
async def open_ledger(
    url: str, connections: int = 4, query_timeout_s: float = QUERY_TIMEOUT_S, *, check: bool = True
) -> AsyncIterator[Ledger]:
    """Without `check` nothing connects yet, so that a service can start while Postgres is away."""
    pool = await create_pool(url, connections)
    try:
        with causes_named():
            if check:
                async with pool.acquire() as conn:
                    await schema.check(conn)
            yield Ledger(pool, query_timeout_s)
    finally:
        pool.terminate()
