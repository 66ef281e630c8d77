"""Makes an aiokafka consumer hand over records as parsed, and read header names that are not UTF-8.

The broker accepts such a name, and aiokafka then raises on every fetch of it. A batch that cannot be unpacked
becomes one record, which holds it as it was sent. This uses private names of aiokafka 0.14.
"""

import struct
import sys
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, Protocol

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy, _DefaultRecordPy
from aiokafka.record.memory_records import MemoryRecords

from costmeter.kafka.unpacking import DECODERS, CannotUnpack
from costmeter.usage.records import WHOLE_BATCH

_FRAME = struct.Struct(">qi")  # a batch's first offset, and the length of the rest
_AS_PARSED = object()


class KafkaRecord(Protocol):
    offset: int
    timestamp: int  # Unix milliseconds
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


def fingerprint(record: KafkaRecord) -> int:
    """Tells a record from another that later took its offset."""
    digest = blake2b(b"%d " % record.timestamp + (record.value or b""), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def consumer_options() -> dict[str, Any]:
    """With these options a consumer gives `KafkaRecord`s. Other consumers' records stay as they were."""
    _install()
    return {"value_deserializer": _AS_PARSED}


def first_record(data: bytes, offset: int) -> KafkaRecord | None:
    """The first record of a fetch response at or after `offset`."""
    _install()
    records = _Records(None, _Batches(data), (), offset, None, _AS_PARSED, True, fetcher.READ_UNCOMMITTED)
    return next(records, None)


def _install() -> None:
    fetcher.MemoryRecords = _Batches
    fetcher.PartitionRecords = _Records
    for parser in (DefaultRecordBatch, _DefaultRecordBatchPy):
        vars(sys.modules[parser.__module__]).update(DECODERS)


class _Batches:
    """One partition's part of a fetch response."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._use(MemoryRecords(data))

    def forgive_from(self, offset: int) -> None:
        self._use(_ForgivingBatches(self._data, offset))

    def as_one_record(self, offset: int) -> KafkaRecord:
        """The first batch that reaches `offset`, at that batch's last offset."""
        batch = _ForgivingBatches(self._data, offset).next_batch()
        headers = [(WHOLE_BATCH, b"%d" % batch.base_offset)]
        place = batch.next_offset - 1, batch.max_timestamp, batch.timestamp_type
        record: KafkaRecord = _DefaultRecordPy(*place, None, bytes(batch._buffer), headers)
        return record

    def size_in_bytes(self) -> int:
        return len(self._data)

    def _use(self, parser: Any) -> None:
        self.has_next, self.next_batch = parser.has_next, parser.next_batch


class _Records(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[KafkaRecord]:
        while True:
            try:
                yield from super()._unpack_records()
                return
            except UnicodeDecodeError:
                self._records.forgive_from(self.next_fetch_offset)
                continue
            except CannotUnpack:
                whole = self._records.as_one_record(self.next_fetch_offset)
            self.next_fetch_offset = whole.offset + 1
            yield self._consumer_record(self._tp, whole)

    def _consumer_record(self, partition: object, record: KafkaRecord) -> Any:
        if self._value_deserializer is _AS_PARSED:
            return record
        return super()._consumer_record(partition, record)


class _ForgivingBatches:
    """The whole batches of `data` that reach `offset`, for aiokafka's slower parser in Python."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._batches = (batch for batch in _split(data) if batch.next_offset > offset)
        self._next = next(self._batches, None)

    def has_next(self) -> bool:
        return self._next is not None

    def next_batch(self) -> Any:
        batch, self._next = self._next, next(self._batches, None)
        return batch


def _split(data: bytes) -> Iterator["_ForgivingBatch"]:
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + _FRAME.size + _FRAME.unpack_from(data, start)[1]
        if end > len(data):
            return
        yield _ForgivingBatch(data[start:end])
        start = end


class _ForgivingBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    def __iter__(self) -> "_ForgivingBatch":
        self._maybe_uncompress()
        self._buffer: bytearray = _ForgivingBytes(self._buffer)
        return self


class _ForgivingBytes(bytearray):
    """The parser decodes a slice of its buffer to get a header's name, and decodes nothing else."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _ForgivingBytes(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "backslashreplace") -> str:
        return super().decode(encoding, errors)
