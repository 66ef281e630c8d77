"""Routing alerts from the outbox, and delivering them channel by channel."""

import asyncio
from datetime import timedelta

import structlog
from prometheus_client import Counter

from costmeter.ledger import channels, deliveries
from costmeter.ledger.channels import Channel
from costmeter.ledger.database import within
from costmeter.ledger.deliveries import Claim, Result
from costmeter.notifier.senders import TIMEOUT_S, Senders
from costmeter.notifier.settings import NotifierSettings
from costmeter.operations.ledger import Ledger

GATHER = timedelta(seconds=2)
"""How long a message to people waits for the rest of its burst."""

QUERY_DEADLINE_S = 20
_LEASE = timedelta(seconds=TIMEOUT_S + 2)
_ROUTE_LIMIT = 2000
_ROUND_LIMITS = {"kafka": 2000, "webhook": 32}
_SUMMARY_LIMIT = 20_000
_log = structlog.get_logger(__name__)
_DELIVERIES = Counter("costmeter_notifier_deliveries", "Delivery attempts.", ["type", "result"])


def retry_delay(attempts: int, age: timedelta) -> timedelta:
    """Doubles up to 10 s, so a short outage ends quickly; then grows with the outage, up to 10 minutes."""
    ceiling = min(max(timedelta(seconds=10), age / 20), timedelta(minutes=10))
    return min(timedelta(seconds=2 ** min(attempts - 1, 10)), ceiling)


class Outbox:
    def __init__(self, ledger: Ledger, senders: Senders, settings: NotifierSettings) -> None:
        self._ledger, self._senders, self._settings = ledger, senders, settings

    async def route(self) -> list[str]:
        """Queue new alerts for the channels that take them. Returns those that can deliver at once."""
        async with self._ledger.pool.acquire() as conn:
            alerts = await deliveries.unrouted(conn, _ROUTE_LIMIT)
            routes = [
                (position, channel.name, GATHER if channel.for_people else timedelta())
                for channel in await channels.every(conn)
                for position, alert in alerts
                if channel.takes(alert)
            ]
            await deliveries.route(conn, [position for position, _ in alerts], routes)
        return list({name for _, name, delay in routes if not delay})

    async def deliver(self, name: str) -> None:
        """Send what is due on one channel, until nothing is or a whole round fails."""
        while claimed := await within(QUERY_DEADLINE_S, self._claim(name)):
            channel, claims = claimed
            errors = await self._senders.send(channel, [claim.alert for claim in claims])
            results = [self._result(channel, *each) for each in zip(claims, errors, strict=True)]
            await within(QUERY_DEADLINE_S, self._record(name, results))
            if failures := [error for error in errors if error]:
                _log.warning("delivery failed", channel=name, alerts=len(failures), cause=failures[0])
            if len(failures) == len(claims):
                await asyncio.sleep(1)  # however long its backlog, a dead receiver gets one round a second
                return

    async def _claim(self, name: str) -> tuple[Channel, list[Claim]] | None:
        async with self._ledger.pool.acquire() as conn:
            channel = next((each for each in await channels.every(conn) if each.name == name), None)
            if channel is None:
                return None
            quiet = timedelta(seconds=self._settings.summary_every_s) if channel.for_people else None
            limit = _ROUND_LIMITS.get(channel.type, _SUMMARY_LIMIT)
            claims = await deliveries.claim(conn, name, limit, _LEASE, quiet)
        return (channel, claims) if claims else None

    async def _record(self, name: str, results: list[Result]) -> None:
        async with self._ledger.pool.acquire() as conn:
            await deliveries.record(conn, name, results)

    def _result(self, channel: Channel, claim: Claim, error: str | None) -> Result:
        _DELIVERIES.labels(channel.type, "failed" if error else "delivered").inc()
        if error is None:
            return claim.position, "delivered", None, timedelta()
        if channel.type == "kafka":  # the topic gets every alert, however long Kafka is away
            return claim.position, "pending", error, retry_delay(claim.attempts, timedelta())
        given_up = claim.age.total_seconds() >= self._settings.retry_for_s
        return (
            claim.position,
            "failed" if given_up else "pending",
            error,
            retry_delay(claim.attempts, claim.age),
        )
