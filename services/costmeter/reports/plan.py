"""Which cubes and which rows a sum is read from.

A period is rounded to the nearest boundaries of the coarsest cube that can answer. What the rounding left
out is added, and what it took in is subtracted, from a finer cube or at last from the rows.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from costmeter.reports.cubes import FAMILIES, TAGS, TOTALS, UNITS, Cube, Family, Grain
from costmeter.reports.selection import Selection, Span

_COARSE_TO_FINE: tuple[Grain, ...] = ("month", "day", "quarter")


class Piece(NamedTuple):
    family: Family
    cube: Cube | None  # None is the cost rows
    span: Span
    sign: int


def plan(
    selection: Selection, span: Span, edges: Sequence[datetime], extent: Span, tag_gaps: Sequence[Span] = ()
) -> list[Piece]:
    """`extent` is where the ledger has rows. It steers the rounding, and never changes the result.

    `tag_gaps` are the days for which no cube holds the selection's tag.
    """
    needed = {*selection.dimensions, *selection.filters}
    if tag := selection.only_tag:
        needed = needed - {f"tags.{tag}"} | {"tag"}
    by_unit = "quantity" in selection.sums
    for family in (UNITS,) if by_unit else (each for each in FAMILIES if each is not UNITS):
        if set(selection.sums) <= set(family.sums) and (cubes := _usable(family, needed, edges)):
            pieces = _cover(family, cubes, span, 1, extent)
            return [part for piece in pieces for part in _around(piece, tag_gaps)]
    return [Piece(UNITS if by_unit else TOTALS, None, span, 1)]


def _usable(family: Family, needed: set[str], edges: Sequence[datetime]) -> list[Cube]:
    cubes = []
    for grain in _COARSE_TO_FINE:
        able = [cube for cube in family.cubes if cube.grain == grain and needed <= set(cube.dimensions)]
        if able and all(cell(edge, grain)[0] == edge for edge in edges):
            cubes.append(able[0])
    return cubes


def _cover(family: Family, cubes: list[Cube], span: Span, sign: int, extent: Span) -> Iterator[Piece]:
    if not cubes:
        yield Piece(family, None, span, sign)
        return
    cube, *finer = cubes
    start, end = (moment and _nearest(moment, cube.grain, extent) for moment in span)
    if start and end and start >= end:
        yield from _cover(family, finer, span, sign, extent)
        return
    yield Piece(family, cube, Span(start, end), sign)
    for first, second in ((span.start, start), (end, span.end)):
        if first and second and first != second:
            rest = Span(min(first, second), max(first, second))
            yield from _cover(family, finer, rest, sign if first < second else -sign, extent)


def _around(piece: Piece, tag_gaps: Sequence[Span]) -> Iterator[Piece]:
    """The rows stand in from the first gap to the last."""
    start, end = piece.span
    gaps = [gap for gap in tag_gaps if piece.cube is TAGS and gap.overlaps(piece.span)]
    if not gaps:
        yield piece
        return
    moments = [moment for gap in gaps for moment in gap if moment]
    first, last = max(min(moments), start or min(moments)), min(max(moments), end or max(moments))
    yield piece._replace(cube=None, span=Span(first, last))
    for rest in (Span(start, first), Span(last, end)):
        if rest.start != rest.end:
            yield piece._replace(span=rest)


def _nearest(moment: datetime, grain: Grain, extent: Span) -> datetime:
    """The boundary with the least of the ledger between it and `moment`."""
    before, after = cell(moment, grain)
    behind = moment - max(before, extent.start or before)
    ahead = min(after, extent.end or after) - moment
    return before if moment == before or behind <= ahead else after


def cell(moment: datetime, grain: Grain) -> tuple[datetime, datetime]:
    """The start and the end of the quarter hour, UTC day or UTC month that holds `moment`."""
    minute = moment.astimezone(UTC).replace(second=0, microsecond=0)
    if grain == "quarter":
        start = minute.replace(minute=minute.minute // 15 * 15)
        return start, start + timedelta(minutes=15)
    day = minute.replace(hour=0, minute=0)
    if grain == "day":
        return day, day + timedelta(days=1)
    return day.replace(day=1), (day.replace(day=1) + timedelta(days=32)).replace(day=1)
