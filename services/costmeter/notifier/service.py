"""The notifier's loops."""

import asyncio
from collections.abc import Coroutine
from datetime import timedelta
from time import monotonic

import structlog

from costmeter.ledger import dead_letters, deliveries
from costmeter.ledger.database import OUTAGES, unavailable, within
from costmeter.notifier.outbox import QUERY_DEADLINE_S, Outbox
from costmeter.notifier.senders import Senders
from costmeter.notifier.settings import NotifierSettings
from costmeter.notifier.watch import Watch
from costmeter.operations import retention
from costmeter.operations.ledger import Ledger
from costmeter.probes import Heartbeat

# LISTEN does not work behind PgBouncer, so the outbox is polled. While events flow, a poll waits for news.
_BUSY_WAIT = timedelta(milliseconds=50)
_BUSY_POLL_S = 0.001
_IDLE_POLL_S = 0.1
_BUSY_WRITES_PER_S = 20
_EXPIRE_EVERY_S = 600
_log = structlog.get_logger(__name__)


class Notifier:
    def __init__(self, ledger: Ledger, settings: NotifierSettings) -> None:
        self._ledger, self._settings = ledger, settings
        self._senders = Senders(settings)
        self._outbox = Outbox(ledger, self._senders, settings)
        self._delivering: dict[str, asyncio.Task[bool]] = {}
        self._away = False
        self.turned, self.reached = Heartbeat(), Heartbeat()

    async def run(self) -> None:
        """Until cancelled. It waits out outages, and raises on anything else."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for loop in (self._poll(), self._watch(), self._expire()):
                    self._tasks.create_task(loop)
        finally:
            await self._senders.close()

    async def _poll(self) -> None:
        self._writes, self._polled_at, self._busy_until = 0, 0.0, 0.0
        while True:
            self.turned.beat()
            if not await self._through_outage(within(QUERY_DEADLINE_S, self._poll_once())):
                await asyncio.sleep(1)
            await asyncio.sleep(_BUSY_POLL_S if self._busy else _IDLE_POLL_S)

    async def _poll_once(self) -> None:
        async with self._ledger.pool.acquire() as conn:
            waiting = await deliveries.waiting(conn, _BUSY_WAIT if self._busy else timedelta())
        self.reached.beat()
        if self._away:
            self._away = False
            _log.info("Postgres is back")
        self._note_pace(waiting.transactions)
        for name in (*waiting.due_channels, *(await self._outbox.route() if waiting.unrouted else ())):
            if name not in self._delivering or self._delivering[name].done():
                self._delivering[name] = self._tasks.create_task(
                    self._through_outage(self._outbox.deliver(name))
                )

    @property
    def _busy(self) -> bool:
        return monotonic() < self._busy_until

    def _note_pace(self, writes: int) -> None:
        now = monotonic()
        if writes - self._writes >= _BUSY_WRITES_PER_S:
            self._busy_until = now + 2
        if now - self._polled_at >= 1:
            self._writes, self._polled_at = writes, now

    async def _watch(self) -> None:
        watch = Watch(self._ledger, self._senders, self._settings.stall_after_s)
        while True:
            if not await self._through_outage(within(QUERY_DEADLINE_S, watch.look())):
                await watch.lost_postgres()
            await asyncio.sleep(min(5, self._settings.stall_after_s / 4))

    async def _expire(self) -> None:
        while True:
            await self._through_outage(within(_EXPIRE_EVERY_S, self._delete_old()))
            await asyncio.sleep(_EXPIRE_EVERY_S)

    async def _delete_old(self) -> None:
        age = timedelta(days=self._settings.dead_letter_days)
        async with self._ledger.pool.acquire() as conn:
            await dead_letters.expire(conn, age)
        await retention.prune(self._ledger, timedelta(days=self._settings.alert_days))

    async def _through_outage(self, step: Coroutine[None, None, None]) -> bool:
        try:
            await step
        except OUTAGES as error:
            if not self._away:
                _log.warning("waiting", cause=str(unavailable(error)))
            self._away = True
            return False
        return True
