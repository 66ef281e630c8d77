"""Alerts about the events themselves: unpriced models, id conflicts and floods of dead letters."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from costmeter.alerts import Alert, alert_id
from costmeter.ledger import dead_letters
from costmeter.ledger.dead_letters import Refusal
from costmeter.operations.ledger import Transaction
from costmeter.pricing.row import CostRow
from costmeter.usage.records import batch_start

FLOOD_COUNT = 100
FLOOD_PERIOD = timedelta(minutes=5)


def unpriced(rows: Sequence[CostRow], now: datetime) -> list[Alert]:
    """One for each model and kind of cause, and again each month that it goes on."""
    examples = {
        (row.provider, row.model, bool(row.rare and row.rare.problem)): row
        for row in reversed(rows)
        if row.status == "unpriced"
        or (row.rare and row.rare.measured and row.rare.hold_estimate_usd is not None)
    }
    return [
        Alert(
            alert_id=alert_id("unpriced", *cause, f"{now:%Y-%m}"),
            kind="unpriced",
            subject={"provider": row.provider, "model": row.model},
            message=f"Calls to {row.provider}/{row.model} have no price: {row.reason}",
            evidence={"event_id": row.event_id},
            created_at=now,
        )
        for cause, row in examples.items()
    ]


async def refused(tx: Transaction, refusals: Sequence[Refusal]) -> list[Alert]:
    """At most one an hour for conflicts, one for whole batches, and one for a flood."""
    raised = []
    if conflict := next((each for each in refusals if each.kind == "conflict"), None):
        raised.append(_alert("conflict", "Two different events share an id", conflict, tx.now))
    if whole := next((each for each in refusals if batch_start(each.record.headers) is not None), None):
        raised.append(_alert("batch", "A producer's compressed batch was too large to read", whole, tx.now))
    if await dead_letters.count_recent(tx.conn, FLOOD_PERIOD, FLOOD_COUNT) == FLOOD_COUNT:
        what = f"{FLOOD_COUNT} or more records were refused in {FLOOD_PERIOD.seconds // 60} minutes"
        raised.append(_alert("flood", what, refusals[-1], tx.now))
    return raised


def _alert(cause: str, what: str, example: Refusal, now: datetime) -> Alert:
    return Alert(
        alert_id=alert_id("dead_letters", cause, f"{now:%Y-%m-%dT%H}"),
        kind="dead_letters",
        subject={"cause": cause},
        message=f"{what}, so some spend is not counted. `costmeter dead-letters list` shows why.",
        evidence={"example_kind": example.kind, "example_origin": ascii(example.record.origin)[1:-1]},
        created_at=now,
    )
