"""What a batch of cost rows adds to each family of rollups, as named columns.

This runs for every event. Fields are spelt out, since the interpreter reads them twice as fast that way.
"""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from costmeter.money import ZERO, exact
from costmeter.pricing.cost import Line
from costmeter.pricing.row import CostRow
from costmeter.reports.cubes import WHOLE_CALL_UNITS

Columns = dict[str, Sequence[Any]]

QUARTER_S = 900

_UNIT_KEY = ("feature", "provider", "provider_account", "model", "service_tier", "status", "card")
_TOTAL_KEY = (*_UNIT_KEY, "meter", "outcome", "is_estimated", "long_context")
_TOTAL_SUMS = (
    "cost_usd",
    "request_count",
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "input_cost_usd",
    "output_cost_usd",
    "reasoning_cost_usd",
    "prefix_usd",
    "payload_usd",
    "growth_usd",
    "cache_saving_usd",
)
_SIGNED = frozenset({"events", "lines", "quantity", *_TOTAL_SUMS})

_Groups = dict[tuple[Any, ...], list[CostRow]]  # by quarter and `_TOTAL_KEY`


def deltas(added: Sequence[CostRow], removed: Sequence[CostRow]) -> list[Columns]:
    """The columns of the totals, the units and the subjects. Removed rows count below zero."""
    with exact():
        gained = _summarise(added)
        if not removed:
            return gained
        return [_less(more, fewer) for more, fewer in zip(gained, _summarise(removed), strict=True)]


def _less(gained: Columns, lost: Columns) -> Columns:
    return {
        name: [*gained[name], *(value and -value if name in _SIGNED else value for value in values)]
        for name, values in lost.items()
    }


def _summarise(rows: Sequence[CostRow]) -> list[Columns]:
    quarters = _quarters(rows)
    groups: _Groups = defaultdict(list)
    for quarter, row in zip(quarters, rows, strict=True):
        groups[
            quarter,
            row.feature,
            row.provider,
            row.provider_account,
            row.model,
            row.service_tier,
            row.status,
            row.card,
            row.meter,
            row.outcome,
            row.is_estimated,
            row.long_context,
        ].append(row)
    return [_totals(groups), _units(groups), _subjects(rows, quarters)]


def _quarters(rows: Sequence[CostRow]) -> list[int]:
    times = [row.timestamp for row in rows]
    if times and (first := int(min(times).timestamp()) // QUARTER_S) == max(times).timestamp() // QUARTER_S:
        return [first] * len(times)
    return [int(time.timestamp()) // QUARTER_S for time in times]


def _subjects(rows: Sequence[CostRow], quarters: list[int]) -> Columns:
    return {
        "quarter": quarters,
        "feature": [row.feature for row in rows],
        "provider": [row.provider for row in rows],
        "model": [row.model for row in rows],
        "tenant_id": [row.tenant_id for row in rows],
        "user_id": [row.user_id for row in rows],
        "tags": [row.tags for row in rows],
        "events": [1] * len(rows),
        "cost_usd": [row.cost_usd for row in rows],
        "request_count": [row.request_count for row in rows],
        "input_tokens": [row.input_tokens for row in rows],
        "output_tokens": [row.output_tokens for row in rows],
    }


def _totals(groups: _Groups) -> Columns:
    entries = [(*key, len(rows), *_sums(rows)) for key, rows in groups.items()]
    columns = _columns(("quarter", *_TOTAL_KEY, "events", *_TOTAL_SUMS), entries)
    del columns["card"]
    return columns


def _sums(rows: list[CostRow]) -> tuple[Decimal | int | None, ...]:
    """Those of `_TOTAL_SUMS`."""
    requests = inputs = cached = written = outputs = reasoning = 0
    cost = input_cost = output_cost = reasoning_cost = prefix = payload = growth = saving = ZERO
    for row in rows:
        requests += row.request_count
        inputs += row.input_tokens
        cached += row.cached_input_tokens
        written += row.cache_write_tokens
        outputs += row.output_tokens
        reasoning += row.reasoning_tokens
        if row.cost_usd is not None:
            cost += row.cost_usd
        if row.input_cost_usd is not None:
            input_cost += row.input_cost_usd
        if row.output_cost_usd is not None:
            output_cost += row.output_cost_usd
        if row.reasoning_cost_usd is not None:
            reasoning_cost += row.reasoning_cost_usd
        if row.prefix_usd is not None:
            prefix += row.prefix_usd
        if row.payload_usd is not None:
            payload += row.payload_usd
        if row.growth_usd is not None:
            growth += row.growth_usd
        if row.cache_saving_usd is not None:
            saving += row.cache_saving_usd
    counts = requests, inputs, cached, written, outputs, reasoning
    parts = input_cost, output_cost, reasoning_cost, prefix, payload, growth, saving
    # The status is in the key, so either every row has a cost or none has.
    return None if rows[0].cost_usd is None else cost, *counts, *parts


def _units(groups: _Groups) -> Columns:
    merged: _Groups = defaultdict(list)
    for key, rows in groups.items():
        merged[key[: 1 + len(_UNIT_KEY)]] += rows
    entries = [
        (*key, card or own_card, unit, *sums)
        for (*key, own_card), rows in merged.items()
        for card, units in _lines(rows).items()
        for unit, sums in units.items()
    ]
    return _columns(("quarter", *_UNIT_KEY, "unit", "lines", "quantity", "cost_usd"), entries)


def _lines(rows: list[CostRow]) -> dict[str | None, dict[str, list[Any]]]:
    """By card and unit: lines, quantity and cost. Quantities that no price line holds count at no cost."""
    found: dict[str | None, dict[str, list[Any]]] = defaultdict(dict)
    for row in rows:
        lines = row.lines
        if not lines or lines[0].unit in WHOLE_CALL_UNITS:
            lines = [*lines, *(Line(unit, quantity, ZERO, None) for unit, quantity in row.units.items())]
        for line in lines:
            units = found[line.card]
            if (sums := units.get(line.unit)) is None:
                units[line.unit] = [1, line.quantity, line.cost_usd]
            else:
                sums[0] += 1
                sums[1] += line.quantity
                sums[2] += line.cost_usd
    return found


def _columns(names: tuple[str, ...], entries: list[tuple[Any, ...]]) -> Columns:
    return dict(zip(names, zip(*entries, strict=True), strict=True)) if entries else dict.fromkeys(names, ())
