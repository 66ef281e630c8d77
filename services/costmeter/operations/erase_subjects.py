"""Deleting the pots, blocks and alerts of an erased person and their sessions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from costmeter.budgets.dimensions import PERSONAL, TAG
from costmeter.budgets.scope import PREFIX_LENGTH
from costmeter.ledger import erasure, pots
from costmeter.operations.ledger import Ledger, Transaction


async def delete_own_pots(ledger: Ledger, person: Mapping[str, str]) -> bool:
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


async def forget(tx: Transaction, states: Sequence[Mapping[str, Any]]) -> None:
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
