"""An abuse detector, as users write it, and the ones that come with costmeter."""

from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from costmeter.budgets.definition import Budget, Count, Limit, RuleName
from costmeter.budgets.windows import duration_ms

DetectorType = Literal["limit", "spike", "newcomer", "cache"]

MAX_DETECTORS = 100
_HISTORY_WINDOWS = 12


class Detector(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: RuleName
    type: DetectorType = Field("limit", description="What else must be true once the limit is reached.")
    enabled: bool = True
    per: list[str] = Field(description="Each value of these dimensions is watched apart.")
    where: dict[str, Any] = Field({}, description="As in a budget.")
    window: str = Field(description='A rolling length, such as "15m".')
    limit_usd: Limit | None = None
    limit_tokens: Count | None = None
    limit_requests: Count | None = None
    baseline: str = Field("7d", description="How much history a spike, a newcomer or a cache is judged by.")
    factor: Limit = Field(Decimal(20), description="How many times the usual rate, or below the usual ratio.")
    block_for: str | None = Field(None, description='How long to block the subject, such as "15m".')

    def budget(self) -> Budget:
        """The pot that it watches."""
        shared = self.model_dump(exclude={"type", "enabled", "baseline", "factor", "block_for"})
        action = "block" if self.block_for else "alert"
        return Budget.model_validate(
            {**shared, "alert_at": [1], "action": action, "cooldown": self.block_for}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for field in ("window", "baseline", "block_for"):
            try:
                duration_ms(getattr(self, field) or "1s")
            except ValueError as error:
                raise ValueError(f"{field}: {error}") from None
        if not self.budget().limit:
            raise ValueError("the limit must be above 0")
        if not self.per:
            raise ValueError("per: name at least one dimension")
        if self.factor <= 1:
            raise ValueError("factor: must be above 1")
        if self.type != "limit" and duration_ms(self.baseline) < _HISTORY_WINDOWS * duration_ms(self.window):
            raise ValueError(f"baseline: must be at least {_HISTORY_WINDOWS} times the window")
        if self.type == "cache" and self.limit_tokens is None:
            raise ValueError("a cache detector takes limit_tokens: the uncached input at which it looks")
        return self


_USER, _SESSION = ["user_id"], ["session_id"]
_BUILT_IN: dict[str, dict[str, Any]] = {
    "user-spike": {"type": "spike", "per": _USER, "window": "15m", "limit_usd": 5},
    "new-user-burst": {"type": "newcomer", "per": _USER, "window": "15m", "limit_usd": 10},
    "runaway-session": {"per": _SESSION, "window": "10m", "limit_usd": 20},
    "agent-loop": {"per": _SESSION, "window": "5m", "limit_requests": 300},
    "retry-storm": {"per": _USER, "where": {"meter": "retry"}, "window": "1m", "limit_requests": 30},
    "error-storm": {"per": _USER, "where": {"outcome": "error"}, "window": "1m", "limit_requests": 30},
    "output-maximum": {
        "per": _USER,
        "where": {"outcome": "truncated"},
        "window": "10m",
        "limit_requests": 20,
    },
    "cache-collapse": {
        "type": "cache",
        "per": ["feature"],
        "window": "5m",
        "limit_tokens": 250_000,
        "baseline": "24h",
        "factor": 3,
    },
}
BUILT_IN = {name: Detector(name=name, **fields) for name, fields in _BUILT_IN.items()}


def changed(detector: Detector | None, changes: dict[str, Any]) -> Detector:
    """`detector` with some fields replaced. A limit in another unit replaces its limit."""
    fields = detector.model_dump() if detector else {}
    if any(name.startswith("limit_") for name in changes):
        fields = {name: value for name, value in fields.items() if not name.startswith("limit_")}
    return Detector.model_validate(fields | changes)
