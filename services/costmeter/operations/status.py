"""How the system is doing: what is wrong, and the cure."""

from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from costmeter.errors import CostmeterError
from costmeter.kafka.settings import KafkaSettings
from costmeter.kafka.topics import check_topics
from costmeter.ledger import health
from costmeter.ledger.health import Vitals
from costmeter.operations.lag import lag
from costmeter.operations.ledger import Ledger
from costmeter.operations.prices_warnings import price_warnings
from costmeter.operations.report import costs
from costmeter.reports.query import CostQuery

_LATE = timedelta(seconds=30)


class Status(BaseModel):
    ok: bool = Field(description="True when there are no `problems`.")
    rows: int
    unpriced: int
    provisional: int
    unmeasured: int
    duplicates: int
    dead_letters: int
    corrections: int
    as_of: datetime | None = Field(description="Every event published before this is counted.")
    lag_s: float | None
    lag_records: int | None = Field(description="Null when Kafka cannot say.")
    pending_deliveries: int
    failing_deliveries: int
    problems: list[str] = Field(description="Spend is not being counted until these are fixed.")
    warnings: list[str]


async def status(ledger: Ledger, settings: KafkaSettings) -> Status:
    async with ledger.snapshot() as conn:
        vitals = await health.vitals(conn)
    report = await costs(ledger, CostQuery(group_by=("status",)))
    events = {str(dict(row)["status"]): row["events"] for row in report.rows}
    problems, warnings, waiting = [], [], None
    try:
        waiting = (await lag(ledger, settings)).records
        warnings += await check_topics(settings)
    except CostmeterError as error:
        problems.append(str(error))
    else:
        problems += _worker_problems(vitals, waiting)
    return Status(
        ok=not problems,
        rows=sum(events.values()),
        **{name: events.get(name, 0) for name in ("unpriced", "provisional", "unmeasured")},
        **vitals.model_dump(),
        lag_s=round((vitals.now - vitals.as_of).total_seconds(), 3) if vitals.as_of else None,
        lag_records=waiting,
        problems=problems,
        warnings=[*warnings, *_warnings(vitals, events), *await price_warnings(ledger)],
    )


def _worker_problems(vitals: Vitals, waiting: int) -> list[str]:
    if vitals.as_of is None:
        return [f"No worker has caught up yet, and {waiting:,} records wait: start `costmeter worker`."]
    if vitals.now - vitals.as_of <= _LATE:
        return []
    behind = f"The ledger is {(vitals.now - vitals.as_of).total_seconds():,.0f} s behind"
    if not waiting:
        return [f"{behind}, with nothing waiting: no worker is running. Start `costmeter worker`."]
    return [
        f"{behind}, with {waiting:,} records waiting. If that falls, workers are catching up. If not, start "
        "or add workers and read their logs; a producer's open transaction also holds its partition."
    ]


def _warnings(vitals: Vitals, events: dict[str, int]) -> list[str]:
    counted = [
        (events.get("unpriced"), "Rows with no price: {:,}. `costmeter prices missing` shows the cure."),
        (events.get("provisional"), "Provisional rows: {:,}. `costmeter prices missing` shows the cure."),
        (
            vitals.recent_dead_letters,
            "Records refused in the last day: {:,}. See `costmeter dead-letters list`.",
        ),
        (
            vitals.failing_deliveries,
            "Alerts not delivered: {:,}. See `costmeter alerts deliveries --failed`.",
        ),
    ]
    warnings = [text.format(count) for count, text in counted if count]
    if vitals.notifier_seen_at is None or vitals.now - vitals.notifier_seen_at > _LATE:
        warnings.append("No notifier is running, so alerts are not being sent: start `costmeter notifier`.")
    return warnings
