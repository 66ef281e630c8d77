"""Arrays as text parameters, which are written many times faster than the driver's codec writes arrays."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

import msgspec

_encode = msgspec.json.Encoder(decimal_format="number").encode
_ESCAPE = re.compile(rb"\\(?:u....|[\\bfnrt])")


def array_literal(values: Sequence[str | int | Decimal | datetime | None]) -> str:
    """For a parameter such as `$1::text::numeric[]`."""
    return "{" + for_postgres(_encode(values)[1:-1]).decode() + "}"


def for_postgres(json: bytes) -> bytes:
    """Its arrays and CSV have JSON's escapes for a quote and a backslash, and take all else as it stands."""
    return _ESCAPE.sub(_unescaped, json)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] == b"\\\\" else msgspec.json.decode(b'"%b"' % escape[0], type=str).encode()
