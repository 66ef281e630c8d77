"""A pot as it is stored: one subject's spend under one budget, slot by slot."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache

import msgspec
from msgspec import Struct

from costmeter.usage.event import Quantity

Buckets = dict[int, Quantity]
"""Amounts by slot."""


class Credit(Struct, omit_defaults=True):
    credit_id: str
    granted: Decimal
    left: Decimal
    granted_at: int
    expires_at: int | None = None


class Terms(Struct, omit_defaults=True):
    """What an operator has set for this one subject."""

    limit: Decimal | None = None
    limit_until: int | None = None
    anniversary: int = 1
    reset_at: int | None = None
    forgiven: Buckets = {}  # the part of each slot that the reset took off
    credits: list[Credit] = []
    drawn: dict[int, dict[str, Decimal]] = {}  # by slot, then by credit


class Fired(Struct, array_like=True):
    """A threshold that has raised its alert, under this limit, in the window with this start."""

    start: int
    threshold: Decimal
    limit: Decimal


class Cooldown(Struct, array_like=True):
    until: int
    limit: Decimal


class Notes(Struct, omit_defaults=True):
    """What few pots have. A pot with any always gets a full review."""

    fired: list[Fired] = []
    cooldown: Cooldown | None = None
    terms: Terms | None = None


class Pot(Struct, array_like=True, gc=False):
    """Most events only add to the newest slot, so the earlier ones stay text until they are needed."""

    ceiling: Quantity = 0  # no less than the spend in the newest slot's window; `ledger/pots.py` sorts by it
    slot: int = 0
    amount: Quantity = 0
    earlier: str = ""  # "slot:amount " for each, oldest first
    plan: str | None = None  # the last value seen of the budget's `limit_by`
    counted: bool = False  # it has been given the spend from before its budget existed
    notes: Notes | None = None

    def buckets(self) -> Buckets:
        found = dict(_read_slots(self.earlier)) if self.earlier else {}
        if self.amount:
            found[self.slot] = self.amount
        return found

    def fill(self, buckets: Buckets) -> None:
        kept = {slot: amount for slot, amount in buckets.items() if amount}
        self.slot = max(kept, default=0)
        self.amount = kept.pop(self.slot, 0)
        if kept != _read_slots(self.earlier):
            self.earlier = "".join([f"{slot}:{amount!s} " for slot, amount in sorted(kept.items())])


@lru_cache(256)  # a busy pot is read in every batch and verdict, and this text changes once a slot
def _read_slots(earlier: str) -> Mapping[int, Quantity]:
    entries = (entry.partition(":") for entry in earlier.split())
    return {int(slot): int(amount) if amount.isdigit() else Decimal(amount) for slot, _, amount in entries}


Pots = dict[int, Pot]
"""One row: a subject's pots, by budget id."""

_DECODER, _ENCODER = msgspec.json.Decoder(Pots), msgspec.json.Encoder()
decode_pots = _DECODER.decode


def decode_rows(states: Iterable[str]) -> list[Pots]:
    return _DECODER.decode_lines("\n".join(states))


def encode_rows(rows: Iterable[Pots]) -> str:
    """One on each line."""
    return _ENCODER.encode_lines(rows).decode().removesuffix("\n")
