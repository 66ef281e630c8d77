"""Keeping rollups, pots and holds in step with the cost rows, for new rows and corrections alike."""

from collections.abc import Sequence
from typing import NamedTuple

from costmeter import money
from costmeter.ledger import rollups, rows
from costmeter.ledger.corrections import Correction
from costmeter.ledger.database import Connection
from costmeter.operations import pots
from costmeter.operations.ledger import Transaction
from costmeter.pricing.row import CostRow


class Inserted(NamedTuple):
    """New rows that are stored and not yet counted."""

    rows: Sequence[CostRow] = ()
    delta: Sequence[str] = ()


async def insert(conn: Connection, new: Sequence[CostRow]) -> Inserted:
    """Their share of the rollups is worked out while Postgres stores them."""
    delta: list[str] = []
    await rows.insert(conn, new, meanwhile=lambda: delta.extend(rollups.delta(new, [])))
    return Inserted(new, delta)


async def count(
    tx: Transaction,
    new: Inserted,
    corrections: Sequence[Correction],
    settled: list[CostRow],
    alerting: bool,
) -> None:
    """Call once in a transaction: it takes its locks in the one order that cannot deadlock."""
    changed = [each.after for each in corrections if each.after]
    removed = [each.before for each in corrections]
    with money.exact():
        if new.rows:
            await rollups.append(tx.conn, list(new.delta))
        await rollups.add(tx.conn, changed, removed)
        if new.rows or removed or settled:
            await pots.count(tx, [*new.rows, *changed], removed, settled, alerting)
