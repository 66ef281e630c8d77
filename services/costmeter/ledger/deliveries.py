"""Each alert's delivery to each channel."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from costmeter.alerts import Alert
from costmeter.ledger.database import Connection

DeliveryState = Literal["pending", "delivered", "failed"]
Result = tuple[int, DeliveryState, str | None, timedelta]
"""A position, its new state, the error, and the wait before the next try."""
Route = tuple[int, str, timedelta]
"""An alert's position, a channel, and how long to wait first."""


class Delivery(BaseModel):
    position: int
    alert_id: str
    channel: str
    state: DeliveryState
    attempts: int
    queued_at: datetime
    delivered_at: datetime | None
    last_error: str | None


class Claim(NamedTuple):
    position: int
    attempts: int
    age: timedelta
    alert: Alert


class Waiting(NamedTuple):
    unrouted: bool
    due_channels: list[str]
    transactions: int  # grows with every write to the server


_WAITING = """
SELECT costmeter.await_alert($1),
       array(SELECT name FROM costmeter.channels c WHERE quiet_until <= now() AND now() >= (
           SELECT min(due_at) FROM costmeter.deliveries WHERE channel = c.name AND state = 'pending')),
       pg_snapshot_xmax(pg_current_snapshot())::text::bigint
"""
_UNROUTED = "SELECT position, body FROM costmeter.alerts WHERE NOT routed ORDER BY position LIMIT $1"
_ROUTE = """
WITH taken AS (
    UPDATE costmeter.alerts SET routed = true WHERE position = ANY(array(
        SELECT position FROM costmeter.alerts WHERE position = ANY($1) AND NOT routed FOR UPDATE SKIP LOCKED
    )) RETURNING position
)
INSERT INTO costmeter.deliveries (position, channel, due_at)
SELECT position, channel, now() + delay
FROM unnest($2::bigint[], $3::text[], $4::interval[]) AS new (position, channel, delay)
JOIN (SELECT name AS channel FROM costmeter.channels FOR KEY SHARE) AS still_there USING (channel)
WHERE position = ANY(array(SELECT position FROM taken))
"""
# A summary also takes the alerts that are still gathering, and starts the channel's quiet time.
_CLAIM = """
WITH turn AS (
    UPDATE costmeter.channels SET quiet_until = now() + $4::interval
    WHERE name = $1 AND $4::interval IS NOT NULL AND quiet_until <= now() RETURNING name
), claimed AS (
    UPDATE costmeter.deliveries SET attempts = attempts + 1, due_at = now() + $3::interval
    WHERE channel = $1 AND position = ANY(array(
        SELECT position FROM costmeter.deliveries
        WHERE channel = $1 AND state = 'pending' AND ($4 IS NULL OR EXISTS (SELECT FROM turn))
          AND (due_at <= now() OR attempts = 0)
        ORDER BY due_at, position LIMIT $2 FOR UPDATE SKIP LOCKED
    )) RETURNING position, attempts, now() - queued_at AS age
)
SELECT position, attempts, age, (SELECT body FROM costmeter.alerts a WHERE a.position = claimed.position)
FROM claimed ORDER BY position
"""
_RECORD = """
UPDATE costmeter.deliveries d
SET state = r.state, last_error = r.error, due_at = now() + r.delay,
    delivered_at = CASE WHEN r.state = 'delivered' THEN now() END
FROM unnest($2::bigint[], $3::text[], $4::text[], $5::interval[]) AS r (position, state, error, delay)
WHERE d.channel = $1 AND d.position = ANY($2) AND d.position = r.position AND d.state = 'pending'
"""
_PAGE = """
SELECT d.*, a.alert_id FROM costmeter.deliveries d JOIN costmeter.alerts a USING (position)
WHERE ($1::text[] IS NULL OR a.alert_id = ANY($1))
  AND (NOT $2 OR state <> 'delivered' AND last_error IS NOT NULL)
  AND (position, channel) < (coalesce($4, 9223372036854775807), $5)
ORDER BY position DESC, channel DESC LIMIT $3
"""
_RESEND = """
WITH again AS (
    UPDATE costmeter.deliveries d SET state = 'pending', attempts = 0, queued_at = now(), due_at = now()
    FROM costmeter.alerts a WHERE a.position = d.position AND channel = coalesce($2, channel)
      AND coalesce(a.alert_id = $1, state <> 'delivered' AND last_error IS NOT NULL)
    RETURNING 1
)
SELECT count(*) FROM again
"""


async def waiting(conn: Connection, patience: timedelta) -> Waiting:
    """Waits up to `patience` for a new alert."""
    [found] = await conn.fetch(_WAITING, patience)
    return Waiting(*found)


async def unrouted(conn: Connection, limit: int) -> list[tuple[int, Alert]]:
    return [(position, Alert(**body)) for position, body in await conn.fetch(_UNROUTED, limit)]


async def route(conn: Connection, positions: Sequence[int], routes: Sequence[Route]) -> None:
    """Mark these alerts as routed and queue their deliveries, unless another notifier has done so."""
    await conn.execute(_ROUTE, positions, *(zip(*routes, strict=True) if routes else ((), (), ())))


async def claim(
    conn: Connection, channel: str, limit: int, lease: timedelta, quiet: timedelta | None
) -> list[Claim]:
    found = await conn.fetch(_CLAIM, channel, limit, lease, quiet)
    return [Claim(position, attempts, age, Alert(**body)) for position, attempts, age, body in found]


async def record(conn: Connection, channel: str, results: Sequence[Result]) -> None:
    await conn.execute(_RECORD, channel, *zip(*results, strict=True))


async def page(
    conn: Connection,
    alert_ids: Sequence[str] | None,
    failing: bool,
    limit: int,
    before: tuple[int, str] | None,
) -> list[Delivery]:
    found = await conn.fetch(_PAGE, alert_ids, failing, limit, *(before or (None, "")))
    return [Delivery(**each) for each in found]


async def resend(conn: Connection, alert_id: str | None, channel: str | None) -> int:
    """Queue one alert's deliveries again or, with no id, all that have failed."""
    return int(await conn.fetchval(_RESEND, alert_id, channel))
