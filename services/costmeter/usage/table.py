"""Events as CSV: a column for each field, and for each tag, unit and token count."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, TextIO

from msgspec import Struct

from costmeter.errors import InvalidInput
from costmeter.usage.cells import plain_number, unrounded
from costmeter.usage.formats.plain import Plain
from costmeter.usage.repair import REQUIRED, field_named, parse_json
from costmeter.usage.sent import MAX_EVENT_BYTES
from costmeter.usage.text import folded, shown
from costmeter.usage.units import TOKEN_UNITS

MAX_TITLE_LINES = 20

_SEPARATORS = ",;\t|"
_OBJECTS = ("usage", "units", "tags", "input_parts")
_COUNTS = {folded(name): name for name in Plain.__struct_fields__ if name.endswith("tokens")} | {
    "prompttokens": "input_tokens",
    "completiontokens": "output_tokens",
    "cachedtokens": "cached_input_tokens",
}
_EMPTY = frozenset({"", "NULL", "null", "\\N"})
_NO_NUMBER = frozenset({"n/a", "na", "nan", "none", "-"})
_PATH_STEP = re.compile(r"\s*\.\s*")

Path = tuple[str, ...]


class Row(Struct):
    line: int
    event: dict[str, Any]  # with a `problem`, the cells by their headings
    problem: str | None = None


def read_table(text: TextIO, given: Collection[str] = ()) -> Iterator[Row]:
    """`given` names the required fields that need no column."""
    lines = _lines(text)
    skipped, separator, heading_line = _find_headings(lines)
    reader = csv.reader(chain([heading_line], lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        headings = [each.strip() for each in next(reader)]
        paths = [_path(each) for each in headings]
        _check(paths, given)
        for sent in reader:
            cells = [each.strip() for each in sent]
            if any(cells) and cells != headings:
                yield _row(skipped + reader.line_num, headings, paths, cells, separator == ";")
    except csv.Error as error:
        raise InvalidInput(f"line {skipped + reader.line_num}: this is not CSV ({error})") from None


def _lines(text: TextIO) -> Iterator[str]:
    try:
        while line := text.readline(MAX_EVENT_BYTES):
            if len(line) == MAX_EVENT_BYTES:
                raise InvalidInput("a line is past the limit of 256 KiB")
            yield line
    except UnicodeDecodeError:
        raise InvalidInput("the text is not UTF-8: save it as CSV UTF-8") from None


def _find_headings(lines: Iterator[str]) -> tuple[int, str, str]:
    """How many lines come before them, their separator, and their line."""
    for skipped, line in zip(range(MAX_TITLE_LINES + 1), lines, strict=False):
        for separator in _SEPARATORS:
            if "event_id" in [field_named(each.strip().strip('"')) for each in line.split(separator)] and (
                separator in line
            ):
                return skipped, separator, line
    raise InvalidInput(
        "neither JSON, nor CSV with a column named event_id: add one, with an id for each call"
    )


def _path(heading: str) -> Path:
    first, *rest = _PATH_STEP.split(heading)
    if field_named(first) in _OBJECTS and rest:
        field = field_named(first) or first
        if field == "units":
            return field, "_".join(".".join(rest).split())
        return (field, *rest) if field == "usage" and rest[0] != "gen_ai" else (field, ".".join(rest))
    if count := _COUNTS.get(folded(heading)):
        return ("", count)
    return (field_named(heading) or heading,)


def _check(paths: list[Path], given: Collection[str]) -> None:
    fields = {path[0] for path in paths if any(path)}
    if missing := [name for name in REQUIRED if name not in fields and name not in given]:
        raise InvalidInput(
            f"no column is named {' or '.join(missing)}: add it, or give it with --set or --at"
        )
    if not fields & {"", "usage", "units", "reported_cost_usd"}:
        cure = "name one input_tokens, output_tokens, usage, units.NAME or reported_cost_usd"
        raise InvalidInput(f"no column says what was used: {cure}")
    seen: set[Path] = set()
    for path in paths:
        if path in seen and any(path):
            raise InvalidInput(f"two columns mean {shown('.'.join(filter(None, path)))}: remove one")
        seen.add(path)


def _row(line: int, headings: list[str], paths: list[Path], cells: list[str], decimal_comma: bool) -> Row:
    try:
        if any(cells[len(paths) :]):
            raise InvalidInput(
                "the row has more cells than the headings: quote cells that hold the separator"
            )
        return Row(line, _event(paths, cells, decimal_comma))
    except InvalidInput as error:
        return Row(line, {"headings": headings, "cells": cells}, str(error))


def _event(paths: list[Path], cells: list[str], decimal_comma: bool) -> dict[str, Any]:
    event: dict[str, Any] = {}
    for path, cell in zip(paths, cells, strict=False):
        if cell in _EMPTY or not any(path) or (value := _value(path, cell, decimal_comma)) is None:
            continue
        holder = event
        for step in path[:-1]:
            if not isinstance(holder := holder.setdefault(step, {}), dict):
                raise InvalidInput(f"{shown(step)} is both a value and a group of columns: remove one")
        earlier = holder.get(path[-1])
        holder[path[-1]] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    counts = event.pop("", None)
    # An export has the counts as columns and in `units`.
    if counts and not event.get("usage") and not TOKEN_UNITS & event.get("units", {}).keys():
        if "input_tokens" not in counts and ("", "input_tokens") in paths and any(counts.values()):
            raise InvalidInput("input_tokens has no number, though other counts do: write it, or 0")
        event |= {"usage": counts, "usage_format": "plain"}
    return event


def _value(path: Path, cell: str, decimal_comma: bool) -> Any:
    field, column = path[0], shown(".".join(filter(None, path)))
    if len(path) == 1 and field in _OBJECTS:
        if not cell.startswith("{") or not isinstance(value := parse_json(cell.encode()), dict):
            raise InvalidInput(f"{field} is not a JSON object: write one, or use columns named {field}.NAME")
        return value
    whole = field in ("", "request_count") or (field == "usage" and "token" in path[-1].lower())
    if whole or field in ("units", "input_parts", "reported_cost_usd", "latency_ms"):
        if cell.lower() in _NO_NUMBER:
            return None
        text = plain_number(cell, column, whole=whole or field == "latency_ms", decimal_comma=decimal_comma)
        return int(text) if text.isdigit() and len(text) < 20 else text
    return unrounded(cell, column) if field == "timestamp" or field.endswith("_id") else cell
