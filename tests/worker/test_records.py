"""Whatever a Kafka producer can write is stored once, and stops nothing."""

import json
import subprocess
from decimal import Decimal

from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.record.default_records import DefaultRecordBase, _DefaultRecordBatchBuilderPy

from costmeter.kafka.connection import client_options
from costmeter.kafka.topic_log import TopicLog
from costmeter.kafka.topics import admin_client
from costmeter.ledger import dead_letters
from costmeter.local.kafka import java
from costmeter.worker import reader
from costmeter.worker.outages import Outages
from costmeter.worker.settings import WorkerSettings
from tests.support.ledger import event
from tests.support.waiting import eventually

CODECS = [None, "gzip", "snappy", "lz4", "zstd"]


def call(event_id):
    """It costs $0.00075: 1,000 tokens at $0.15 a million, and 1,000 at $0.60."""
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000}
    return json.dumps(event(event_id=event_id, provider="openai", model="gpt-4o-mini", usage=usage)).encode()


def producer(deployment, **options):
    return AIOKafkaProducer(**client_options(deployment.settings), **options)


async def costs(ledger):
    return dict(await ledger.pool.fetch("SELECT event_id, cost_usd FROM costmeter.cost_rows"))


def priced(*ids):
    return dict.fromkeys(ids, Decimal("0.00075"))


async def test_the_console_producer_and_every_codec(deployment, ledger, start_worker, settled, counts):
    topic = deployment.settings.usage_topic
    console = [*java("org.apache.kafka.tools.ConsoleProducer", tools=True), "--topic", topic]
    console += ["--bootstrap-server", deployment.settings.kafka_bootstrap]
    lines = b"\n".join([call("typed-1"), call("typed-2"), call("typed-1"), b""])
    subprocess.run(console, input=lines, check=True, capture_output=True)  # noqa: ASYNC221
    for codec in CODECS:
        async with producer(deployment, compression_type=codec) as sender:
            for n in range(50):
                await sender.send(topic, call(f"{codec}-{n}"), partition=0)
    await start_worker()
    await settled()
    compressed = (f"{codec}-{n}" for codec in CODECS for n in range(50))
    assert await costs(ledger) == priced("typed-1", "typed-2", *compressed)
    assert await counts() == (252, 1, 0)


async def test_aborted_transactions_cost_nothing_and_are_passed(deployment, ledger, start_worker, settled):
    topic = deployment.settings.usage_topic
    async with producer(deployment, transactional_id=topic) as sender:
        for name in ("aborted-1", "kept-1", "aborted-2", "kept-2", "aborted-3"):
            await sender.begin_transaction()
            await sender.send_and_wait(topic, call(name), partition=0)
            await (sender.commit_transaction() if name.startswith("kept") else sender.abort_transaction())
    await start_worker()
    await settled()
    assert await costs(ledger) == priced("kept-1", "kept-2")
    assert await ledger.pool.fetchval("SELECT next_offset FROM costmeter.offsets WHERE partition = 0") == 10


class RawName(str):
    def encode(self, *_):
        return b"trace\xff\xfe"


async def test_a_null_value_and_header_names_that_are_not_utf8(deployment, ledger, working, settled, counts):
    topic = deployment.settings.usage_topic
    async with producer(deployment) as sender:
        await sender.send_and_wait(topic, call("first"), partition=0)
        await sender.send_and_wait(topic, None, key=b"tombstone", partition=0)
        for codec in (DefaultRecordBase.CODEC_NONE, DefaultRecordBase.CODEC_ZSTD):
            batch = sender.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, -1, 1 << 16)
            for name, headers in (("before", []), ("odd", [(RawName(), b"\xff")]), ("after", [("ok", None)])):
                batch.append(key=None, value=call(f"{name}-{codec}"), timestamp=None, headers=headers)
            batch.append(key=None, value=b"junk", timestamp=None, headers=[(RawName(), b"1")])
            await (await sender.send_batch(batch, topic, partition=0))
    async with working():
        await settled()
    async with working():  # it checks the last record, which has such a header
        await settled()
    ids = (f"{name}-{codec}" for name in ("before", "odd", "after") for codec in (0, 4))
    assert await costs(ledger) == priced("first", *ids)
    assert await counts() == (7, 0, 3)
    refused = await dead_letters.records(ledger.pool, range(1, 10))
    odd = [("trace\\xff\\xfe", b"1")]
    assert {each.origin: (each.value, each.headers) for each in refused.values()} == {
        f"{topic}/0@1": (None, []),
        f"{topic}/0@5": (b"junk", odd),
        f"{topic}/0@9": (b"junk", odd),
    }


async def test_blemishes_and_junk_do_not_stop_a_partition(deployment, ledger, start_worker, settled, counts):
    values = [json.dumps(event(user_id="u1")).encode() for _ in range(100)]
    values[10] = json.dumps(event(user_id="nul\0here")).encode()
    values[50] = json.dumps(event(tags={"plan": "half \ud83d"})).encode()
    values[70] = b"not JSON"
    deployment.publish(values)
    await start_worker()
    await settled()
    assert await counts() == (99, 0, 1)
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.cost_rows WHERE flags <> '{}'") == 2
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.offsets WHERE next_offset = 100") == 1


async def test_a_producers_own_clock_cannot_move_spend_out_of_today(
    deployment, ledger, start_worker, settled
):
    topic, year_2999_ms = deployment.settings.usage_topic, 32_472_144_000_000
    async with admin_client(deployment.settings) as admin:
        await admin.delete_topics([topic])
        trusting = {"message.timestamp.type": "CreateTime", "message.timestamp.after.max.ms": str(2**62)}

        async def created():
            return not (await admin.create_topics([NewTopic(topic, 1, 1, None, trusting)])).topic_errors[0][1]

        await eventually(created)
    async with producer(deployment) as sender:
        for stamp_ms, fields in ((1, {}), (year_2999_ms, {"timestamp": "2999-01-01T00:00:00Z"})):
            await sender.send_and_wait(topic, json.dumps(event(**fields)).encode(), timestamp_ms=stamp_ms)
    await start_worker()
    await settled()
    recent = (
        "SELECT count(*) FROM costmeter.costs WHERE timestamp BETWEEN now() - interval '1 hour' AND now()"
    )
    assert await ledger.pool.fetchval(recent) == 2


async def test_a_fetch_is_bounded_by_its_size_after_decompression(deployment, ledger):
    settings, size = deployment.settings_as(WorkerSettings), 100_000
    async with producer(deployment, compression_type="zstd", max_batch_size=1_000_000) as sender:
        for _ in range(300):
            await sender.send(settings.usage_topic, b" " * size, partition=0)
    kafka = TopicLog(settings.usage_topic, client_options(settings))
    reading, taken = reader.Reader(settings, ledger, kafka, Outages(settings)), []
    try:
        while sum(taken) < 300:
            taken.append(len((await reading.next_fetch()).records[0]))
    finally:
        await reading.leave()
        await kafka.close()
    assert max(taken) * size < 2 * reader.FETCH_BYTES


async def test_an_enormous_batch_is_a_dead_letter_and_an_alert(deployment, ledger, working, settled):
    topic = deployment.settings.usage_topic
    async with producer(deployment) as sender:
        for name in ("first", "second"):
            await sender.send_and_wait(topic, call(name), partition=0)
            batch = sender.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(
                2, DefaultRecordBase.CODEC_ZSTD, 0, -1, -1, -1, 1 << 30
            )
            for _ in range(65):
                batch.append(key=None, value=b" " * 2**20, timestamp=None)
            await (await sender.send_batch(batch, topic, partition=0))
    for _ in range(2):  # the second start checks the last record, which stands for a batch
        async with working():
            await settled()
    assert await costs(ledger) == priced("first", "second")
    refused = await dead_letters.page(ledger.pool, None, 10, None)
    assert [each.origin for each in refused] == [f"{topic}/0@131", f"{topic}/0@65"]
    assert "from offset 67 to here is damaged, or unpacks to over 64 MiB" in refused[0].reason
    causes = await ledger.pool.fetch("SELECT DISTINCT body->'subject'->>'cause' FROM costmeter.alerts")
    assert [cause for (cause,) in causes] == ["batch"]
