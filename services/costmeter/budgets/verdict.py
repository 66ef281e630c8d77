"""The answer to a check or a reservation. Nothing in it needs validating, so it is made of dataclasses."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
from pydantic import Field, PlainSerializer

from costmeter import money

Code = Literal["ok", "over_budget", "blocked", "unpriced", "missing_dimension", "stale"]
Figure = Annotated[Decimal, PlainSerializer(money.text, return_type=str, when_used="json")]
"""An amount that costmeter worked out. Unlike one that it is given, it has no bounds."""


@dataclass
class Standing:
    """One pot. For a key bound to a tenant, the amounts of a pot that others share are null."""

    name: str
    subject: dict[str, str]
    unit: str
    action: Literal["block", "alert"]
    limit: Annotated[Figure | None, Field(description="With the subject's own limit and credit.")]
    spent: Figure | None
    held: Figure | None
    remaining: Figure | None
    resets_at: Annotated[
        datetime | None, Field(description="For a rolling window, when its oldest spend leaves it.")
    ]


@dataclass
class Skipped:
    name: str
    missing: list[str]


@dataclass
class Verdict:
    allowed: bool
    code: Code
    reason: Annotated[str, Field(description="For people.")]
    retry_after_s: Annotated[int | None, Field(description="Null if allowed, or if waiting will not help.")]
    as_of: Annotated[datetime | None, Field(description="Every event published before this is counted.")]
    stale: bool
    budgets: list[Standing]
    skipped: Annotated[
        list[Skipped], Field(description="Budgets that need a dimension which the check lacks.")
    ]


verdict_json = msgspec.json.Encoder(decimal_format=money.text).encode
