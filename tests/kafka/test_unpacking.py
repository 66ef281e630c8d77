"""A compressed batch is read within a limit, by every codec."""

import tracemalloc

import cramjam
import pytest
from aiokafka.record import default_records
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from costmeter.kafka import unpacking
from costmeter.kafka.batches import first_record
from costmeter.usage.records import MAX_KEPT_BYTES, WHOLE_BATCH

MIB = 2**20
CODECS = {"gzip": 1, "snappy": 2, "unframed snappy": 2, "lz4": 3, "zstd": 4}


@pytest.fixture(params=CODECS)
def pack(request, monkeypatch):
    """`pack(records)` is one batch of (key, value, headers), from offset 0."""
    if request.param == "unframed snappy":  # as librdkafka sends it
        monkeypatch.setattr(default_records, "snappy_encode", cramjam.snappy.compress_raw)

    def batch(records):
        builder = _DefaultRecordBatchBuilderPy(2, CODECS[request.param], 0, -1, -1, -1, 2**31)
        for offset, record in enumerate(records):
            builder.append(offset, 1000 + offset, *record)
        return bytes(builder.build())

    return batch


def test_a_batch_is_read_up_to_the_limit_and_kept_whole_past_it(pack, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_BATCH_BYTES", MIB)
    record = None, b"x" * (MIB // 8 - 11), []  # an eighth of the limit, with its framing
    assert first_record(pack([record] * 8), 7).value == record[1]

    sent = pack([record] * 64)
    tracemalloc.start()
    whole = first_record(sent, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (whole.offset, whole.value, whole.headers) == (63, sent, [(WHOLE_BATCH, b"0")])
    assert peak_bytes < 3 * MIB


def test_a_giant_record_is_cut_and_its_neighbours_are_not(pack):
    small = b"key", b"small", [("a", b"b")]
    sent = pack([small, (None, b"x" * 2 * MIB, []), (b"k", b"event", [("h", b"y" * 2 * MIB)]), small])
    read = [first_record(sent, offset) for offset in range(4)]
    assert [(each.offset, each.timestamp) for each in read] == [(n, 1000 + n) for n in range(4)]
    assert [(each.key, each.value, each.headers) for each in read] == [
        small,
        (None, b"x" * MAX_KEPT_BYTES, []),
        (b"k", b"event", []),
        small,
    ]
