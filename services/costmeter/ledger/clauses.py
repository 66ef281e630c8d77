"""The parts that report statements share. Users' text only ever travels as a parameter."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from costmeter.ledger.database import Connection
from costmeter.pricing.row import TEXT_DIMENSIONS
from costmeter.reports.selection import Filters, Key, Selection, Span

_COLUMNS = {*TEXT_DIMENSIONS, "status", "unit", "card"}


async def prepare(conn: Connection) -> None:
    """For this transaction: plan for each call's own values, and group in memory."""
    await conn.execute(
        "SELECT set_config('plan_cache_mode', 'force_custom_plan', true),"
        " set_config('jit', 'off', true), set_config('work_mem', '64MB', true)"
    )


@asynccontextmanager
async def grouping(conn: Connection, *, by_sorting: bool) -> AsyncIterator[None]:
    """Sort where groups have few rows each, which Postgres cannot foresee.

    A hash table of exact sums then takes several times the memory, and up to twice as long.
    """
    if by_sorting:
        await conn.execute("SET LOCAL enable_hashagg = off")
    yield
    if by_sorting:
        await conn.execute("SET LOCAL enable_hashagg = on")


class Clauses:
    """Builds one statement's clauses, and gathers its parameters in `values`."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def bind(self, value: object, kind: str) -> str:
        self.values.append(value)
        return f"${len(self.values)}::{kind}"

    def dimension(self, name: str, feature_depth: int | None = None) -> str:
        if name.startswith("tags."):
            return f"(tags::jsonb ->> {self.bind(name.removeprefix('tags.'), 'text')})"
        if name == "feature" and feature_depth:
            return f"array_to_string((string_to_array(feature, '.'))[1:{feature_depth:d}], '.')"
        assert name in _COLUMNS, name
        return name

    def grouped(self, selection: Selection) -> list[str]:
        return [self.dimension(name, selection.feature_depth) for name in selection.dimensions]

    def bucket(self, edges: Sequence[datetime], column: str = "start") -> str:
        return f"width_bucket({column}, {self.bind(edges, 'timestamptz[]')})" if edges else "0"

    def during(self, span: Span, column: str = "start") -> str:
        bounds = zip((">=", "<"), span, strict=True)
        tests = [f"{column} {sign} {self.bind(moment, 'timestamptz')}" for sign, moment in bounds if moment]
        return " AND ".join(tests) or "true"

    def passing(self, filters: Filters) -> str:
        tests = [
            self.one_of(self.dimension(name), values, with_children=name == "feature")
            for name, values in filters.items()
        ]
        return " AND ".join(tests) or "true"

    def among(self, expressions: list[str], keys: Sequence[Key] | None) -> str:
        if not keys:
            return "true" if keys is None else "false"
        expressions = expressions[: len(keys[0])]
        tests = [self.one_of(each, list({key[at] for key in keys})) for at, each in enumerate(expressions)]
        if len(expressions) > 1:  # the tests above can use an index, but also pass other combinations
            wanted = self.bind([json.dumps(key) for key in keys], "text[]")
            tests.append(f"jsonb_build_array({', '.join(expressions)}) IN (SELECT unnest({wanted})::jsonb)")
        return " AND ".join(tests) or "true"

    def one_of(self, expression: str, values: Sequence[str | None], with_children: bool = False) -> str:
        named = [value for value in values if value is not None]
        tests = [f"{expression} IS NULL"] if None in values else []
        if len(named) == 1:  # only plain equality lets an index give its order
            tests.append(f"{expression} = {self.bind(named[0], 'text')}")
        elif named:
            tests.append(f"{expression} = ANY({self.bind(named, 'text[]')})")
        if with_children:
            tests += [f"starts_with({expression}, {self.bind(value + '.', 'text')})" for value in named]
        # An impossible test still names the expression, so that its parameter keeps a type.
        return f"({' OR '.join(tests) or f'{expression} IS NULL AND false'})"
