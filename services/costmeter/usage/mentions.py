"""Whether a refused record is a person's. It may be too broken to say."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from costmeter.errors import InvalidInput
from costmeter.usage import cloudevents
from costmeter.usage.records import Headers, ce_attributes
from costmeter.usage.repair import parse_json, repair
from costmeter.usage.tenancy import key_tenant

Claim = Literal["theirs", "unclear", "not theirs"]

DISTINCTIVE = 6
"""A shorter id is part of too much other text to be looked for inside it."""


def spellings(text: str) -> list[bytes]:
    """How it can stand in a record's bytes."""
    escaped = (json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return sorted({each.encode() for each in (text, *escaped)})


def claim(
    key: bytes | None, headers: Headers, value: bytes | None, user_id: str, tenant_id: str | None
) -> Claim:
    """`unclear` is a record that holds the id, and may be someone else's only copy of some spend."""
    raw = b"\n".join([key or b"", value or b"", *(text or b"" for _, text in headers)])
    fields = _fields(value or b"", headers)
    user, tenant = fields.get("user_id"), key_tenant(key) or fields.get("tenant_id")
    if tenant_id and tenant not in (None, tenant_id):
        return "not theirs"
    if user is None:
        sender = (key, dict(headers).get("ce_subject"))
        named = user_id.encode() in sender or _labelled(raw, rb"(?:user.?id|user|subject)", user_id)
    else:
        named = user == user_id
    in_tenant = not tenant_id or tenant == tenant_id or _labelled(raw, rb"tenant.?id", tenant_id)
    if named and in_tenant:
        return "theirs"
    return "unclear" if named or _mentions(raw, user_id) else "not theirs"


def _fields(value: bytes, headers: Headers) -> Mapping[str, Any]:
    with suppress(InvalidInput):
        document = parse_json(value)
        if "specversion" in (attributes := ce_attributes(headers)):
            return repair(cloudevents.from_binary(attributes, document), [])
        if isinstance(document, dict):
            return repair(
                cloudevents.from_structured(document) if "specversion" in document else document, []
            )
    return {}


def _labelled(raw: bytes, label: bytes, text: str) -> bool:
    """As in `"user_id": "ada"`, `'userId': 17` or `user=ada`."""
    pattern = rb"""(?i:\b%b)["']?\s{0,9}[:=]\s{0,9}(?:(["'])%b\1|%b(?![^\s,;&}]))"""
    return bool(re.search(pattern % (label, _any_spelling(text), _any_spelling(text)), raw))


def _mentions(raw: bytes, text: str) -> bool:
    """A short id, such as 17, counts only as a whole string."""
    edges = (rb"(?<![^\W_])", rb"(?![^\W_])") if len(text) >= DISTINCTIVE else (b'"', b'"')
    return bool(re.search(_any_spelling(text).join(edges), raw))


def _any_spelling(text: str) -> bytes:
    return b"(?:%b)" % b"|".join(map(re.escape, spellings(text)))
