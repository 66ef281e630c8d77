"""Price lines in the short form that most rows store: each unit's rate, and nothing else.

The quantities are then the row's token counts. `costmeter.price_lines` reads the same form in SQL.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from costmeter.money import EXACT, multiply
from costmeter.pricing.cost import Line
from costmeter.pricing.row import CostRow

_COUNTED = frozenset({"input", "cache_read", "cache_write", "output", "reasoning"})


def shortened(row: CostRow) -> dict[str, Decimal] | None:
    """None unless the rates say all that the row's lines and units do."""
    units, lines = row.units, row.lines
    if row.rare or row.status != "priced" or not _COUNTED.issuperset(units):
        return None
    rates = {
        line.unit: line.rate
        for line in lines
        if line.multiplier is None and line.rate is not None and line.quantity == units.get(line.unit)
    }
    whole_tokens = sum(units.values()) == row.input_tokens + row.output_tokens
    return rates if whole_tokens and len(rates) == len(lines) == len(units) else None


def read_lines(stored: object, counts: Mapping[str, Any]) -> list[Line]:
    """From decoded JSON in either form. `counts` has the row's token columns."""
    if not isinstance(stored, dict):
        return msgspec.convert(stored, list[Line])
    cached, written = counts["cached_input_tokens"], counts["cache_write_tokens"]
    tokens = {
        "input": counts["input_tokens"] - cached - written,
        "cache_read": cached,
        "cache_write": written,
        "output": counts["output_tokens"] - counts["reasoning_tokens"],
        "reasoning": counts["reasoning_tokens"],
    }
    return [
        Line(unit, tokens[unit], EXACT.scaleb(multiply(rate, tokens[unit]), -6), Decimal(rate))
        for unit, rate in stored.items()
    ]
