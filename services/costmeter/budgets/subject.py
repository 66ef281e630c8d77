"""One subject's pot as operators see it, and what they can ask for it."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from costmeter import money
from costmeter.budgets.definition import FlatTags, Limit, read_moment
from costmeter.budgets.dimensions import Name, Value
from costmeter.budgets.holds import Amounts
from costmeter.budgets.standing import Position
from costmeter.budgets.verdict import Figure, Standing
from costmeter.budgets.windows import FOREVER, duration_ms, to_moment, to_ms


def _end(value: Any, info: ValidationInfo) -> datetime | None:
    return None if value is None else read_moment(value, info.field_name or "until")


End = Annotated[datetime | None, BeforeValidator(_end)]
Subject = Annotated[dict[Name, Value], Field(max_length=16), FlatTags]


class About(BaseModel):
    model_config = ConfigDict(extra="forbid")

    subject: Subject = Field({}, description="A value for each of the budget's `per`.")


class OwnLimit(About):
    limit: Limit | None = Field(description="In the budget's unit. Null goes back to the budget's limit.")
    until: End = None


class Anniversary(About):
    day: int = Field(
        ge=1, le=31, description="The month starts on this day, or on its last if it is shorter."
    )


class Grant(About):
    amount: Limit = Field(description="In the budget's unit.")
    expires_at: End = None
    credit_id: Value | None = Field(
        None, description="Such as a payment's id. A grant sent again counts once."
    )


class Revocation(About):
    credit_id: Value


class Blocking(BaseModel):
    model_config = ConfigDict(extra="forbid")

    subject: Subject = Field(min_length=1, description="Calls with all of these values are denied.")
    until: End = None
    duration: str | None = Field(None, description='In place of `until`, such as "24h".')
    reason: Value | None = Field(None, description="Shown in verdicts.")

    @model_validator(mode="after")
    def _one_end(self) -> Self:
        if self.duration is not None and duration_ms(self.duration) and self.until:
            raise ValueError("give until or duration, not both")
        return self

    def ends_at(self, now: datetime) -> datetime | None:
        return to_moment(to_ms(now) + duration_ms(self.duration)) if self.duration else self.until


class CreditView(BaseModel):
    credit_id: str
    granted: Figure
    left: Figure
    expires_at: datetime | None


class Bucket(BaseModel):
    start: datetime
    amount: Figure


class PotView(BaseModel, Standing):
    fullness: Figure | None = Field(description="Spent and held, as a share of the limit. Null if that is 0.")
    plan: str | None = Field(description="The value of `limit_by` in the subject's latest event.")
    own_limit: Figure | None
    own_limit_until: datetime | None
    anniversary: int | None
    reset_at: datetime | None
    cooldown_until: datetime | None
    credit_left: Figure
    credits: list[CreditView]
    buckets: list[Bucket] = Field(description="The window's spend over time.")


def view(subject: dict[str, str], position: Position, holds: Amounts, now: int) -> PotView:
    """Needs `money.exact()`."""
    account, terms = position.account, position.account.terms
    own = now < (terms.limit_until or FOREVER)
    counted = sorted(account.counted(now).items())
    return PotView(
        **vars(position.standing(subject, holds)),
        fullness=money.ratio(position.spent + getattr(holds, position.rule.unit), position.limit, 4),
        plan=account.pot.plan,
        own_limit=terms.limit if own else None,
        own_limit_until=_moment(terms.limit_until) if own else None,
        anniversary=terms.anniversary if terms.anniversary != 1 else None,
        reset_at=_moment(terms.reset_at),
        cooldown_until=_moment(position.cooling_until),
        credit_left=account.credit_left(now),
        credits=[
            CreditView(
                credit_id=each.credit_id,
                granted=each.granted,
                left=each.left,
                expires_at=_moment(each.expires_at),
            )
            for each in terms.credits
        ],
        buckets=[Bucket(start=to_moment(slot), amount=Decimal(amount)) for slot, amount in counted if amount],
    )


def _moment(ms: int | None) -> datetime | None:
    return None if ms is None else to_moment(ms)
