"""Cards, discounts and exchange rates in the words of a price file, as JSON or as TOML."""

import json
import re
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec

from costmeter import moments, money
from costmeter.pricing.card import Card
from costmeter.pricing.price_list import Entry

Document = dict[str, Any]

_SECTIONS = ("long_context", "time_of_day")
_FIRST = ("provider", "model", "currency")


def document(entry: Entry) -> Document:
    """The entry's keys in a price file, with typed values."""
    fields: Document = msgspec.to_builtins(entry, builtin_types=(Decimal, datetime, date, time))
    if isinstance(entry, Card):
        for key in ("id", "from_catalogue", "unconfirmed"):
            fields.pop(key, None)
        for name, tier in entry.service_tiers.items():
            if not (tier.per_million or tier.per_unit):
                fields["service_tiers"][name] = tier.multiplier
    ordered = {key: fields[key] for key in _FIRST if key in fields} | fields
    return {key: value for key, value in ordered.items() if value not in ((), [])}


def as_json(value: Any) -> Any:
    """A document with its amounts and times as text."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, Decimal):
        return money.text(value)
    if isinstance(value, datetime):
        return moments.text(value)
    return value.isoformat() if isinstance(value, date | time) else value


def as_toml(kind: str, fields: Document) -> str:
    return "\n".join(_lines(f"[[{kind}]]", kind, fields))


def _lines(header: str, path: str, fields: Document) -> Iterator[str]:
    yield header
    for key, value in fields.items():
        if key not in _SECTIONS and key != "service_tiers":
            yield f"{_key(key)} = {_value(value)}"
    if tiers := fields.get("service_tiers"):
        yield f"[{path}.service_tiers]"
        yield from (f"{_key(name)} = {_value(tier)}" for name, tier in tiers.items())
    for key in _SECTIONS:
        for section in fields.get(key, ()):
            yield from _lines(f"[[{path}.{key}]]", path, section)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        escaped = (
            json.dumps(char, ensure_ascii=False)[1:-1] if char.isprintable() else f"\\U{ord(char):08x}"
            for char in value
        )
        return f'"{"".join(escaped)}"'
    return str(as_json(value))
