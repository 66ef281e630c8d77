"""A budget made ready for counting."""

from collections.abc import Mapping
from decimal import Decimal
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

from costmeter import money
from costmeter.budgets.definition import Budget
from costmeter.budgets.dimensions import Conditions, conditions_in_rows, model_names, spell
from costmeter.budgets.pot import Fired
from costmeter.budgets.windows import FOREVER, duration_ms, to_ms, window
from costmeter.pricing.book import PriceBook
from costmeter.usage.event import Quantity

if TYPE_CHECKING:
    from costmeter.budgets.review import Crossing, Review

Kind = Literal["budget", "abuse"]

REARM_BELOW = Decimal("0.5")
"""A rolling window's threshold is armed again once spend is under this share of it."""


class Rule:
    """Kind `abuse` is internal: no check reads its pots, and its cooldown blocks the subject outright.

    A subclass can count another measure, and override `confirm`, `calm` and `message`.
    """

    def __init__(
        self,
        budget_id: int,
        budget: Budget,
        prices: PriceBook,
        *,
        kind: Kind = "budget",
        ready: bool = True,
        conditions: Conditions | None = None,
        measure: str | None = None,
    ) -> None:
        self.budget_id = budget_id
        self.budget = budget
        self.name = budget.name
        self.kind: Kind = kind
        self.ready = ready
        self.per = tuple(sorted(budget.per))
        self.conditions_now = conditions_in_rows(budget.where, prices)  # a new card can rename a model
        self.conditions = self.conditions_now if conditions is None else conditions
        self.unit = budget.unit
        self.measure = measure or budget.unit
        self.window = window(budget.window, budget.timezone)
        self.starts_at = to_ms(budget.starts_at) if budget.starts_at else 0
        self.cooldown_ms = duration_ms(budget.cooldown) if budget.cooldown else 0
        self.blocks = budget.action == "block"
        self.limit = budget.limit
        self.limits = _limits_in_rows(budget, prices)
        self.quiet_below = self._quiet_below(self.limit)
        self.quiet_by_plan = {plan: self._quiet_below(limit) for plan, limit in self.limits.items()}

    @property
    def window_id(self) -> tuple[str, str | None]:
        zoneless = self.window.rolling or self.budget.window == "lifetime"
        return self.budget.window, None if zoneless else self.budget.timezone

    @property
    def counts(self) -> tuple[object, ...]:
        """Two versions of a budget that agree on this can share their pots."""
        return self.per, self.conditions, self.measure, self.window_id, self.starts_at

    @property
    def keep_ms(self) -> int:
        """How long after its last event a pot can still matter."""
        return self.window.span_ms + self.cooldown_ms

    def stored(self) -> dict[str, Any]:
        """The definition, as the ledger keeps it."""
        return self.budget.model_dump(mode="json")

    def limit_for(self, plan: str | None) -> Decimal:
        return self.limits.get(plan, self.limit) if plan is not None else self.limit

    def confirm(self, review: "Review", crossing: "Crossing") -> Mapping[str, Any] | None:
        """More evidence for a pot that is past a threshold, or None to neither alert nor block for now."""
        return {}

    def calm(self, review: "Review", at: int, spent: Decimal, fired: Fired) -> bool:
        """Whether a rolling window's threshold that has fired is armed again."""
        return spent < fired.threshold * fired.limit * REARM_BELOW

    def message(self, crossing: "Crossing", evidence: Mapping[str, Any]) -> str | None:
        """The alert's words, in place of a budget's."""
        return None

    def _quiet_below(self, limit: Decimal) -> Quantity:
        """Below this much spend there is nothing to decide."""
        shares = [*self.budget.alert_at, *([money.ONE] if self.cooldown_ms else [])]
        lowest = money.multiply(min(shares), limit) if shares else Decimal(FOREVER)
        return lowest if self.measure == "usd" else ceil(lowest)


def _limits_in_rows(budget: Budget, prices: PriceBook) -> dict[str, Decimal]:
    if budget.limit_by == "model":
        providers = budget.where.get("provider")
        limits = budget.limits.items()
        return {name: limit for model, limit in limits for name in model_names(model, providers, prices)}
    return {spell(budget.limit_by or "", plan): limit for plan, limit in budget.limits.items()}
