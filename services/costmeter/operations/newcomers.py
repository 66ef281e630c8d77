"""Only a ledger that is older than a detector's baseline can tell that a subject is new."""

from collections.abc import Collection
from datetime import timedelta

from costmeter.budgets.detector_rules import Newcomer
from costmeter.budgets.review import Effects
from costmeter.budgets.windows import duration_ms
from costmeter.ledger import detectors
from costmeter.operations.ledger import Transaction


async def spare_the_unknown(tx: Transaction, effects: Collection[Effects]) -> None:
    """Take out the alerts and blocks of newcomer detectors that have too little history to go by."""
    fired = {alert.budget for each in effects for alert in each.alerts if alert.kind == "abuse"}
    fired |= {block.blocked_by.removeprefix("detector:") for each in effects for block in each.blocks}
    for rule in tx.config.budgets.rules if fired else ():
        if type(rule) is not Newcomer or not rule.ready or rule.name not in fired:
            continue
        if not await _reaches_back(tx, rule.detector.baseline):
            for each in effects:
                each.alerts = [one for one in each.alerts if (one.kind, one.budget) != ("abuse", rule.name)]
                each.blocks = [one for one in each.blocks if one.blocked_by != f"detector:{rule.name}"]


async def _reaches_back(tx: Transaction, baseline: str) -> bool:
    start = tx.now - timedelta(milliseconds=duration_ms(baseline))
    return bool(tx.config.dropped_months) or await detectors.has_history(tx.conn, start)
