"""Unpacks a producer's compressed batch within a limit. A megabyte in Kafka can stand for gigabytes."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cramjam
from aiokafka.record.util import decode_varint, encode_varint

from costmeter.usage.records import MAX_BATCH_BYTES, MAX_KEPT_BYTES

MAX_RECORD_BYTES = 1 << 20

_GROWTH = 16
_XERIAL = b"\x82SNAPPY\0"  # how Java frames snappy: this, two version numbers, then blocks
_XERIAL_HEADER_BYTES = 16
_BLOCK_LENGTH = struct.Struct(">I")


class CannotUnpack(Exception):
    """The batch is past the limit or damaged. cramjam has one error for both."""


def _unpack(into: Callable[[Any, bytearray], int], packed: bytes | memoryview) -> bytearray:
    size_bytes = min(len(packed) + 256, MAX_BATCH_BYTES - 1)
    while size_bytes < MAX_BATCH_BYTES:
        size_bytes = min(size_bytes * _GROWTH, MAX_BATCH_BYTES)
        records = bytearray(size_bytes)
        try:
            del records[into(packed, records) :]
        except cramjam.DecompressionError:
            continue
        return records if len(records) <= MAX_RECORD_BYTES else _without_giants(records)
    raise CannotUnpack


def _snappy_into(packed: bytes | memoryview, out: bytearray) -> int:
    written = 0
    with memoryview(out) as room:
        for block in _snappy_blocks(memoryview(packed)):
            written += cramjam.snappy.decompress_raw_into(block, room[written:])
    return written


def _snappy_blocks(packed: memoryview) -> Iterator[memoryview]:
    if packed[: len(_XERIAL)] != _XERIAL:
        yield packed
        return
    end = _XERIAL_HEADER_BYTES
    while (start := end + _BLOCK_LENGTH.size) < len(packed):
        end = start + _BLOCK_LENGTH.unpack_from(packed, end)[0]
        yield packed[start:end]


def _without_giants(records: bytearray) -> bytearray:
    """No event is that large, and parsing a record of millions of headers takes thirty times its size."""
    kept, kept_to, start = bytearray(), 0, 0
    with memoryview(records) as view:
        while start < len(records):
            length, body = decode_varint(records, start)
            if length < 0:
                raise CannotUnpack
            if length > MAX_RECORD_BYTES:
                kept += view[kept_to:start]
                kept += _cut(records, body)
                kept_to = body + length
            start = body + length
        if kept_to:
            kept += view[kept_to:]
    return kept or records


def _cut(records: bytearray, start: int) -> bytearray:
    """The record at `start` with the beginning of its key and its value, and no headers."""
    at = start + 1  # its attributes
    for _ in ("time", "offset"):
        at = decode_varint(records, at)[1]
    body = records[start:at]
    for limit in (MAX_RECORD_BYTES - MAX_KEPT_BYTES, MAX_KEPT_BYTES):
        length, at = decode_varint(records, at)  # -1 for null
        encode_varint(min(length, limit), body.append)
        body += records[at : at + min(length, limit)]
        at += max(length, 0)
    encode_varint(0, body.append)
    record = bytearray()
    encode_varint(len(body), record.append)
    return record + body


DECODERS = {
    "gzip_decode": partial(_unpack, cramjam.gzip.decompress_into),
    "lz4_decode": partial(_unpack, cramjam.lz4.decompress_into),
    "snappy_decode": partial(_unpack, _snappy_into),
    "zstd_decode": partial(_unpack, cramjam.zstd.decompress_into),
}
"""By the names under which aiokafka's parsers call their own."""
