"""`costmeter periods`."""

from typing import Annotated, Any

import typer

from costmeter import settings
from costmeter.cli.connect import ACTOR, run
from costmeter.cli.output import Format, FormatOption, command, show
from costmeter.kafka.settings import KafkaSettings
from costmeter.operations import paging, periods
from costmeter.reconcile.closing import ClosedPeriod, Closing, PeriodLine

app = command("Close and reopen accounting periods.")

Name = Annotated[str, typer.Argument(help="A month such as 2027-01, or your own name for --from and --to.")]


@app.command()
def close(
    name: Name,
    start: Annotated[str | None, typer.Option("--from", help="Its first day or instant.")] = None,
    end: Annotated[str | None, typer.Option("--to", help="The day or instant after it.")] = None,
    timezone: Annotated[str, typer.Option(help="Where its days begin.")] = "UTC",
    by: Annotated[
        list[str] | None, typer.Option(help="Also freeze totals by this dimension, such as tags.team.")
    ] = None,
    allow_incomplete: Annotated[
        bool, typer.Option("--allow-incomplete", help="Close it though events may be waiting in Kafka.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Freeze a period's totals. Its rows can then be neither re-priced nor voided."""
    asked = Closing(
        name=name, start=start, end=end, timezone=timezone, by=by or [], allow_incomplete=allow_incomplete
    )
    period = run(lambda ledger: periods.close(ledger, asked, ACTOR, settings.load(KafkaSettings)))
    show([_row(period)], format, document=period)


@app.command()
def reopen(
    name: Name,
    reason: Annotated[str, typer.Option(help="Why; the audit log keeps it.")],
    format: FormatOption = Format.TABLE,
) -> None:
    """Open a closed period again, so that it can be re-priced."""
    period = run(lambda ledger: periods.reopen(ledger, name, reason, ACTOR))
    if format is Format.TABLE:
        print(f"Reopened {period.name}. Its totals are no longer frozen.")
    else:
        show([_row(period)], format, document=period)


@app.command("list")
def list_periods(
    limit: int = paging.DEFAULT_LIMIT, cursor: str | None = None, format: FormatOption = Format.TABLE
) -> None:
    """List closed periods, with what has been added to each since."""
    page = run(lambda ledger: periods.list_periods(ledger, limit, cursor))
    rows = [_row(period) for period in page.periods]
    show(rows, format, document=page, empty="No period is closed.", next_cursor=page.next_cursor)


@app.command("show")
def show_period(
    name: Name,
    by: Annotated[str, typer.Option(help="A dimension that it was frozen by.")] = "model",
    format: FormatOption = Format.TABLE,
) -> None:
    """Show a closed period's frozen totals and adjustments."""
    found = run(lambda ledger: periods.statement(ledger, name, by))
    rows = [{by: line.value, **_amounts(line)} for line in found.lines]
    total = [{by: "total", **_amounts(found)}] if format is Format.TABLE else []
    show(rows + total, format, document=found)


def _row(period: ClosedPeriod) -> dict[str, Any]:
    closed = {"closed_at": period.closed_at.replace(microsecond=0), "closed_by": period.closed_by}
    return {"name": period.name, "from": period.start, "to": period.end, **_amounts(period), **closed}


def _amounts(part: ClosedPeriod | PeriodLine) -> dict[str, Any]:
    return {
        "frozen_usd": part.frozen.cost_usd,
        "events": part.frozen.events,
        "events_without_cost": part.frozen.events_without_cost,
        "adjustment_usd": part.adjustment.cost_usd,
        "late_events": part.adjustment.events,
    }
