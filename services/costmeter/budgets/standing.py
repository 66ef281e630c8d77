"""Where one pot stands now. Use it inside `money.exact()`."""

from decimal import Decimal
from functools import lru_cache

from costmeter.budgets.account import Account, total
from costmeter.budgets.dimensions import Dimensions
from costmeter.budgets.holds import Amounts
from costmeter.budgets.pot import Pot
from costmeter.budgets.rule import Rule
from costmeter.budgets.verdict import Standing
from costmeter.budgets.windows import FOREVER, to_moment
from costmeter.money import ZERO

_moment = lru_cache(1024)(to_moment)  # many pots reset together


class Position:
    def __init__(self, rule: Rule, pot: Pot | None, plan: str | None, now: int) -> None:
        self.rule = rule
        self.account = account = Account(rule, pot)
        self._plan = plan
        self._now = now
        self._counted = account.counted(now)
        self.spent = total(self._counted)
        self.limit = account.limit(now, plan, self.spent)
        self.room = self.limit - self.spent  # for holds
        self.cooling_until = account.cooling_until(now, self.limit)
        first = self._easing(1)
        self.resets_at = _moment(first[0]) if first else None

    def has_room(self, held: Decimal, wanted: Decimal) -> bool:
        return _fits(wanted, self.room - held)

    def room_at(self, wanted: Decimal) -> int | None:
        """When time alone makes room for this much, if it ever does."""
        for at in self._easing():
            spent = self.account.spent(at)
            if _fits(wanted, self.account.limit(at, self._plan, spent) - spent):
                return at
        return None

    def standing(self, subject: Dimensions, holds: Amounts, hidden: bool = False) -> Standing:
        rule = self.rule
        if hidden:
            limit = spent = held = remaining = None
            resets_at = None if rule.window.rolling else self.resets_at
        else:
            limit, spent, held, resets_at = self.limit, self.spent, getattr(holds, rule.unit), self.resets_at
            remaining = self.room - held if held < self.room else ZERO
        action = rule.budget.action
        return Standing(rule.name, subject, rule.unit, action, limit, spent, held, remaining, resets_at)

    def _easing(self, most: int | None = None) -> list[int]:
        """The times at which spend leaves the window, in order."""
        window = self.rule.window
        if window.rolling:
            if not self.spent:
                return []
            slots = sorted([slot for slot, amount in self._counted.items() if amount > ZERO])
            return list(map(window.leaves_at, slots[:most]))
        end = self.account.bounds(self._now)[1]
        return [end] if end < FOREVER else []


def _fits(wanted: Decimal, left: Decimal) -> bool:
    return left > ZERO and wanted <= left
