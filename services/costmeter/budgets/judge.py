"""Whether a call may be made. Use it inside `money.exact()`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import NamedTuple

from costmeter import moments
from costmeter.budgets.blocks import Block
from costmeter.budgets.budget_set import BudgetSet
from costmeter.budgets.call import Call
from costmeter.budgets.dimensions import DEFAULTS, Dimensions, describe
from costmeter.budgets.holds import NOTHING, Ceiling, Totals
from costmeter.budgets.measures import in_words
from costmeter.budgets.pot import Pots
from costmeter.budgets.rule import Rule
from costmeter.budgets.scope import Scope
from costmeter.budgets.standing import Position
from costmeter.budgets.verdict import Code, Skipped, Verdict
from costmeter.budgets.windows import SECOND, to_moment, to_ms

STALE_AFTER = timedelta(seconds=30)
MAX_SKIPPED = 20

_SOON_MS = 5 * SECOND
_GRAVEST_FIRST = ("blocked", "unpriced", "over_budget", "missing_dimension", "stale")


class Books(NamedTuple):
    """The ledger at one instant, as far as some calls depend on it."""

    now: datetime
    as_of: datetime | None
    pots: dict[str, Pots]
    held: Totals
    blocks: dict[str, list[Block]]  # by anchor


class Denial(NamedTuple):
    code: Code
    reason: str
    until: int | None = None


_Applied = tuple[str, Dimensions, Position, bool]
"""A pot that applies to a call: its key and subject, its position, and whether its amounts are hidden."""


class Judge:
    """Calls are judged in turn: what `reserve` grants to one is held against the next."""

    def __init__(self, budgets: BudgetSet, books: Books) -> None:
        self._budgets = budgets.own
        self._books = books
        self._now = to_ms(books.now)
        self._stale = books.as_of is None or books.now - books.as_of > STALE_AFTER
        self._positions: dict[tuple[str | None, Rule, str | None], Position] = {}
        self._rooms: dict[tuple[str, str], Decimal] = {}  # by key and unit, the least that a grant relied on

    def check(self, call: Call) -> Verdict:
        pots = self._pots(call)
        return self._verdict(call, pots, self._denials(call, pots))

    def reserve(self, call: Call) -> Verdict:
        pots = self._pots(call)
        if not (denials := self._denials(call, pots)):
            self._books.held.add(call.scopes, call.estimate)
            for key, _, position, _ in pots:
                if position.rule.blocks:
                    place = key, position.rule.unit
                    if position.room <= self._rooms.get(place, position.room):
                        self._rooms[place] = position.room
        return self._verdict(call, pots, denials)

    def reserved_already(self, call: Call) -> Verdict:
        return self._verdict(call, self._pots(call), [])

    def ceilings(self) -> list[Ceiling]:
        """All that `reserve` has granted fits, so long as no more than this is held."""
        held = self._books.held
        return [(key, unit, max(room, getattr(held[key], unit))) for (key, unit), room in self._rooms.items()]

    def _pots(self, call: Call) -> list[_Applied]:
        found, dimensions = [], call.dimensions
        for key, scope in call.scopes.items():
            hidden = call.bound_to is not None and not scope.belongs_to(call.bound_to)
            subject, stored = {}, self._books.pots.get(key)
            for name in scope.per:
                subject[name] = dimensions[name] if name in dimensions else DEFAULTS[name]
            for rule in scope.in_effect:
                if rule.starts_at <= self._now:
                    plan = dimensions.get(rule.budget.limit_by or "")
                    pot = stored.get(rule.budget_id) if stored else None
                    alike = key if pot else None, rule, plan  # all who have spent nothing stand alike
                    if (position := self._positions.get(alike)) is None:
                        position = self._positions[alike] = Position(rule, pot, plan, self._now)
                    found.append((key, subject, position, hidden))
        return found

    def _denials(self, call: Call, pots: list[_Applied]) -> list[Denial]:
        denials = []
        for anchor in call.anchors if self._books.blocks else ():
            for block in self._books.blocks.get(anchor, ()):
                if block.stops(call.dimensions):
                    denials.append(_blocked(block, call))
        for pot in pots:
            if self._binds(pot[2].rule, call):
                denials += self._pot_denials(call, *pot)
        for scope in self._budgets.strict:
            for rule in scope.in_effect if (missing := _missing(scope, call)) else ():
                if rule.budget.on_missing == "deny" and self._binds(rule, call):
                    reason = f"Budget {rule.name} needs {', '.join(missing)}."
                    denials.append(Denial("missing_dimension", reason))
        return denials

    def _binds(self, rule: Rule, call: Call) -> bool:
        return rule.blocks and rule.starts_at <= self._now and not (call.free and rule.unit == "usd")

    def _pot_denials(
        self, call: Call, key: str, subject: Dimensions, position: Position, hidden: bool
    ) -> Iterator[Denial]:
        rule = position.rule
        held: Decimal = getattr(self._books.held.get(key, NOTHING), rule.unit)
        wanted: Decimal = getattr(call.estimate, rule.unit)
        if call.unpriced and rule.unit == "usd":
            cure = "Or send estimate.cost_usd."
            yield Denial("unpriced", f"Budget {rule.name} needs a price: {call.unpriced}. {cure}")
        if not position.has_room(held, wanted):
            # Holds mostly end below their estimates, so room that they alone take may soon come back.
            only_holds = position.has_room(Decimal(0), wanted)
            until = self._now + _SOON_MS if only_holds else position.room_at(wanted)
            until = until and max(until, position.cooling_until or 0)
            yield Denial("over_budget", _no_room(subject, position, held, wanted, hidden), until)
        elif until := position.cooling_until:
            ends = moments.text(to_moment(until))
            reason = f"Budget {rule.name} filled for {describe(subject)}, and cools down until {ends}."
            yield Denial("blocked", reason, until)
        if self._stale and rule.budget.on_stale == "deny":
            reason = f"Budget {rule.name} needs a ledger that is under 30 s behind: check the workers."
            yield Denial("stale", reason, self._now + _SOON_MS)

    def _verdict(self, call: Call, pots: list[_Applied], denials: list[Denial]) -> Verdict:
        code: Code = "ok"
        reason, wait_s = "Within every budget.", None
        if denials:
            code, reason, _ = min(denials, key=lambda each: _GRAVEST_FIRST.index(each.code))
            ends = [each.until for each in denials if each.until]
            if len(ends) == len(denials):
                wait_s = max(1, -((self._now - max(ends)) // SECOND))
        all_apply = len(call.scopes) == len(self._budgets.scopes)
        standings = [
            position.standing(subject, self._books.held.get(key, NOTHING), hidden)
            for key, subject, position, hidden in pots
        ]
        skipped = [] if all_apply else list(islice(self._skipped(call), MAX_SKIPPED))
        return Verdict(not denials, code, reason, wait_s, self._books.as_of, self._stale, standings, skipped)

    def _skipped(self, call: Call) -> Iterator[Skipped]:
        unsure = (each for name, each in self._budgets.anchored.items() if name not in call.dimensions)
        applied = call.scopes.values()
        for scope in chain(self._budgets.candidates(call.dimensions), *unsure):
            if scope.in_effect and scope not in applied and (missing := _missing(scope, call)):
                yield from (Skipped(name=rule.name, missing=missing) for rule in scope.in_effect)


def _missing(scope: Scope, call: Call) -> list[str]:
    """What the check lacks, of a scope that nothing in it rules out."""
    if scope.contradicts(call.dimensions):
        return []
    return sorted(scope.needs - call.dimensions.keys())


def _blocked(block: Block, call: Call) -> Denial:
    reason = f"Calls for {describe(block.subject)} are blocked"
    if block.until:
        reason += f" until {moments.text(block.until)}"
    if block.reason and call.bound_to in (None, block.subject.get("tenant_id")):
        reason += f": {block.reason}"
    return Denial("blocked", f"{reason}.", to_ms(block.until) if block.until else None)


def _no_room(subject: Dimensions, position: Position, held: Decimal, wanted: Decimal, hidden: bool) -> str:
    reason, unit = f"Budget {position.rule.name} has no room for {describe(subject)}", position.rule.unit
    if hidden:
        return f"{reason}."
    figures = [f"{in_words(position.spent, unit)} of {in_words(position.limit, unit)} is spent"]
    if held:
        figures.append(f"{in_words(held, unit)} is held")
    if wanted:
        figures.append(f"the call needs {in_words(wanted, unit)}")
    return f"{reason}: {', '.join(figures)}."
