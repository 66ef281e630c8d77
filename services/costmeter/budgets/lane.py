"""One rule's share of a batch, and the quick way to move its pots. Use it inside `money.exact()`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from costmeter.budgets.pot import Pot, Pots
from costmeter.budgets.review import Step
from costmeter.budgets.rule import Rule
from costmeter.usage.event import Quantity

_SHORT = 200  # characters of earlier slots that are cheaper to carry than to look through

_FEW = 6  # cost rows for one pot that are quicker to take one by one than to add up first

_Move = tuple[int, int, Quantity]
"""A subject's place, the index of a cost row, and an amount for that row's slot."""


class Timing(NamedTuple):
    times: list[int]
    slots: list[int]
    stale: int  # the oldest slot still needed
    overdue: str  # the slot by which a clear-out is overdue


class Subjects:
    """Rows of pots in one scope, sorted by how their cost rows are best added."""

    def __init__(self, rows: Sequence[Pots], indexes: Iterable[list[int]], removed: int) -> None:
        """`indexes` are each subject's cost rows, in time order after those below `removed`."""
        self.rows = rows
        self.places: list[int] = []  # one for each of `taken`
        self.taken: list[int] = []
        self.crowded: dict[int, list[int]] = {}
        self.corrected: dict[int, list[int]] = {}
        for place, each in enumerate(indexes):
            if each[0] < removed:
                self.corrected[place] = each
            elif len(each) == 1:
                self.places.append(place)
                self.taken += each
            elif len(each) <= _FEW or any(pot.notes and pot.notes.terms for pot in rows[place].values()):
                self.places += [place] * len(each)
                self.taken += each
            else:
                self.crowded[place] = each


class Lane(NamedTuple):
    """The lists have an entry for each cost row."""

    rule: Rule
    amounts: list[Quantity]
    plans: list[str | None] | None
    timing: Timing

    def add_quietly(self, subjects: Subjects) -> dict[int, list[Step]]:
        """Move each pot that has no notes, up to its lowest threshold. Returns what is left for a review.

        Nearly every event takes only this path, so it is written for speed.
        """
        rule, amounts, plans, (_, slots, stale, overdue) = self
        rows, budget_id, quiet, plan = subjects.rows, rule.budget_id, rule.quiet_below, None
        left: dict[int, list[Step]] = defaultdict(list)
        for place, indexes in subjects.corrected.items():
            left[place] = [self._step(index, amounts[index]) for index in indexes]
        for place, index, amount in self._moves(subjects):
            if not amount:
                continue
            pot, slot = rows[place].get(budget_id), slots[index]
            if plans:
                plan = plans[index] or (pot.plan if pot else None)
                quiet = rule.quiet_by_plan.get(plan or "", rule.quiet_below)
            if place in left:
                pass
            elif pot is None:
                if amount < quiet:
                    rows[place][budget_id] = Pot(amount, slot, amount, "", plan)
                    continue
            elif pot.notes is None:
                head = pot.slot
                if head < stale and slot - head > rule.window.span_ms:
                    if amount < quiet:
                        rows[place][budget_id] = Pot(amount, slot, amount, "", plan, pot.counted)
                        continue
                elif (ceiling := pot.ceiling + amount) < quiet:
                    if slot == head:
                        pot.ceiling, pot.plan = ceiling, plan
                        pot.amount += amount
                        continue
                    if slot > head > 0 and (len(pot.earlier) <= _SHORT or pot.earlier >= overdue):
                        pot.earlier = f"{pot.earlier}{head}:{pot.amount!s} "
                        pot.ceiling, pot.slot, pot.amount, pot.plan = ceiling, slot, amount, plan
                        continue
            left[place].append(self._step(index, amount))
        return left

    def _step(self, index: int, amount: Quantity) -> Step:
        return Step(
            self.timing.times[index],
            self.timing.slots[index],
            amount,
            self.plans[index] if self.plans else None,
        )

    def _moves(self, subjects: Subjects) -> Iterable[_Move]:
        taken = subjects.taken
        singly = zip(subjects.places, taken, map(self.amounts.__getitem__, taken), strict=True)
        return chain(singly, self._summed(subjects.crowded)) if subjects.crowded else singly

    def _summed(self, crowded: dict[int, list[int]]) -> Iterator[_Move]:
        """Each slot's sum, at its last cost row. Rows that may each name another plan stay apart."""
        amount_of, slot_of = self.amounts.__getitem__, self.timing.slots.__getitem__
        for place, indexes in crowded.items():
            start = 0
            while start < len(indexes):
                end = start + 1 if self.plans else bisect_right(indexes, slot_of(indexes[start]), key=slot_of)
                yield place, indexes[end - 1], sum(map(amount_of, indexes[start:end]))
                start = end
