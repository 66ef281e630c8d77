"""Grouped sums, from the rollups where they can answer and from the cost rows where they cannot."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from costmeter.ledger import rollup_sources as sources
from costmeter.ledger.clauses import Clauses, grouping, prepare
from costmeter.ledger.database import Connection
from costmeter.reports.cubes import TAGS, dimensions_of
from costmeter.reports.deltas import QUARTER_S
from costmeter.reports.plan import Piece, cell, plan
from costmeter.reports.selection import Group, Selection, Span

_COUNTS = ("events", "events_without_cost", "lines")
_CHANGE = "coalesce(sum(cost_usd), 0) - coalesce(sum(previous_cost_usd), 0)"
_ORDERS = {"period_start": "bucket", "change_usd": _CHANGE, "absolute_change_usd": f"abs({_CHANGE})"}

_EXTENT = f"""
    SELECT min(first), max(last) + interval '{QUARTER_S} s' FROM (
        SELECT min(start), max(start) FROM costmeter.quarter_totals
        UNION ALL
        SELECT to_timestamp(min(each) * {QUARTER_S}::float8), to_timestamp(max(each) * {QUARTER_S}::float8)
        FROM costmeter.totals_deltas, unnest(quarter) each
    ) ends (first, last)"""


class Reader:
    """Reads sums in one snapshot, and notes which dropped months' rows it would have needed."""

    def __init__(self, conn: Connection, extent: Span, dropped: list[datetime]) -> None:
        self.conn = conn
        self.extent = extent
        """From the ledger's first quarter hour to its last. Open at both ends while it is empty."""
        self.missed_months: set[datetime] = set()
        self._dropped = [Span(*cell(month, "month")) for month in dropped]
        self._answered: list[tuple[Selection, list[Group]]] = []

    @classmethod
    async def open(cls, conn: Connection) -> "Reader":
        await prepare(conn)
        [(first, last, dropped)] = await conn.fetch(
            f"SELECT *, ARRAY(SELECT month FROM costmeter.dropped_months) FROM ({_EXTENT}) extent"
        )
        return cls(conn, Span(first, last), dropped)

    def reads_rows(self, span: Span) -> None:
        self.missed_months |= {month.start for month in self._dropped if month.start and month.overlaps(span)}

    async def sums(self, selection: Selection) -> list[Group]:
        for asked, answer in self._answered:
            if asked == selection:
                return answer
        self._answered.append((selection, await self._read(selection)))
        return self._answered[-1][1]

    async def _read(self, selection: Selection) -> list[Group]:
        clauses, gaps = Clauses(), await self._tag_gaps(selection.only_tag)
        pieces = plan(selection, selection.span, selection.edges, self.extent, gaps)
        branches = list(self._branches(clauses, selection, pieces, previous=False))
        if selection.previous:
            earlier = plan(selection, selection.previous, selection.previous_edges, self.extent, gaps)
            branches += self._branches(clauses, selection, earlier, previous=True)
        async with grouping(self.conn, by_sorting=_has_few_rows_a_group(selection, pieces[0])):
            records = await self.conn.fetch(_statement(selection, branches), *clauses.values)
        return groups(records, len(selection.dimensions), selection.names)

    async def _tag_gaps(self, tag: str | None) -> list[Span]:
        """Tags can be personal, so their totals are dropped with their month."""
        if tag is None:
            return []
        days = await self.conn.fetch("SELECT start FROM costmeter.tag_gaps WHERE tag IN ('', $1)", tag)
        return [*(Span(*cell(day, "day")) for (day,) in days), *self._dropped]

    def _branches(
        self, clauses: Clauses, selection: Selection, pieces: list[Piece], previous: bool
    ) -> Iterator[str]:
        keys = clauses.grouped(selection)
        labels = [f'{key} COLLATE "C" AS key_{at}' for at, key in enumerate(keys)]
        labels.append(
            f"{clauses.bucket(selection.previous_edges if previous else selection.edges)} AS bucket"
        )
        wanted = f"{clauses.passing(selection.filters)} AND {clauses.among(keys, selection.keys)}"
        for piece in pieces:
            if piece.cube is None:
                self.reads_rows(piece.span)
            for source, summed in _sources(clauses, selection, piece):
                during = _during(clauses, piece) if summed else clauses.during(piece.span)
                columns = ", ".join([*labels, *_terms(selection, piece.sign, previous, summed)])
                yield f"SELECT {columns} FROM {source} source WHERE {during} AND {wanted}"


async def sums(conn: Connection, selection: Selection) -> list[Group]:
    """One selection, in one statement. Groups with no rows are left out."""
    return await (await Reader.open(conn)).sums(selection)


def groups(records: Sequence[Any], width: int, names: Sequence[str]) -> list[Group]:
    """Read records that hold `width` keys, a bucket and the named sums."""
    return [
        Group(record[:width], record[width], dict(zip(names, record[width + 1 :], strict=True)))
        for record in records
    ]


def _has_few_rows_a_group(selection: Selection, main: Piece) -> bool:
    by_user = "user_id" in selection.dimensions and selection.keys is None
    return by_user and main.cube is not None and main.cube.grain == "month"


def _during(clauses: Clauses, piece: Piece) -> str:
    """Of a cube's rows. Only equality lets its index give the order of what follows `start`."""
    start = piece.span.start
    if piece.cube and start and cell(start, piece.cube.grain) == piece.span:
        return f"start = {clauses.bind(start, 'timestamptz')}"
    return clauses.during(piece.span)


def _sources(clauses: Clauses, selection: Selection, piece: Piece) -> list[tuple[str, bool]]:
    """Each with whether it holds sums already."""
    if piece.cube is None:
        return [(sources.rows(piece.family), False)]
    folded = f"costmeter.{piece.cube.table}"
    if piece.cube is TAGS:
        folded = sources.folded_tag(clauses.bind(selection.only_tag, "text"))
    return [(folded, True), (sources.pending(piece.family, dimensions_of([piece.cube])), False)]


def _terms(selection: Selection, sign: int, previous: bool, summed: bool) -> Iterator[str]:
    """Every branch gives a column the same type, so that Postgres can scan them in parallel.

    Counts of rows are floats, which are exact up to 2^53 and add up far faster than `bigint`s do.
    """
    for label in selection.names:
        name = label.removeprefix("previous_")
        value = (name if summed else sources.term(name)) if (name != label) == previous else "NULL"
        yield f"{'-' if sign < 0 else ''}({value})::{'float8' if name in _COUNTS else 'numeric'} AS {label}"


def _statement(selection: Selection, branches: list[str]) -> str:
    names = selection.names
    keys = {name: f"key_{at}" for at, name in enumerate(selection.dimensions)}
    # A constant at the head of a sort would double its time.
    bucket = "bucket" if selection.edges or selection.previous_edges else "0"
    labels = [*keys.values(), *["bucket"] * (bucket != "0")]
    totals = [f"coalesce(sum({name}), 0){'::bigint' * _is_count(name)} AS {name}" for name in names]
    counted = " OR ".join(f"sum({name}) <> 0" for name in (names[0], "previous_events") if name in names)
    order = [
        f"{(keys | _ORDERS).get(name, name)} {'DESC' if descending else 'ASC'} NULLS LAST"
        for name, descending in selection.order
        if name != "period_start" or bucket != "0"
    ]
    return f"""
        SELECT {", ".join([*keys.values(), bucket, *totals])} FROM ({" UNION ALL ".join(branches)}) pieces
        GROUP BY {", ".join(labels) or "()"} HAVING {counted} ORDER BY {", ".join([*order, *labels]) or "1"}
        OFFSET {selection.offset:d} LIMIT {"ALL" if selection.limit is None else selection.limit}"""


def _is_count(name: str) -> bool:
    return name.removeprefix("previous_") in _COUNTS
