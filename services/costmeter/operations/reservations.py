"""Making, extending, freeing and lapsing holds."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from costmeter import money
from costmeter.budgets.call import Call
from costmeter.budgets.check import Reservation
from costmeter.budgets.holds import Hold, Totals
from costmeter.budgets.judge import Judge
from costmeter.budgets.verdict import Verdict
from costmeter.errors import Conflict, CostmeterError, NotFound
from costmeter.ledger import holds
from costmeter.ledger.database import Connection
from costmeter.operations import quota
from costmeter.operations.grouping import Grouped
from costmeter.operations.ledger import Configuration, Ledger

_LAPSE_AT_ONCE = 1000
_Ask = tuple[Reservation, str | None]


class _Decision(NamedTuple):
    verdict: Verdict
    wanted: Hold
    earlier: Hold | None  # what the ledger has under that id already


class _Release(NamedTuple):
    reservation_id: str
    tenant_id: str | None
    after_events: bool


async def reserve(ledger: Ledger, asked: Reservation, tenant_id: str | None = None) -> Verdict:
    """Hold the estimate against every budget or none. Asking again for a live hold extends it."""
    verdict, wanted, earlier = await _reserving(ledger, (asked, tenant_id))
    if earlier is not None:
        if earlier.state == "live":
            _confirm_same(asked, wanted, earlier)
        async with ledger.pool.acquire() as conn:
            if not await holds.extend(conn, wanted.id, wanted.expires_at):
                raise Conflict("this reservation has ended: use a new reservation_id for a new call")
    return verdict


async def release(
    ledger: Ledger, reservation_id: str, tenant_id: str | None = None, *, after_events: bool = False
) -> None:
    """Free a hold. With `after_events`, only once every event published until now has been counted."""
    if refusal := await _releasing(ledger, _Release(reservation_id, tenant_id, after_events)):
        raise refusal


async def lapse(ledger: Ledger) -> None:
    """Free the holds whose expiry the watermark has passed: their events would have been counted by now."""
    async with ledger.pool.acquire() as conn:
        more = await holds.any_due(conn)
    while more:
        async with ledger.fenced() as tx:
            due, freed = await holds.lock_due(tx.conn, _LAPSE_AT_ONCE), Totals()
            for hold in due:
                hold.end("lapsed", freed)
            await holds.save(tx.conn, due, freed)
        more = len(due) == _LAPSE_AT_ONCE


async def _reserve_all(ledger: Ledger, asks: Sequence[_Ask]) -> list[_Decision]:
    """Two round trips, with no lock between them. A group that is overtaken then locks its gates first."""
    config = ledger.last_seen or await ledger.current()
    async with ledger.pool.acquire() as conn:
        decisions = await _decide(conn, config, asks, quota.calls_under(config, asks))
    while decisions is None:
        async with ledger.fenced() as tx:
            calls = quota.calls_under(tx.config, asks)
            await holds.lock_gates(tx.conn, {key for call in calls for key in call.scopes})
            decisions = await _decide(tx.conn, tx.config, asks, calls)
    return decisions


async def _decide(
    conn: Connection, config: Configuration, asks: Sequence[_Ask], calls: Sequence[Call]
) -> list[_Decision] | None:
    """None, with nothing held, if the configuration changed or others took the room or an id first."""
    sight, books = await quota.look(conn, calls, [asked.reservation_id for asked, _ in asks])
    if sight.stamp != config.stamp:
        return None
    wanted = [_hold(asked, call, books.now) for (asked, _), call in zip(asks, calls, strict=True)]
    known = await holds.find(conn, {hold.id for hold in wanted}) if sight.taken else {}
    judge, decisions, made = Judge(config.budgets, books), [], []
    with money.exact():
        for call, hold in zip(calls, wanted, strict=True):
            earlier = known.get(identity := hold.id)
            verdict = judge.reserved_already(call) if earlier else judge.reserve(call)
            decisions.append(_Decision(verdict, hold, earlier))
            if verdict.allowed and not earlier:
                known[identity] = hold
                made.append(hold)
        ceilings = judge.ceilings()
    return decisions if not made or await holds.make(conn, made, sight, ceilings) else None


def _hold(asked: Reservation, call: Call, now: datetime) -> Hold:
    usd, tokens, _ = call.estimate
    return Hold(
        now + timedelta(seconds=asked.ttl_s),
        asked.reservation_id,
        call.dimensions.get("tenant_id", ""),
        "live",
        usd,
        tokens,
        *call.estimate,
        call.dimensions,
        list(call.scopes),
    )


def _confirm_same(asked: Reservation, wanted: Hold, earlier: Hold) -> None:
    if wanted.dimensions != earlier.dimensions:
        raise Conflict("this reservation_id is held for a call with other dimensions: use a new one")
    stated_usd = asked.estimate and asked.estimate.cost_usd
    if (stated_usd or 0) > earlier.estimate_usd or wanted.estimate_tokens > earlier.estimate_tokens:
        raise Conflict("a hold cannot grow: reserve the rest under a new reservation_id")


async def _release_all(ledger: Ledger, asks: Sequence[_Release]) -> list[CostmeterError | None]:
    refusals: list[CostmeterError | None] = []
    async with ledger.fenced() as tx:
        namesakes, changed, freed = defaultdict(list), {}, Totals()
        for hold in await holds.named(tx.conn, {each.reservation_id for each in asks}):
            namesakes[hold.reservation_id].append(hold)
        for reservation_id, tenant_id, after_events in asks:
            try:
                hold = _meant(namesakes[reservation_id], tenant_id)
            except (Conflict, NotFound) as refusal:
                refusals.append(refusal)
                continue
            if after_events:
                hold.expires_at = tx.now
            else:
                hold.end("released", freed)
            changed[hold.id] = hold
            refusals.append(None)
        await holds.save(tx.conn, changed.values(), freed)
    return refusals


def _meant(namesakes: list[Hold], tenant_id: str | None) -> Hold:
    """With no tenant named, it is the only live one, or else the one that has no tenant."""
    if tenant_id:
        found = [each for each in namesakes if each.tenant_id == tenant_id]
    else:
        found = [each for each in namesakes if each.state == "live"] or namesakes[:1]
    if not found:
        raise NotFound("there is no reservation with this id")
    if len(found) > 1 and found[0].tenant_id:
        raise Conflict("several tenants have a reservation with this id: say which, with tenant_id")
    return found[0]


_reserving = Grouped(_reserve_all)
_releasing = Grouped(_release_all)
