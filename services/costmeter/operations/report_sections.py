"""The sections of a report that need a query of their own."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from costmeter.ledger import work
from costmeter.ledger.sums import Reader
from costmeter.money import ZERO, subtract, total
from costmeter.reports import figures, periods
from costmeter.reports.cubes import UNIT_SUMS
from costmeter.reports.plan import cell
from costmeter.reports.query import CostQuery
from costmeter.reports.selection import Key, Selection, Span

_Row = dict[str, Any]


@dataclass
class Sheet:
    """A report's figures while they are gathered."""

    selection: Selection
    rows: dict[tuple[Key, int], _Row]  # by key and bucket
    total: _Row
    rest: dict[int, _Row] = field(default_factory=dict)  # by bucket

    @property
    def parts(self) -> Selection:
        return replace(self.selection, previous=None, order=())

    @property
    def whole(self) -> Selection:
        return replace(self.parts.ungrouped(), edges=())


async def fill_sections(reader: Reader, sheet: Sheet, query: CostQuery, now: datetime) -> None:
    if "forecast" in query.include:
        await _forecast(reader, sheet, query, now)
    if "averages" in query.include:
        await _counted(reader, sheet, work.populations, figures.averages)
    if "work" in query.include:
        await _counted(reader, sheet, work.outcomes, lambda _, outcomes: figures.work(outcomes))
    if "units" in query.include:
        await _units(reader, sheet)


async def _counted(
    reader: Reader,
    sheet: Sheet,
    read: Callable[[Reader, Selection], Awaitable[work.Counted]],
    derive: Callable[[_Row, figures.Sums], _Row],
) -> None:
    """The rest has no figure, since distinct things do not add up."""
    groups, whole = await read(reader, sheet.parts)
    found = {(group.key, group.bucket): group.sums for group in groups}
    for place, row in sheet.rows.items():
        row |= derive(row, found.get(place, {}))
    sheet.total |= derive(sheet.total, whole)
    for row in sheet.rest.values():
        row |= dict.fromkeys(derive(row, {}))


async def _units(reader: Reader, sheet: Sheet) -> None:
    parts = await _by_unit(reader, sheet.parts)
    for place, row in sheet.rows.items():
        row["units"] = _listed(parts[place])
    whole = parts if sheet.parts == sheet.whole else await _by_unit(reader, sheet.whole)
    sheet.total["units"] = _listed(whole[(), 0])
    if sheet.rest:
        left = await _by_unit(reader, sheet.parts.ungrouped())
        for (_, bucket), units in parts.items():
            for unit, sums in units.items():
                left[(), bucket][unit] = figures.less(left[(), bucket][unit], [sums])
        for bucket, row in sheet.rest.items():
            row["units"] = _listed(left[(), bucket])


async def _by_unit(reader: Reader, selection: Selection) -> dict[tuple[Key, int], dict[Any, figures.Sums]]:
    found: dict[tuple[Key, int], dict[Any, figures.Sums]] = defaultdict(dict)
    by_unit = replace(selection, dimensions=(*selection.dimensions, "unit"), sums=UNIT_SUMS)
    for group in await reader.sums(by_unit):
        found[group.key[:-1], group.bucket][group.key[-1]] = group.sums
    return found


def _listed(units: dict[Any, figures.Sums]) -> list[_Row]:
    return [
        {"unit": unit, "quantity": sums["quantity"], "cost_usd": sums["cost_usd"]}
        for unit, sums in sorted(units.items())
        if sums["lines"]
    ]


async def _forecast(reader: Reader, sheet: Sheet, query: CostQuery, now: datetime) -> None:
    """For the month that is running, whatever period the report covers."""
    month = Span(*(periods.start_of(now, "month", query.zone, shift) for shift in (0, 1)))
    since = max(cell(now - figures.PACE_WINDOW, "quarter")[0], reader.extent.start or now)
    history, left = now - since, periods.start_of(now, "month", query.zone, 1) - now

    async def spent(selection: Selection) -> dict[Key, list[Decimal]]:
        found: dict[Key, list[Decimal]] = defaultdict(lambda: [ZERO, ZERO])
        for at, span in enumerate((month, Span(since, cell(now, "quarter")[1]))):
            for group in await reader.sums(replace(selection, span=span, sums=("events", "cost_usd"))):
                found[group.key][at] = group.sums["cost_usd"]
        return found

    month_usd, recent_usd = (await spent(sheet.whole))[()]
    sheet.total |= figures.forecast(month_usd, recent_usd, history, left)
    if query.bucket:
        return
    parts = await spent(sheet.parts)
    for (key, _), row in sheet.rows.items():
        row |= figures.forecast(parts[key][0], parts[key][1], history, left)
    for row in sheet.rest.values():
        month_shown, recent_shown = (total(part[at] for part in parts.values()) for at in (0, 1))
        row |= figures.forecast(
            subtract(month_usd, month_shown), subtract(recent_usd, recent_shown), history, left
        )
