"""Removing a person's identifiers while every total stays the same."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from msgspec.structs import asdict
from pydantic import BaseModel

from costmeter.errors import Conflict
from costmeter.ledger import audit, corrections, dead_letters, erasure, rows
from costmeter.ledger.corrections import Correction
from costmeter.operations import retention, rollups
from costmeter.operations.counting import Inserted, count
from costmeter.operations.dead_letters import CHUNK
from costmeter.operations.erase_subjects import delete_own_pots, forget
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
        await forget(tx, [state | {"user_id": user_id} for _, state in once_theirs])
        await erasure.clear_corrections(tx.conn, [each for each, _ in once_theirs], _IN_CORRECTIONS, ERASED)
    changed = await _erase_all(ledger, person, personal_tags, actor)
    await rollups.fold_all(ledger)
    expired, unclear = await _expire_dead_letters(ledger, user_id, tenant_id)
    while not await delete_own_pots(ledger, person):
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
    await forget(tx, [asdict(row) for row in before])


async def _expire_dead_letters(ledger: Ledger, user_id: str, tenant_id: str | None) -> tuple[int, list[int]]:
    """How many were theirs, and the ids of those that may be."""
    claims = defaultdict(list)
    async with ledger.pool.acquire() as conn:
        ids = await erasure.dead_letters_holding(conn, mentions.clues(user_id))
        for start in range(0, len(ids), CHUNK):
            for number, each in (await dead_letters.records(conn, ids[start : start + CHUNK])).items():
                claims[mentions.claim(each.key, each.headers, each.value, user_id, tenant_id)].append(number)
        return await dead_letters.expire(conn, timedelta(), claims["theirs"]), claims["unclear"]
