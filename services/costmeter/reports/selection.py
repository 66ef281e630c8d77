"""One grouped sum over the ledger, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from costmeter.reports.cubes import BASIC_SUMS

Key = tuple[str | None, ...]
Filters = Mapping[str, Sequence[str | None]]
"""A row passes when, for each dimension, it has one of the values. A feature includes its sub-features."""


class Span(NamedTuple):
    """From `start`, up to but not including `end`. None leaves that side open."""

    start: datetime | None = None
    end: datetime | None = None

    def overlaps(self, other: "Span") -> bool:
        pairs = (self.start, other.end), (other.start, self.end)
        return all(start is None or end is None or start < end for start, end in pairs)


class Order(NamedTuple):
    name: str
    descending: bool


@dataclass(frozen=True)
class Selection:
    dimensions: tuple[str, ...] = ()
    sums: tuple[str, ...] = BASIC_SUMS
    span: Span = Span()  # noqa: RUF009 (immutable)
    filters: Filters = field(default_factory=dict)
    edges: Sequence[datetime] = ()  # where one bucket ends and the next begins
    previous: Span | None = None  # adds `previous_NAME` for each of COMPARED_SUMS
    previous_edges: Sequence[datetime] = ()
    feature_depth: int | None = None  # group features by this many of their dotted parts
    keys: Sequence[Key] | None = None  # only groups whose key starts with one of these
    order: Sequence[Order] = ()
    offset: int = 0
    limit: int | None = None

    @property
    def names(self) -> list[str]:
        """Of the sums in each group."""
        return [*self.sums, *(f"previous_{name}" for name in COMPARED_SUMS if self.previous)]

    @property
    def only_tag(self) -> str | None:
        """The name of the tag that it groups or filters by, unless it has none or several."""
        names = {name for name in (*self.dimensions, *self.filters) if name.startswith("tags.")}
        return names.pop().removeprefix("tags.") if len(names) == 1 else None

    def ungrouped(self) -> "Selection":
        return replace(self, dimensions=(), keys=None, order=())


COMPARED_SUMS = ("cost_usd", "events", "events_without_cost")


class Group(NamedTuple):
    key: Key
    bucket: int  # how many of the edges lie at or before it
    sums: dict[str, Any]
