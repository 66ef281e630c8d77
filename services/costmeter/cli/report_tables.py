"""Reports in a terminal: rounded for the eye, with notes on what they leave out."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from costmeter import money
from costmeter.cli.output import Format, show
from costmeter.cli.query_flags import note
from costmeter.reports.results import Result

Row = Mapping[str, Any]


def print_table(rows: Sequence[Row], zone: ZoneInfo) -> None:
    """The last row names the columns. Figures are rounded, and stand to the right."""
    columns = {}
    rows = [{**row, "cost_usd": "unknown"} if _all_without_cost(row) else row for row in rows]
    for name in rows[-1]:
        cells = [shown(name, row.get(name), zone) for row in rows]
        if name.endswith("_usd") or any(type(row.get(name)) in (int, Decimal) for row in rows):
            cells = ["-" if cell is None else cell for cell in cells]
            width = max(map(len, (name, *cells)))
            name, cells = name.rjust(width), [cell.rjust(width) for cell in cells]
        columns[name] = cells
    show(
        [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)],
        Format.TABLE,
    )


def _all_without_cost(row: Row) -> bool:
    return bool(row.get("events")) and row.get("events_without_cost") == row["events"]


def shown(name: str, value: Any, zone: ZoneInfo) -> Any:
    if isinstance(value, datetime):
        return local(value, zone)
    if type(value) is int:
        return f"{value:,}"
    if not isinstance(value, Decimal):
        return value
    if name.endswith(("_ratio", "_share")):
        return f"{value:.1%}"
    return money.display(value) if name.endswith("_usd") else f"{Decimal(money.text(value)):,f}"


def local(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def period(start: datetime | None, end: datetime | None, zone: ZoneInfo) -> str:
    ends = [f"{word} {local(moment, zone)}" for word, moment in (("from", start), ("until", end)) if moment]
    return " ".join(ends) or "all time"


def note_gaps(result: Result, without_cost: int, next_cursor: str | None = None) -> None:
    if without_cost:
        see = "`costmeter report ledger --status unpriced --status unmeasured` says why"
        note(f"Events with no cost, which add nothing to the amounts: {without_cost:,}. {see}.")
    if result.dropped_months:
        months = ", ".join(f"{month:%Y-%m}" for month in result.dropped_months)
        note(f"Not exact for {months}: this needs cost rows that retention has dropped.")
    for closed in result.closed_periods:
        if closed.frozen_usd is None or closed.adjustment_usd is None:
            see = f"`costmeter periods show {closed.name}` has its frozen totals"
            note(f"{closed.name} is closed. These figures include any later adjustments; {see}.")
        else:
            frozen, since = money.display(closed.frozen_usd), money.display(closed.adjustment_usd)
            note(f"{closed.name} was closed at {frozen}. These figures include {since} of adjustments since.")
    if next_cursor:
        note(f"There are more rows: add --cursor {next_cursor}")
