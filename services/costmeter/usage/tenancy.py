"""Tying a record to the tenant of the key that sent it."""

import json

# A record's key is otherwise a user's id, which never holds a NUL.
_MARK = b"\0tenant_id:"


def stamped(event: bytes, tenant_id: str) -> bytes:
    """As the last key, under the field's own name, it wins over any tenant that the event names."""
    event = event.rstrip()
    if not event.endswith(b"}"):
        return event
    fields = event[:-1].rstrip()
    comma = b"" if fields.endswith(b"{") else b","
    return b'%b%b"tenant_id":%b}' % (fields, comma, json.dumps(tenant_id).encode())


def tenant_key(tenant_id: str) -> bytes:
    """The key of a rejected record, whose value may be too broken to hold a stamp."""
    return _MARK + tenant_id.encode()


def key_tenant(key: bytes | None) -> str | None:
    return key.removeprefix(_MARK).decode(errors="replace") if key and key.startswith(_MARK) else None


def restamped(fixed: bytes, key: bytes | None) -> bytes:
    """A rejected record's corrected value, with the tenant that its key names, if any."""
    return stamped(fixed, tenant_id) if (tenant_id := key_tenant(key)) else fixed
