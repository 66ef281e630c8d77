"""A block on a subject: every call that has its values is denied, whatever the budgets say."""

import json
from collections.abc import Mapping
from datetime import datetime
from hashlib import blake2b

from pydantic import BaseModel, Field

from costmeter.budgets.dimensions import PERSONAL, covering


class Block(BaseModel):
    subject: dict[str, str]
    until: datetime | None = Field(description="Null until someone lifts it.")
    reason: str | None
    blocked_by: str = Field(description="A key, a command-line user or a detector.")
    created_at: datetime

    def stops(self, dimensions: Mapping[str, str]) -> bool:
        return all(
            name in dimensions and value in covering(name, dimensions[name])
            for name, value in self.subject.items()
        )


def address(subject: Mapping[str, str]) -> tuple[str, str]:
    """Where a subject's block is filed: under its finest dimension, then a hash of the whole."""
    name = min(subject, key=lambda each: ((*PERSONAL, each).index(each), each), default=None)
    digest = blake2b(json.dumps(subject, sort_keys=True).encode(), digest_size=12).hexdigest()
    return f"{name}={subject[name]}" if name else "", digest


def anchors(dimensions: Mapping[str, str]) -> list[str]:
    """Every place where a block that stops this call could be filed."""
    return ["", *[f"{name}={each}" for name, value in dimensions.items() for each in covering(name, value)]]
