"""Cost rows as changes to pots: which rows of pots they touch, and what each becomes.

It needs no database: keep the states in a dict to replay history. Use it inside `money.exact()`.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import filterfalse
from operator import attrgetter
from typing import TypeVar

from costmeter.budgets.budget_set import BudgetSet
from costmeter.budgets.dimensions import column
from costmeter.budgets.lane import Lane, Subjects, Timing
from costmeter.budgets.measures import MEASURES
from costmeter.budgets.pot import Pots
from costmeter.budgets.review import Effects, Review
from costmeter.budgets.rule import Rule
from costmeter.budgets.scope import PREFIX_LENGTH, Scope, join
from costmeter.budgets.windows import EPOCH, MILLISECOND, Window, to_ms
from costmeter.pricing.row import CostRow
from costmeter.usage.event import Quantity

_Value = TypeVar("_Value")


class Movement:
    def __init__(
        self,
        budgets: BudgetSet,
        added: Sequence[CostRow],
        removed: Sequence[CostRow],
        now: datetime,
        alerting: bool = True,
    ) -> None:
        self._budgets = budgets
        self._rows = [*removed, *sorted(added, key=attrgetter("timestamp"))]
        self._removed = len(removed)
        self._now = to_ms(now)
        self._alerting = alerting
        self._times = [(row.timestamp - EPOCH) // MILLISECOND for row in self._rows]
        self._first, self._last = min(self._times, default=0), max(self._times, default=0)
        self._columns: dict[str, list[str | None]] = {}
        self._amounts: dict[str, list[Quantity]] = {}
        self._timings: dict[Window, Timing] = {}
        self._indexes: dict[str, list[int]] = {}
        self.effects: dict[str, Effects] = {}  # by key, from the last time that it was advanced
        for scope, indexes in self._matches():
            subjects = self._by_subject(scope, indexes)
            self._indexes.update(zip(map(scope.prefix.__add__, subjects), subjects.values(), strict=True))
        self.keys = sorted(self._indexes)

    def advance(self, keys: Sequence[str], rows: Sequence[Pots]) -> None:
        """Add the cost rows to the pots under some of `keys`, which stay in order. It changes `rows`."""
        for key in self.effects.keys() & keys if self.effects else ():
            del self.effects[key]
        start = 0
        while start < len(keys):
            scope = self._budgets.scopes[keys[start][:PREFIX_LENGTH]]
            end = bisect_left(keys, scope.key_after, start)
            self._advance_scope(scope, keys[start:end], rows[start:end])
            start = end

    def _advance_scope(self, scope: Scope, keys: Sequence[str], rows: Sequence[Pots]) -> None:
        subjects = Subjects(rows, map(self._indexes.__getitem__, keys), self._removed)
        # Every pot moves as far as it can before any is reviewed, since a review may read its neighbours.
        for rule, left in [(rule, self._lane(rule).add_quietly(subjects)) for rule in scope.rules]:
            for place, steps in left.items():
                key, pots = keys[place], rows[place]
                effects = self.effects.get(key) or Effects()
                review = Review(
                    rule, scope.subject(key), pots, self._now, effects if self._alerting else None
                )
                pots[rule.budget_id] = review.take(steps)
                if effects.alerts or effects.blocks:
                    self.effects[key] = effects
        for pots in filterfalse(scope.budget_ids.issuperset, rows):
            for budget_id in pots.keys() - scope.budget_ids:
                del pots[budget_id]

    def _matches(self) -> Iterator[tuple[Scope, Sequence[int]]]:
        """Each scope with the rows that meet its conditions, in order."""
        everything = range(len(self._rows))
        for scope in self._budgets.unconditional:
            yield scope, everything
        found: dict[Scope, list[int]] = defaultdict(list)
        alike = list(zip(*map(self._column, self._budgets.conditioned), strict=True))
        for values, indexes in _by_value(alike, range(len(alike))).items():
            for scope in self._budgets.accepting(values):
                found[scope] += indexes
        for scope, indexes in found.items():
            yield scope, sorted(indexes)

    def _by_subject(self, scope: Scope, indexes: Sequence[int]) -> dict[str, list[int]]:
        if not scope.per:
            return {"": list(indexes)} if indexes else {}
        if len(scope.per) == 1:
            return _by_value(self._column(scope.per[0]), indexes)
        subjects = defaultdict(list)
        columns = [self._column(name) for name in scope.per]
        for index in indexes:
            values = [value for each in columns if (value := each[index]) is not None]
            if len(values) == len(columns):
                subjects[join(values)].append(index)
        return subjects

    def _lane(self, rule: Rule) -> Lane:
        if (amounts := self._amounts.get(rule.measure)) is None:
            amounts = self._amounts[rule.measure] = MEASURES[rule.measure](self._rows)
            amounts[: self._removed] = [-amount for amount in amounts[: self._removed]]
        if self._first < rule.starts_at:
            amounts = [
                each if at >= rule.starts_at else 0 for each, at in zip(amounts, self._times, strict=True)
            ]
        plans = self._column(rule.budget.limit_by) if rule.budget.limit_by else None
        return Lane(rule, amounts, plans, self._timing(rule.window))

    def _timing(self, window: Window) -> Timing:
        if (timing := self._timings.get(window)) is None:
            first, last = window.slots((self._first, self._last))
            slots = [first] * len(self._times) if first == last else window.slots(self._times)
            stale = window.keep_from(min(self._now, self._last))
            overdue = f"{max(stale - window.span_ms // 4, 0):013}"
            timing = self._timings[window] = Timing(self._times, slots, stale, overdue)
        return timing

    def _column(self, name: str) -> list[str | None]:
        if (values := self._columns.get(name)) is None:
            values = self._columns[name] = column(self._rows, name)
        return values


def _by_value(values: Sequence[_Value | None], indexes: Sequence[int]) -> dict[_Value, list[int]]:
    groups = defaultdict(list)
    for index in indexes:
        if (value := values[index]) is not None:
            groups[value].append(index)
    return groups
