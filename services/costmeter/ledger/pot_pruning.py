"""Deleting pots, holds and blocks that can no longer matter. It skips those that are locked."""

from costmeter.budgets.budget_set import BudgetSet
from costmeter.budgets.scope import PREFIX_LENGTH
from costmeter.budgets.windows import DAY, FOREVER, HOUR
from costmeter.ledger.database import Connection
from costmeter.ledger.pots import HAS_TERMS

_AT_ONCE = 20_000


def _delete(table: str, test: str) -> str:
    return f"""
        DELETE FROM costmeter.{table} WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM costmeter.{table} WHERE {test} LIMIT {_AT_ONCE} FOR UPDATE SKIP LOCKED
        ))
    """


_SCOPE = f"left(key, {PREFIX_LENGTH})"
_POTS = _delete(
    "pots",
    f"""NOT $1::jsonb ? {_SCOPE}
        OR (touched_at < now() - ($1 ->> {_SCOPE})::bigint * interval '1 ms' AND NOT {HAS_TERMS})""",
)
_ENDED = "state IN ('settled', 'released', 'lapsed') AND expires_at < now() - interval '1 day'"
_BALANCED = f"""
WITH balanced AS (
    SELECT key FROM costmeter.reserved JOIN costmeter.released USING (key, usd, tokens, requests)
    LIMIT {_AT_ONCE} FOR UPDATE SKIP LOCKED
), gone AS (
    DELETE FROM costmeter.released WHERE key IN (SELECT key FROM balanced)
)
DELETE FROM costmeter.reserved WHERE key IN (SELECT key FROM balanced)
"""
_OTHERS = (_delete("holds", _ENDED), _delete("blocks", "until < now()"))
_GATES = (_delete("reserved", "(usd, tokens, requests) = (0, 0, 0)"), _BALANCED)


async def prune(conn: Connection, budgets: BudgetSet) -> bool:
    """Whether nothing is left to delete."""
    longest = {prefix: max(rule.keep_ms for rule in each.rules) for prefix, each in budgets.scopes.items()}
    keep_ms = {
        prefix: None if ms >= FOREVER else ms + min(ms, DAY) + 2 * HOUR for prefix, ms in longest.items()
    }
    await conn.execute("SET LOCAL enable_seqscan = on")
    results = [await conn.execute(_POTS, keep_ms), *[await conn.execute(each) for each in _OTHERS + _GATES]]
    deleted = [int(result.split()[-1]) for result in results]
    if any(deleted[-len(_GATES) :]):
        await conn.execute("UPDATE costmeter.gate_era SET era = era + 1")
    return max(deleted) < _AT_ONCE
