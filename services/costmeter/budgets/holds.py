"""Holds: money, tokens and requests set aside for a call until its event arrives."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct

from costmeter.budgets.dimensions import Dimensions
from costmeter.money import ZERO, add
from costmeter.pricing.row import CostRow

State = Literal["live", "settled", "released", "lapsed"]
HoldId = tuple[str, str]
"""A reservation's id and its tenant, so that tenants cannot reach one another's."""
Ceiling = tuple[str, str, Decimal]
"""The key of a row of pots, a unit, and the most of it that may be held there."""


class Amounts(NamedTuple):
    usd: Decimal = ZERO
    tokens: Decimal = ZERO
    requests: Decimal = ZERO

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts(add(self[0], other[0]), add(self[1], other[1]), add(self[2], other[2]))


NOTHING = Amounts()


class Totals(dict[str, Amounts]):
    """Amounts by the key of a row of pots."""

    def add(self, keys: Iterable[str], amounts: Amounts) -> None:
        for key in keys:
            self[key] = self[key].plus(amounts) if key in self else amounts


class Hold(Struct, gc=False):
    expires_at: datetime
    reservation_id: str
    tenant_id: str
    state: State
    estimate_usd: Decimal
    estimate_tokens: Decimal
    usd: Decimal
    tokens: Decimal
    requests: Decimal
    dimensions: Dimensions
    keys: list[str]

    @property
    def id(self) -> HoldId:
        return self.reservation_id, self.tenant_id

    @property
    def left(self) -> Amounts:
        return Amounts(self.usd, self.tokens, self.requests)

    def is_for(self, row: CostRow) -> bool:
        """One user's event must not free what is held for another."""
        return row.user_id is None or self.dimensions.get("user_id", row.user_id) == row.user_id

    def draw_down(self, row: CostRow, freed: Totals) -> None:
        """Take off what the event spent, and the rest too unless it is kept. Needs `money.exact()`."""
        taken = self.left
        if row.keep_reservation:
            used = (row.cost_usd or 0, row.input_tokens + row.output_tokens, row.request_count)
            taken = Amounts(*(min(left, Decimal(each)) for left, each in zip(taken, used, strict=True)))
        if self.state == "live":
            freed.add(self.keys, taken)
        self.usd -= taken.usd
        self.tokens -= taken.tokens
        self.requests -= taken.requests
        if not row.keep_reservation:
            self.state = "settled"

    def end(self, state: State, freed: Totals) -> None:
        """What was left stays on record: a very late event with no cost is still charged it."""
        if self.state == "live":
            freed.add(self.keys, self.left)
            self.state = state


def hold_id(row: CostRow, users: Mapping[str, Mapping[str, str | None]]) -> HoldId:
    """The hold that an event names. `users` has those of unsettled holds, by reservation id, then tenant.

    Where only one of the two names a tenant, they belong together if they name the same user.
    """
    name, tenant = row.reservation_id or "", row.tenant_id or ""
    known = users.get(name)
    if known and tenant not in known and row.user_id is not None:
        fitting = [each for each, user in known.items() if user == row.user_id and not (each and tenant)]
        if len(fitting) == 1:
            return name, fitting[0]
    return name, tenant


def tombstone(identity: HoldId, now: datetime) -> Hold:
    """For an event that comes before its hold, which must then not be made."""
    return Hold(now, *identity, "settled", ZERO, ZERO, ZERO, ZERO, ZERO, {}, [])
