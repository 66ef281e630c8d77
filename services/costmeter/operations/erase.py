"""Removing a person's identifiers while every total stays the same."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict
from pydantic import BaseModel

from costmeter.budgets.dimensions import PERSONAL, TAG
from costmeter.budgets.scope import PREFIX_LENGTH
from costmeter.errors import Conflict
from costmeter.ledger import audit, corrections, dead_letters, erasure, pots, rows
from costmeter.ledger.corrections import Correction
from costmeter.operations import retention, rollups
from costmeter.operations.counting import Inserted, count
from costmeter.operations.dead_letters import CHUNK
from costmeter.operations.ledger import Ledger, Transaction
from costmeter.pricing.erasure import IDENTIFIERS, erased
from costmeter.pricing.repeats import ERASED
from costmeter.pricing.row import CostRow
from costmeter.usage import mentions

_CHUNK = 1000
_IN_CORRECTIONS = (*IDENTIFIERS, "unit_of_work", "tags")


class Erased(BaseModel):
    rows: int
    dead_letters: int
    dead_letters_to_review: list[int]
    budgets_naming_them: list[str]


async def erase(
    ledger: Ledger, user_id: str, tenant_id: str | None, personal_tags: Collection[str], actor: str
) -> Erased:
    """In chunks; running it again finishes a run that was cut short."""
    person = {"user_id": user_id, **({"tenant_id": tenant_id} if tenant_id else {})}
    async with ledger.snapshot(unlimited=True) as conn:
        if await erasure.has_live_holds(conn, person):
            raise Conflict("they have reservations open: try again once those have settled or lapsed")
        once_theirs = await erasure.corrected_events(conn, person)
    async with ledger.fenced() as tx:
        await _forget(tx, [state | {"user_id": user_id} for _, state in once_theirs])
        await erasure.clear_corrections(tx.conn, [each for each, _ in once_theirs], _IN_CORRECTIONS, ERASED)
    changed = await _erase_all(ledger, person, personal_tags, actor)
    await rollups.fold_all(ledger)
    expired, unclear = await _expire_dead_letters(ledger, user_id, tenant_id)
    while not await _delete_own_pots(ledger, person):
        changed += await _erase_all(ledger, person, personal_tags, actor)
        await rollups.fold_all(ledger)
    async with ledger.pool.acquire() as conn:
        await erasure.merge_dropped_totals(conn, user_id, tenant_id)
        await erasure.delete_about(conn, [person])
        await audit.record(conn, actor, "erase", {"rows": changed})
    naming = [
        name
        for name, rule in (await ledger.current()).budgets.in_effect.items()
        if user_id in rule.conditions.get("user_id", ())
        or (rule.budget.limit_by == "user_id" and user_id in rule.limits)
    ]
    await retention.prune_pots(ledger)
    return Erased(
        rows=changed, dead_letters=expired, dead_letters_to_review=unclear, budgets_naming_them=naming
    )


async def _erase_all(
    ledger: Ledger, person: Mapping[str, str], personal_tags: Collection[str], actor: str
) -> int:
    user_id, changed = person["user_id"], 0
    while True:
        async with ledger.fenced() as tx:
            ids = await erasure.event_ids(tx.conn, user_id, person.get("tenant_id"), _CHUNK)
            theirs = [row for row in (await rows.lock(tx.conn, ids)).values() if row.user_id == user_id]
            await _erase_rows(tx, [(row, erased(row, user_id, personal_tags)) for row in theirs], actor)
        changed += len(theirs)
        if not ids:
            return changed


async def _delete_own_pots(ledger: Ledger, person: Mapping[str, str]) -> bool:
    """False, with nothing deleted, if a row of theirs has arrived that the pots still count."""
    async with ledger.pool.acquire() as conn:
        keys = await erasure.keys_holding(conn, person["user_id"])
    async with ledger.fenced() as tx:
        theirs = [key for key in keys if _is_own(tx, key, person)]
        await erasure.lock_pots(tx.conn, theirs)
        if await erasure.event_ids(tx.conn, person["user_id"], person.get("tenant_id"), 1):
            return False
        await erasure.delete_pots(tx.conn, theirs)
    return True


async def _erase_rows(tx: Transaction, changes: list[tuple[CostRow, CostRow]], actor: str) -> None:
    if not changes:
        return
    before, why = [old for old, _ in changes], "a person's identifiers were removed"
    await rows.rewrite(tx.conn, changes)
    await corrections.record(tx.conn, [Correction(new, new, "erase", why, actor) for _, new in changes])
    moved = [Correction(old, new, "erase", why, actor) for old, new in changes]
    await count(tx, Inserted(), moved, [], alerting=False)
    cleared = {
        (old.unit_of_work, old.tenant_id) for old, new in changes if old.unit_of_work and not new.unit_of_work
    }
    await erasure.delete_verdicts(tx.conn, cleared)
    await _forget(tx, [asdict(row) for row in before])


async def _forget(tx: Transaction, states: Sequence[Mapping[str, Any]]) -> None:
    """Delete the personal pots that these rows have left empty, and what is about them or their sessions."""
    by_tenant = defaultdict(list)
    for state in states:
        tags = {TAG + name: value for name, value in (state.get("tags") or {}).items()}
        by_tenant[state.get("tenant_id")].append({**state, **tags})
    for tenant_id, known in by_tenant.items():
        await _forget_in_tenant(tx, known, tenant_id)


async def _forget_in_tenant(
    tx: Transaction, known: Sequence[Mapping[str, Any]], tenant_id: str | None
) -> None:
    """A subject that names no tenant stays while another tenant's rows have the same ids."""
    elsewhere = {
        name: await erasure.used_elsewhere(tx.conn, name, _values(known, name), tenant_id)
        for name in PERSONAL
    }

    def shared(subject: Mapping[str, str]) -> bool:
        return all(subject[name] in elsewhere[name] for name in PERSONAL if name in subject)

    keys = {
        scope.key(each)
        for scope in tx.config.budgets.scopes.values()
        if not set(scope.per).isdisjoint(PERSONAL)
        and ("tenant_id" not in scope.conditions or scope.accepts("tenant_id", tenant_id))
        for each in known
        if all(map(each.get, scope.per))
        and (scope.belongs_to(tenant_id or "") or not shared({name: each[name] for name in scope.per}))
    }
    subjects = [_subject(tx, key) for key in await _delete_empty_pots(tx, sorted(keys))]
    subjects += [{name: value} for name in ("session_id", "user_id") for value in _values(known, name)]
    confined = [each | {"tenant_id": tenant_id or ""} if shared(each) else each for each in subjects]
    await erasure.delete_about(tx.conn, confined, tenant_id or "")


def _values(states: Sequence[Mapping[str, Any]], name: str) -> set[str]:
    return {each[name] for each in states if each.get(name)}


async def _delete_empty_pots(tx: Transaction, keys: Sequence[str]) -> set[str]:
    await erasure.lock_pots(tx.conn, keys)
    found = await pots.read(tx.conn, keys)
    emptied = {key for key, row in found.items() if not any(pot.buckets() for pot in row.values())}
    await erasure.delete_pots(tx.conn, emptied)
    return emptied


def _is_own(tx: Transaction, key: str, person: Mapping[str, str]) -> bool:
    subject = _subject(tx, key)
    if subject.get("user_id") != person["user_id"]:
        return False
    if (tenant_id := person.get("tenant_id")) is None:
        return True
    scope = tx.config.budgets.scopes[key[:PREFIX_LENGTH]]
    return scope.belongs_to(tenant_id) and subject.get("tenant_id", tenant_id) == tenant_id


def _subject(tx: Transaction, key: str) -> dict[str, str]:
    scope = tx.config.budgets.scopes.get(key[:PREFIX_LENGTH])
    return scope.subject(key) if scope else {}


async def _expire_dead_letters(ledger: Ledger, user_id: str, tenant_id: str | None) -> tuple[int, list[int]]:
    """How many were theirs, and the ids of those that may be."""
    claims = defaultdict(list)
    async with ledger.pool.acquire() as conn:
        ids = await erasure.dead_letters_holding(conn, mentions.clues(user_id))
        for start in range(0, len(ids), CHUNK):
            for number, each in (await dead_letters.records(conn, ids[start : start + CHUNK])).items():
                claims[mentions.claim(each.key, each.headers, each.value, user_id, tenant_id)].append(number)
        return await dead_letters.expire(conn, timedelta(), claims["theirs"]), claims["unclear"]
