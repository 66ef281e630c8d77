"""A cost row without the person who caused it."""

from collections.abc import Collection

from msgspec.structs import replace

from costmeter.pricing.repeats import ERASED
from costmeter.pricing.row import CostRow
from costmeter.usage.mentions import DISTINCTIVE

IDENTIFIERS = ("user_id", "session_id", "request_id", "provider_request_id", "response_id", "reservation_id")


def _names(text: str, user_id: str) -> bool:
    """A short id, such as 17, is part of too much other text to be looked for inside it."""
    return user_id in text if len(user_id) >= DISTINCTIVE else user_id == text


def erased(row: CostRow, user_id: str, personal_tags: Collection[str]) -> CostRow:
    tags = {
        name: value
        for name, value in (row.tags or {}).items()
        if name not in personal_tags and not _names(value, user_id)
    }
    work = row.unit_of_work
    return replace(
        row,
        **dict.fromkeys(IDENTIFIERS),
        unit_of_work=None if work and _names(work, user_id) else work,
        tags=tags or None,
        flags=(*(row.flags or ()), ERASED),
    )


def as_erased_as(stored: CostRow, row: CostRow) -> CostRow:
    """`row`, which replaces `stored`, without whatever an erasure took from that."""
    if ERASED not in (stored.flags or ()):
        return row
    return replace(
        row,
        **dict.fromkeys(IDENTIFIERS),
        unit_of_work=stored.unit_of_work,
        tags=stored.tags,
        flags=(*(row.flags or ()), ERASED),
    )
