"""Cost rows as Postgres stores them.

They are written as CSV that a JSON encoder makes, which costs a worker less than a binary COPY. To save
space, lines take their short form where they can, and `units` is left out where the lines say the same.
"""

from collections.abc import Sequence
from typing import Any

import asyncpg
import msgspec
from msgspec.structs import astuple

from costmeter.ledger.arrays import array_literal, for_postgres
from costmeter.pricing.row import CostRow
from costmeter.pricing.short_lines import read_lines, shortened

COLUMNS = CostRow.__struct_fields__
CSV_OPTIONS: dict[str, Any] = {"format": "csv", "null": "null", "escape": "\\", "encoding": "utf8"}
TOKENS = ("input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
PRICE_LINES = f"costmeter.price_lines(lines, {', '.join(TOKENS)})"

_FLAT = COLUMNS.index("flags")
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_encode = _ENCODER.encode


def to_csv(rows: Sequence[CostRow]) -> bytes:
    lines = _ENCODER.encode_lines([astuple(row)[:_FLAT] + _nested(row) for row in rows])
    return for_postgres(lines[1:-2].replace(b"]\n[", b"\n")) + b"\n"


def read_row(record: asyncpg.Record) -> CostRow:
    """From a record that has every one of `COLUMNS`."""
    fields = dict(record)
    fields["lines"] = lines = read_lines(fields["lines"], fields)
    if fields["units"] is None:
        fields["units"] = {line.unit: line.quantity for line in lines}
    return msgspec.convert(fields, CostRow)


def _nested(row: CostRow) -> tuple[str | None, ...]:
    units, lines = (None, rates) if (rates := shortened(row)) is not None else _in_full(row)
    return (
        array_literal(row.flags) if row.flags else None,
        _encode(row.tags).decode() if row.tags else None,
        _encode(row.input_parts).decode() if row.input_parts is not None else None,
        units,
        _encode(lines).decode(),
        _encode(row.rare).decode() if row.rare else None,
    )


def _in_full(row: CostRow) -> tuple[str | None, object]:
    """The units, unless the lines imply them, and the lines without their unset fields."""
    lines = [line if line.multiplier is not None or line.card else astuple(line)[:4] for line in row.lines]
    priced = {line.unit: line.quantity for line in row.lines}
    implied = row.status == "priced" and priced == row.units and len(lines) == len(priced)
    return None if implied else _encode(row.units).decode(), lines
