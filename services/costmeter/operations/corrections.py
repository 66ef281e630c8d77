"""The one way that history changes: rewrite the row, record why, and count the difference."""

from collections.abc import Callable, Collection, Sequence

from costmeter.errors import Conflict
from costmeter.ledger import corrections, rows
from costmeter.ledger.corrections import Correction, CorrectionKind
from costmeter.ledger.database import Connection
from costmeter.operations.counting import Inserted, count
from costmeter.operations.ledger import Transaction
from costmeter.pricing.book import PriceBook
from costmeter.pricing.row import CostRow, charged_hold, event_of, make_row

__all__ = ["Correction", "correct", "repriced", "rewrite"]


async def correct(
    tx: Transaction,
    event_ids: Collection[str],
    change: Callable[[CostRow], CostRow | None],
    *,
    kind: CorrectionKind,
    reason: str,
    actor: str,
) -> list[Correction]:
    """Apply `change` to each row as it stands once locked. None removes it; an equal row is left alone."""
    stored = await rows.lock(tx.conn, event_ids)
    changed = ((row, change(row)) for row in stored.values())
    made = [Correction(old, new, kind, reason, actor) for old, new in changed if new != old]
    if made and kind in ("reprice", "void"):
        period = await corrections.closed_period(tx.conn, [each.before.timestamp for each in made])
        if period:
            raise Conflict(f"the period {period} is closed: reopen it first with `costmeter periods reopen`")
    await rewrite(tx.conn, made)
    await count(tx, Inserted(), made, [], alerting=True)
    return made


async def rewrite(conn: Connection, made: Sequence[Correction]) -> None:
    """Write corrections of locked rows, in order. The caller counts them."""
    if not made:
        return
    first = {each.before.event_id: each.before for each in reversed(made)}
    last = {each.before.event_id: each.after for each in made}
    await rows.rewrite(conn, [(row, last[event_id]) for event_id, row in first.items()])
    await corrections.record(conn, made)


def repriced(row: CostRow, prices: PriceBook) -> CostRow:
    event = event_of(row)
    again = make_row(event, prices.price(event), row.arrived_at)
    estimate = row.rare.hold_estimate_usd if row.rare else None
    return again if estimate is None or again.cost_usd is not None else charged_hold(again, estimate)
