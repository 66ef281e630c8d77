"""All budgets, indexed by their conditions, so that a call costs the same however many there are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache

from costmeter.budgets.dimensions import DEFAULTS, covering
from costmeter.budgets.rule import Rule
from costmeter.budgets.scope import Scope, key_prefix

_REMEMBERED = 8192


class BudgetSet:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = list(rules)
        by_prefix = defaultdict(list)
        for rule in self.rules:
            by_prefix[key_prefix(rule.per, rule.conditions)].append(rule)
        self.scopes = {prefix: Scope(each) for prefix, each in by_prefix.items()}
        self._scope_of = {rule.budget_id: scope for scope in self.scopes.values() for rule in scope.rules}
        self.in_effect = {rule.name: rule for rule in self.rules if rule.kind == "budget" and rule.ready}
        self.pending = [rule for rule in self.rules if not rule.ready]
        self.latest = {(rule.kind, rule.name): rule for rule in [*self.rules, *self.pending]}
        self.misspelled = [rule for rule in self.latest.values() if rule.conditions != rule.conditions_now]
        self.unconditional = [scope for scope in self.scopes.values() if not scope.conditions]
        self.strict = [
            scope
            for scope in self.scopes.values()
            if any(rule.blocks and rule.budget.on_missing == "deny" for rule in scope.in_effect)
        ]
        # Each other scope is filed under one of its conditions: the one that fewest others share.
        self.anchored: dict[str, list[Scope]] = {}
        self._index: dict[tuple[str, str], list[Scope]] = {}
        shared = Counter(each for scope in self.scopes.values() for each in scope.conditions.items())
        for scope in self.scopes.values():
            if scope.conditions:
                name, values = min(scope.conditions.items(), key=shared.__getitem__)
                self.anchored.setdefault(name, []).append(scope)
                for value in values:
                    self._index.setdefault((name, value), []).append(scope)
        self.conditioned = sorted({name for name, _ in shared})
        self.accepting = lru_cache(_REMEMBERED)(self._accepting)

    def scope_of(self, rule: Rule) -> Scope:
        return self._scope_of[rule.budget_id]

    def _filed_under(self, name: str, value: str) -> Iterable[Scope]:
        """The scopes that are filed under this dimension and accept this value, each once."""
        index = self._index
        return dict.fromkeys(scope for each in covering(name, value) for scope in index.get((name, each), ()))

    def candidates(self, dimensions: Mapping[str, str]) -> Iterator[Scope]:
        yield from self.unconditional
        for name in self.anchored:
            if name in dimensions:
                yield from self._filed_under(name, dimensions[name])

    def _accepting(self, values: tuple[str | None, ...]) -> list[Scope]:
        """The scopes whose conditions are met by these values of the `conditioned` dimensions."""
        given = {
            name: value for name, value in zip(self.conditioned, values, strict=True) if value is not None
        }
        return [
            scope
            for scope in self.candidates(given)
            if scope.conditions and given.keys() >= scope.conditions.keys() and not scope.contradicts(given)
        ]

    @cached_property
    def own(self) -> "BudgetSet":
        """The users' budgets without the internal ones: all that checks and holds look at."""
        return BudgetSet(rule for rule in self.rules if rule.kind == "budget")

    def keys_for(self, dimensions: Mapping[str, str]) -> dict[str, Scope]:
        """The rows of pots, and their scopes in `own`, that a call with these dimensions will count in."""
        whole = {**DEFAULTS, **dimensions}
        given = whole.keys()
        return {
            scope.key(whole): scope
            for scope in self.own.candidates(whole)
            if given >= scope.needs and not (scope.conditions and scope.contradicts(whole))
        }
