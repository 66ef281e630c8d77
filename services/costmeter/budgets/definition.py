"""A budget, as users write it in TOML or JSON."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from costmeter import moments
from costmeter.budgets.dimensions import Name, Value
from costmeter.budgets.windows import CALENDAR, duration_ms
from costmeter.money import ONE, Amount

MAX_BUDGETS = 10_000
_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,99}$"


def _spelt_as_a_name(name: object) -> object:
    if isinstance(name, str) and not re.fullmatch(_NAME_PATTERN, name):
        raise ValueError("write up to 100 letters, digits and ._:- and start with a letter or a digit")
    return name


def _not_negative(amount: Decimal) -> Decimal:
    if amount < 0:
        raise ValueError("must not be negative")
    return amount


def _whole(amount: Decimal) -> Decimal:
    if amount != int(amount):
        raise ValueError("must be a whole number")
    return amount


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _flatten_tags(where: object) -> object:
    """TOML reads `tags.plan = "pro"` as a table inside `tags`."""
    if not isinstance(where, dict) or not isinstance(tags := where.get("tags"), dict):
        return where
    others = {name: value for name, value in where.items() if name != "tags"}
    return others | {f"tags.{name}": value for name, value in tags.items()}


def read_moment(value: object, field: str, timezone: str = "UTC") -> datetime:
    if not isinstance(value, str | date):
        raise ValueError("must be a date or a time, such as 2027-01-31T09:00:00Z")
    return moments.parse(value if isinstance(value, str) else value.isoformat(), field, timezone).astimezone(
        UTC
    )


RuleName = Annotated[str, Field(pattern=_NAME_PATTERN), BeforeValidator(_spelt_as_a_name)]
Limit = Annotated[Amount, AfterValidator(_not_negative)]
Count = Annotated[Limit, AfterValidator(_whole)]
FlatTags = BeforeValidator(_flatten_tags)
_Values = Annotated[list[Value], Field(min_length=1, max_length=1000), BeforeValidator(_listed)]


class Budget(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: RuleName = Field(description="Letters, digits and `._:-`.")
    per: Annotated[list[Name], Field(max_length=6), BeforeValidator(_listed)] = Field(
        [], description="A pot for each value of these dimensions. Empty is one shared pot."
    )
    where: Annotated[dict[Name, _Values], Field(max_length=16), FlatTags] = Field(
        {}, description="Only calls with one of these values count. A feature includes its sub-features."
    )
    window: str = Field(description='hour, day, week, month, lifetime, or a rolling length such as "24h".')
    timezone: str = Field("UTC", description="Where calendar windows begin.")
    limit_usd: Limit | None = None
    limit_tokens: Count | None = Field(None, description="Input and output, cached tokens too.")
    limit_requests: Count | None = None
    limit_by: Name | None = Field(None, description="The dimension whose value picks one of `limits`.")
    limits: dict[Value, Limit] = Field({}, max_length=1000)
    alert_at: Annotated[list[Amount], Field(max_length=20), BeforeValidator(_listed)] = Field(
        [Decimal("0.8"), ONE], description="Shares of the limit."
    )
    action: Literal["block", "alert"] = Field("block", description="`alert` only watches.")
    starts_at: datetime | None = Field(None, description="Earlier spend is not counted.")
    cooldown: str | None = Field(None, description='How long a pot that fills stays blocked, such as "15m".')
    on_missing: Literal["allow", "deny"] = Field(
        "allow", description="When a check lacks a needed dimension."
    )
    on_stale: Literal["allow", "deny"] = Field("allow", description="When the ledger is over 30 s behind.")

    @property
    def unit(self) -> str:
        if self.limit_usd is not None:
            return "usd"
        return "tokens" if self.limit_tokens is not None else "requests"

    @property
    def limit(self) -> Decimal:
        limit: Decimal = getattr(self, f"limit_{self.unit}")
        return limit

    @field_validator("per")
    @classmethod
    def _no_repeats(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("window")
    @classmethod
    def _known_window(cls, text: str) -> str:
        text = text.strip().lower()
        if text not in (*CALENDAR, "lifetime"):
            try:
                duration_ms(text)
            except ValueError as error:
                raise ValueError(
                    f"use hour, day, week, month, lifetime or a rolling length: {error}"
                ) from None
        return text

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        return moments.zone(name).key

    @field_validator("alert_at")
    @classmethod
    def _shares(cls, shares: list[Decimal]) -> list[Decimal]:
        if not all(0 < share <= 10 for share in shares):
            raise ValueError("each must be a share of the limit, above 0 and at most 10: 80% is 0.8")
        return sorted(set(shares))

    @field_validator("starts_at", mode="before")
    @classmethod
    def _local_start(cls, value: Any, info: ValidationInfo) -> datetime | None:
        if value is None:
            return None
        start = read_moment(value, "starts_at", info.data.get("timezone", "UTC"))
        return start.replace(microsecond=start.microsecond // 1000 * 1000)

    @field_validator("cooldown")
    @classmethod
    def _known_length(cls, text: str | None) -> str | None:
        if text is not None:
            duration_ms(text := text.strip().lower())
        return text

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(each is not None for each in (self.limit_usd, self.limit_tokens, self.limit_requests)) != 1:
            raise ValueError("give exactly one of limit_usd, limit_tokens and limit_requests")
        if bool(self.limit_by) != bool(self.limits):
            raise ValueError("limit_by and limits go together: give both or neither")
        if self.cooldown and self.action != "block":
            raise ValueError('cooldown needs action = "block"')
        return self
