"""Checks: verdicts that hold nothing."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from costmeter import money
from costmeter.budgets.call import Call
from costmeter.budgets.check import Check
from costmeter.budgets.judge import Books, Judge
from costmeter.budgets.verdict import Verdict
from costmeter.ledger import quota
from costmeter.ledger.database import Connection
from costmeter.operations.grouping import Grouped
from costmeter.operations.ledger import Configuration, Ledger


async def check(ledger: Ledger, asked: Check, tenant_id: str | None = None) -> Verdict:
    """`tenant_id` is that of a key that is bound to one."""
    return await _grouped(ledger, (asked, tenant_id))


def calls_under(config: Configuration, asks: Sequence[tuple[Check, str | None]]) -> list[Call]:
    now = datetime.now(UTC)
    return [Call(asked, tenant_id, config.budgets, config.prices, now) for asked, tenant_id in asks]


async def look(
    conn: Connection, calls: Sequence[Call], reservation_ids: Collection[str] = ()
) -> tuple[quota.Sight, Books]:
    keys = {key for call in calls for key in call.scopes}
    anchors = {anchor for call in calls for anchor in call.anchors}
    return await quota.look(conn, keys, anchors, reservation_ids)


async def _check_all(ledger: Ledger, asks: Sequence[tuple[Check, str | None]]) -> list[Verdict]:
    """One round trip: it works from the configuration last seen, and the answer says if that still stands."""
    config = ledger.last_seen or await ledger.current()
    while True:
        calls = calls_under(config, asks)
        async with ledger.pool.acquire() as conn:
            sight, books = await look(conn, calls)
        if sight.stamp == config.stamp:
            break
        config = await ledger.current()
    judge = Judge(config.budgets, books)
    with money.exact():
        return [judge.check(call) for call in calls]


_grouped = Grouped(_check_all)
