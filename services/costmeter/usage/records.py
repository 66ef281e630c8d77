"""A Kafka record as an event: plain JSON, or a CloudEvent in either mode."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any

from costmeter.errors import InvalidInput
from costmeter.usage import cloudevents
from costmeter.usage.event import Event, Rejected
from costmeter.usage.read import read_event
from costmeter.usage.repair import parse_json
from costmeter.usage.sent import MAX_EVENT_BYTES

Headers = Iterable[tuple[Any, bytes | None]]

MAX_KEPT_BYTES = 900_000
"""What is published of an oversized event, to become its dead letter. Kafka takes about 1 MB."""

MAX_BATCH_BYTES = 64 << 20
WHOLE_BATCH = "costmeter-whole-batch"
"""The header of a record that stands for a batch that was not unpacked. It holds the batch's first offset."""


def read_record(
    value: bytes | None, headers: Headers | None, arrived_at: datetime, zone: tzinfo | None = None
) -> Event | Rejected:
    """Never raises."""
    if not value:
        return Rejected("the record has no value: send the event as its value")
    try:
        if (
            headers
            and "specversion" in (attributes := ce_attributes(headers))
            and len(value) <= MAX_EVENT_BYTES
        ):
            return read_event(cloudevents.from_binary(attributes, parse_json(value)), arrived_at, zone)
        read = read_event(value, arrived_at, zone)
        if type(read) is Rejected and (first := batch_start(headers)) is not None:
            return Rejected(
                f"the compressed batch from offset {first} to here is damaged, or unpacks to over "
                f"{MAX_BATCH_BYTES >> 20} MiB: publish its events again in smaller batches"
            )
        if type(read) is Rejected and len(value) <= MAX_EVENT_BYTES and b'"specversion"' in value:
            envelope = parse_json(value)
            if isinstance(envelope, dict) and "specversion" in envelope:
                return read_event(cloudevents.from_structured(envelope), arrived_at, zone)
    except InvalidInput as error:
        return Rejected(str(error))
    return read


def batch_start(headers: Headers | None) -> int | None:
    """The first offset of the batch that a record stands for, if it stands for one."""
    text = dict(headers or ()).get(WHOLE_BATCH) or b""
    return int(text) if text.isdigit() and len(text) < 20 else None


def message(value: bytes, read: Event | Rejected) -> tuple[bytes | None, bytes]:
    """The key and value to publish. What was rejected is published too, to become a dead letter."""
    if isinstance(read, Rejected):
        return None, value[:MAX_KEPT_BYTES]
    return read.user_id.encode() if read.user_id else None, value


def ce_attributes(headers: Headers) -> dict[str, str]:
    return {
        name[3:]: text.decode(errors="surrogateescape")
        for name, text in headers
        if text is not None and isinstance(name, str) and name.startswith("ce_")
    }
