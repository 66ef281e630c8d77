"""What the rollups hold: three families of sums, each kept at a few grains and sets of dimensions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from costmeter.pricing.cost import STATED_CHARGE

Grain = Literal["quarter", "day", "month"]

BASIC_SUMS = ("events", "events_without_cost", "cost_usd", "requests", "input_tokens", "output_tokens")
DETAILED_SUMS = (
    "cached_input_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "input_cost_usd",
    "output_cost_usd",
    "reasoning_usd",
    "cache_saving_usd",
    "prefix_usd",
    "payload_usd",
    "growth_usd",
    "output_usd",
    "retry_usd",
    "offline_usd",
    "failed_usd",
    "truncated_usd",
    "cancelled_usd",
    "long_context_usd",
    "estimated_usd",
    "provisional_usd",
)
UNIT_SUMS = ("lines", "quantity", "cost_usd")
WHOLE_CALL_UNITS = (STATED_CHARGE, "reservation_estimate")
"""A line of one of these charges for the whole call, and says nothing of its quantities."""


@dataclass(frozen=True)
class Cube:
    table: str
    grain: Grain
    dimensions: tuple[str, ...]


@dataclass(frozen=True)
class Family:
    name: str
    sums: tuple[str, ...]  # the first is a count: at 0, so are the others
    passes: tuple[tuple[Cube, ...], ...]  # cubes that are summed together; of one grain, the smallest first
    patience_s: int  # how long deltas gather before a fold; the longer, the more often a key repeats

    @property
    def cubes(self) -> tuple[Cube, ...]:
        return tuple(cube for cubes in self.passes for cube in cubes)

    @property
    def dimensions(self) -> tuple[str, ...]:
        return dimensions_of(self.cubes)


def dimensions_of(cubes: Iterable[Cube]) -> tuple[str, ...]:
    """As a cost row names them."""
    names = (name for cube in cubes for name in cube.dimensions)
    return tuple(dict.fromkeys("tags" if name in _TAG else name for name in names))


_TAG = ("tag", "value")
_CALL = ("feature", "provider", "model")
_BILLED = (*_CALL, "provider_account", "service_tier")

TAGS = Cube("day_tags", "day", (*_TAG, *_CALL))
"""A row counts once for each of its tags, and once under the tag with no name."""
MAX_TAG_ROWS = 10_000
"""For one tag on one day. Past it the cube gives that tag up for that day, and notes the gap."""
MAX_TAG_NAMES = 50
"""On one day. Past it the cube gives up the whole day."""

# Every time zone's days begin on a quarter hour.
TOTALS = Family(
    "totals",
    BASIC_SUMS + DETAILED_SUMS,
    (
        (
            Cube("quarter_totals", "quarter", ()),
            Cube("quarter_features", "quarter", ("feature",)),
            Cube("quarter_models", "quarter", ("provider", "model")),
            Cube("quarter_feature_models", "quarter", _CALL),
            Cube("day_feature_models", "day", _CALL),
            Cube("day_details", "day", (*_BILLED, "meter", "outcome", "status")),
        ),
    ),
    patience_s=3,
)
UNITS = Family(
    "units",
    UNIT_SUMS,
    (
        (
            Cube("quarter_units", "quarter", (*_CALL, "unit")),
            Cube("day_units", "day", (*_BILLED, "status", "card", "unit")),
        ),
    ),
    patience_s=3,
)
# Users, tenants and tags are many, so they get few sums and coarse grains.
SUBJECTS = Family(
    "subjects",
    BASIC_SUMS,
    (
        (Cube("day_tenants", "day", ("tenant_id", *_CALL)), TAGS),
        (
            Cube("day_users", "day", ("user_id", "tenant_id")),
            Cube("month_users", "month", ("user_id", "tenant_id")),
            Cube("month_feature_users", "month", ("feature", "user_id", "tenant_id")),
        ),
    ),
    patience_s=120,
)
FAMILIES = (TOTALS, UNITS, SUBJECTS)
