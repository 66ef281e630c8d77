"""Whether a refused record is a person's. It may be too broken to say."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from costmeter.errors import InvalidInput
from costmeter.usage import cloudevents
from costmeter.usage.records import WHOLE_BATCH, Headers, batch_start, ce_attributes
from costmeter.usage.repair import parse_json, repair
from costmeter.usage.tenancy import key_tenant

Claim = Literal["theirs", "unclear", "not theirs"]

DISTINCTIVE = 6
"""A shorter id is part of too much other text to be looked for inside it."""

_USER, _TENANT = rb"(?:user.?id|user|subject)", rb"tenant.?id"
_LABEL = rb"""(?i:\b%b)["']?\s{0,9}[:=]\s{0,9}"""


def clues(user_id: str) -> list[bytes]:
    """A record that holds none of these is not theirs."""
    return [*_spellings(user_id), WHOLE_BATCH.encode()]


def claim(
    key: bytes | None, headers: Headers, value: bytes | None, user_id: str, tenant_id: str | None
) -> Claim:
    """`unclear` is a record that may hold the id, and may be someone else's only copy of some spend."""
    if batch_start(headers) is not None:
        return "unclear"
    raw = b"\n".join([key or b"", value or b"", *(text or b"" for _, text in headers)])
    fields = _fields(value or b"", headers)
    user, tenant = fields.get("user_id"), key_tenant(key) or fields.get("tenant_id")
    if tenant_id and tenant not in (None, tenant_id):
        return "not theirs"
    if user is None:  # the record may be a list of several people's events
        sender = (key, dict(headers).get("ce_subject"))
        labels = _labels(raw, _USER, user_id)
        named, alone = user_id.encode() in sender or True in labels, False not in labels
    else:
        named, alone = user == user_id, True
    in_tenant = not tenant_id or tenant == tenant_id or _labels(raw, _TENANT, tenant_id) == {True}
    if named and alone and in_tenant:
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


def _labels(raw: bytes, label: bytes, text: str) -> set[bool]:
    """Whether each such label has this text, as in `"user_id": "ada"`, `'userId': 17` or `user=ada`."""
    value = re.compile(rb"""(["'])%b\1|%b(?![^\s,;&}])""" % (_any_spelling(text), _any_spelling(text)))
    return {bool(value.match(raw, each.end())) for each in re.finditer(_LABEL % label, raw)}


def _mentions(raw: bytes, text: str) -> bool:
    """A short id, such as 17, counts only as a whole string."""
    edges = (rb"(?<![^\W_])", rb"(?![^\W_])") if len(text) >= DISTINCTIVE else (b'"', b'"')
    return bool(re.search(_any_spelling(text).join(edges), raw))


def _any_spelling(text: str) -> bytes:
    return b"(?:%b)" % b"|".join(map(re.escape, _spellings(text)))


def _spellings(text: str) -> list[bytes]:
    """How it can stand in a record's bytes."""
    escaped = (json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return sorted({each.encode() for each in (text, *escaped)})
