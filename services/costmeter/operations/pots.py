"""Counting cost rows into pots, drawing down their holds, and proving that both add up."""

from collections.abc import Sequence
from decimal import Decimal
from time import monotonic
from weakref import WeakKeyDictionary

from costmeter import moments, money
from costmeter.budgets.dimensions import describe
from costmeter.budgets.holds import HoldId, Totals, hold_id, tombstone
from costmeter.budgets.movement import Movement
from costmeter.budgets.rule import Rule
from costmeter.budgets.scope import PREFIX_LENGTH
from costmeter.budgets.windows import after_months, to_moment, to_ms
from costmeter.ledger import alerts, blocks, holds, pot_pruning, pot_sums, pots
from costmeter.ledger.database import Connection
from costmeter.operations import budgets, filling, newcomers, reservations
from costmeter.operations.ledger import Configuration, Ledger, Transaction
from costmeter.pricing.row import CostRow

_MAX_MISMATCHES = 100
_CLEAR_OUT_EVERY_S = 600
_next_clear_out: WeakKeyDictionary[Ledger, float] = WeakKeyDictionary()


async def count(
    tx: Transaction,
    added: Sequence[CostRow],
    removed: Sequence[CostRow],
    settled: Sequence[CostRow],
    alerting: bool,
) -> None:
    """Call once in a transaction. `settled` are the rows that draw down the holds they name."""
    with money.exact():
        movement = None
        if tx.config.budgets.rules and (added or removed):
            movement = Movement(tx.config.budgets, added, removed, tx.now, alerting)
            await pots.change_together(tx.conn, movement.keys, movement.advance)
        if naming := [row for row in settled if row.reservation_id]:
            await _draw_down(tx, naming)
    if movement and (effects := movement.effects.values()):
        await newcomers.spare_the_unknown(tx, effects)
        if blocked := [block for each in effects for block in each.blocks]:
            await blocks.put(tx.conn, blocked)
        await alerts.add(tx.conn, [alert for each in effects for alert in each.alerts])


async def hold_estimates(conn: Connection, rows: Sequence[CostRow]) -> dict[str, Decimal]:
    """By event id, what is left of the hold that each row names. A hold pays for one event only."""
    ids = await _hold_ids(conn, rows)
    found, estimates = await holds.find(conn, set(ids)), {}
    for row, identity in zip(rows, ids, strict=True):
        if (hold := found.get(identity)) and hold.usd and hold.is_for(row):
            estimates[row.event_id] = found.pop(hold.id).usd
    return estimates


async def verify_pots(conn: Connection, config: Configuration) -> list[str]:
    """Pots that differ from their rows and held amounts that differ from their holds, in words."""
    now = to_ms(await pot_sums.clock(conn))
    mismatches: list[str] = []
    with money.exact():
        for rule in config.budgets.rules:
            if rule.ready and len(mismatches) < _MAX_MISMATCHES:
                mismatches += await _verify_rule(conn, config, rule, now)
    for key, held, live in await pot_sums.held_mismatches(conn, _MAX_MISMATCHES):
        scope = config.budgets.scopes.get(key[:PREFIX_LENGTH])
        owner = f"{scope.rules[0].name}, {describe(scope.subject(key))}" if scope else "a removed budget"
        mismatches += [
            f"{owner}: {money.text(stored)} {unit} is held, but its live holds add up to {money.text(right)}"
            for unit, stored, right in zip(held._fields, held, live, strict=True)
            if stored != right
        ]
    return mismatches


async def upkeep(ledger: Ledger) -> None:
    """Lapse holds, finish counting new budgets and clear out old rows. Idle, it makes two small reads."""
    await reservations.lapse(ledger)
    config = await ledger.current()
    if config.budgets.misspelled:
        await budgets.respell(ledger)
    if config.budgets.pending or config.budgets.misspelled:
        await filling.bring_into_effect(ledger, wait=False)
    if monotonic() >= _next_clear_out.setdefault(ledger, monotonic() + _CLEAR_OUT_EVERY_S):
        finished = await clear_out(ledger)
        _next_clear_out[ledger] = monotonic() + (_CLEAR_OUT_EVERY_S if finished else 0)


async def clear_out(ledger: Ledger) -> bool:
    """Delete some of the pots, holds and blocks that no longer matter. Says whether that was all."""
    async with ledger.fenced() as tx:
        return await pot_pruning.prune(tx.conn, tx.config.budgets)


async def _hold_ids(conn: Connection, rows: Sequence[CostRow]) -> list[HoldId]:
    users = await holds.users(conn, {row.reservation_id for row in rows})
    return [hold_id(row, users) for row in rows]


async def _draw_down(tx: Transaction, rows: Sequence[CostRow]) -> None:
    ids = await _hold_ids(tx.conn, rows)
    found = await holds.lock_or_make(tx.conn, [tombstone(each, tx.now) for each in set(ids)])
    changed, freed = {}, Totals()
    for row, identity in zip(rows, ids, strict=True):
        if (hold := found[identity]).state != "settled" and hold.is_for(row):
            hold.draw_down(row, freed)
            changed[hold.id] = hold
    if changed:
        await holds.save(tx.conn, changed.values(), freed)


async def _verify_rule(conn: Connection, config: Configuration, rule: Rule, now: int) -> list[str]:
    scope, floor = config.budgets.scope_of(rule), rule.window.keep_from(now)
    # A slot that had rows in a dropped month keeps their total, which nothing is left to check.
    kept_from = after_months(config.dropped_months)
    mismatches: list[str] = []
    async for key, sums, pot in pot_sums.compare(conn, scope, rule, floor, now):
        buckets = pot.buckets() if pot else {}
        for slot in sorted(sums.keys() | buckets.keys()) if sums != buckets else ():
            stored, right = buckets.get(slot, 0), sums.get(slot, 0)
            if stored != right and slot >= max(floor, kept_from) and len(mismatches) < _MAX_MISMATCHES:
                mismatches.append(
                    f"{rule.name}, {describe(scope.subject(key))}, from {moments.text(to_moment(slot))}: "
                    f"the pot has {money.text(stored)} {rule.measure}, but its rows have {money.text(right)}"
                )
    return mismatches
