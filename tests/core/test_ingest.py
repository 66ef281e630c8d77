"""The batch transaction: each record ends as exactly one thing."""

import asyncio
import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from costmeter.ledger import rows
from costmeter.ledger.row_format import PRICE_LINES
from costmeter.operations.alerts import list_alerts
from costmeter.operations.corrections import repriced
from costmeter.operations.ingest import Record, Tally, prepare, store_batch
from costmeter.operations.verify import verify
from tests.support.ledger import event
from tests.support.waiting import eventually

NOW = datetime.now(UTC)
TOKENS = {
    "usage_format": "plain",
    "usage": {"input_tokens": 10, "output_tokens": 5},
    "reported_cost_usd": "1",
}


async def costs(ledger):
    assert await verify(ledger) == []
    return dict(await ledger.pool.fetch("SELECT event_id, cost_usd FROM costmeter.cost_rows"))


async def reasons(ledger):
    return [each[0] for each in await ledger.pool.fetch("SELECT reason FROM costmeter.dead_letters")]


async def test_a_duplicate_is_free_and_a_conflict_or_null_id_is_a_dead_letter(ledger, store):
    first = event(event_id="e1", **TOKENS)
    other_usage = first | {"usage": {"input_tokens": 11, "output_tokens": 5}}
    assert await store([first]) == Tally(rows=1)
    assert await store([first, other_usage, event(event_id=None)]) == Tally(duplicates=1, dead_letters=2)
    assert await costs(ledger) == {"e1": 1}
    assert await ledger.pool.fetchval("SELECT sum(count) FROM costmeter.duplicates") == 1
    assert [each.subject for each in (await list_alerts(ledger)).alerts] == [{"cause": "conflict"}]


async def test_what_makes_a_conflict(ledger, store):
    first = event(event_id="e1", timestamp=NOW, user_id="u", tenant_id="t", **TOKENS)
    await store([first])
    clashes = {
        "provider": {"provider": "other"},
        "model": {"model": "m2"},
        "usage": {"units": {"web_search": 1}},
        "request_count": {"request_count": 2},
        "reported_cost_usd": {"reported_cost_usd": "2"},
        "user_id": {"user_id": "v"},
        "tenant_id": {"tenant_id": "s", "is_estimated": True},
        "timestamp": {"timestamp": (NOW - timedelta(minutes=61)).isoformat()},
    }
    harmless = [
        {"model": " M1 "},
        {"reported_cost_usd": "1.00"},
        {"feature": "x", "latency_ms": 5},
        {"timestamp": (NOW - timedelta(minutes=59)).isoformat()},
    ]
    assert await store([first | each for each in harmless]) == Tally(duplicates=4)
    assert await store([first | each for each in clashes.values()]) == Tally(dead_letters=8)
    assert all(f"another {field}:" in why for field, why in zip(clashes, await reasons(ledger), strict=True))


async def test_an_event_timed_by_its_arrival_is_still_a_duplicate_days_later(store):
    unset = event(timestamp=0)
    assert await store([unset], arrived_at=NOW - timedelta(days=2)) == Tally(rows=1)
    assert await store([unset]) == Tally(duplicates=1)


@pytest.mark.parametrize("one_batch", [True, False])
async def test_a_measured_event_wins_in_either_order(ledger, store, one_batch):
    weak = {
        "estimated": {"is_estimated": True, "reported_cost_usd": "0.02"},
        "unmeasured": {"usage": None},
        "cancelled": {"outcome": "cancelled", "reported_cost_usd": "0.03"},
    }
    guesses = [
        event(event_id=name, timestamp=NOW - timedelta(days=40), **each) for name, each in weak.items()
    ]
    measured = [event(event_id=name, reported_cost_usd="0.50") for name in weak]
    steps = [guesses, measured, guesses, measured]
    tallies = [await store(batch) for batch in ([sum(steps, [])] if one_batch else steps)]  # noqa: RUF017
    assert sum(tallies, Tally()) == Tally(rows=3, replaced=3, duplicates=6)
    assert await costs(ledger) == dict.fromkeys(weak, Decimal("0.5"))
    recorded = await ledger.pool.fetch("SELECT kind, before_usd, after_usd FROM costmeter.corrections")
    half = Decimal("0.5")
    assert [tuple(each) for each in recorded] == [
        ("replace", Decimal("0.02"), half),
        ("replace", None, half),
        ("replace", Decimal("0.03"), half),
    ]


def sighted(event_id, source, **fields):
    return event(event_id=event_id, source=source, **{"response_id": "r1", **TOKENS, **fields})


@pytest.mark.parametrize("one_batch", [True, False])
@pytest.mark.parametrize(
    ("events", "kept"),
    [
        pytest.param(
            [sighted("a", "client"), sighted("b", "otlp"), sighted("c", "litellm")], "a", id="one call"
        ),
        pytest.param([sighted("a", "client"), sighted("b", "client")], "ab", id="a reused id"),
        pytest.param(
            [sighted("a", "client"), sighted("b", "otlp"), sighted("c", "otlp"), sighted("d", "client")],
            "ac",
            id="a reused id, seen two ways",
        ),
        pytest.param([sighted("a", "otlp"), sighted("b", "client", user_id="u")], "b", id="the user is kept"),
        pytest.param(
            [sighted("a", "otlp", user_id="u"), sighted("b", "client", user_id="v")], "ab", id="two users"
        ),
        pytest.param([sighted("a", "otlp", tenant_id="t"), sighted("b", "client")], "ab", id="two tenants"),
        pytest.param(
            [sighted("a", "otlp"), sighted("b", "client", usage={"input_tokens": 9, "output_tokens": 5})],
            "ab",
            id="other counts",
        ),
        pytest.param(
            [sighted("a", "otlp", timestamp=NOW - timedelta(hours=2)), sighted("b", "client")],
            "ab",
            id="hours apart",
        ),
    ],
)
async def test_a_call_seen_by_two_ways_in_counts_once(ledger, store, events, kept, one_batch):
    for batch in [events] if one_batch else [[each] for each in events]:
        await store(batch)
    assert await store(events) == Tally(duplicates=len(events))
    assert await costs(ledger) == dict.fromkeys(kept, 1)


GUESS = sighted("a", "client", is_estimated=True, usage={"input_tokens": 7}, reported_cost_usd="0.5")
NO_USAGE = {"usage": None, "reported_cost_usd": None}


@pytest.mark.parametrize("one_batch", [True, False])
@pytest.mark.parametrize(
    "events",
    [
        pytest.param([GUESS, sighted("a", "client"), sighted("b", "otlp")], id="measured, then seen"),
        pytest.param([GUESS, sighted("b", "otlp"), sighted("a", "client")], id="seen, then measured"),
        pytest.param([GUESS, sighted("b", "otlp"), sighted("a", "client", user_id="u")], id="with its user"),
        pytest.param(
            [sighted("a", "client", is_estimated=True), sighted("a", "client"), sighted("b", "otlp")],
            id="a right guess",
        ),
        pytest.param(
            [sighted("b", "otlp", **NO_USAGE), sighted("a", "client", **NO_USAGE), sighted("a", "client")],
            id="unmeasured both ways",
        ),
    ],
)
async def test_a_replaced_estimate_and_another_way_in_count_once(ledger, store, events, one_batch):
    for batch in [events] if one_batch else [[each] for each in events]:
        await store(batch)
    assert await store(events) == Tally(duplicates=len(events))
    assert [cost for cost in (await costs(ledger)).values() if cost] == [1]


async def test_a_row_that_postgres_refuses_stops_nothing(ledger):
    records = [
        Record(
            b'{"event_id": "e%d", "timestamp": 1800000000, "provider": "a", "model": "m"}' % n, NOW, f"p@{n}"
        )
        for n in range(9)
    ]
    batch = prepare(records, (await ledger.current()).prices)
    batch.rows[2] = replace(batch.rows[2], user_id="nul\0")
    batch.rows[7] = replace(batch.rows[7], input_tokens=2**70)
    assert await store_batch(ledger, batch) == Tally(rows=7, dead_letters=2)
    assert set(await costs(ledger)) == {f"e{n}" for n in (0, 1, 3, 4, 5, 6, 8)}
    assert await store_batch(ledger, batch) == Tally(duplicates=7, dead_letters=2)
    assert len(await reasons(ledger)) == 2


async def test_a_stored_row_reads_back_whole_and_prices_the_same(ledger, store):
    usage = {"input_tokens": 14, "cache_read_input_tokens": 6100, "output_tokens": 420}
    sent = event(
        event_id="e1",
        provider="anthropic",
        model="Claude-Sonnet-4-5",
        usage=usage,
        units={"gpu_seconds": "2.5"},
        tags={"plan": "free"},
        input_parts={"prefix": 1, "payload": 2},
        colour="teal",
    )
    await store([sent])
    async with ledger.pool.acquire() as conn:
        row = await rows.find(conn, "e1")
    assert (row.input_tokens, row.cached_input_tokens, row.units["gpu_seconds"]) == (
        6114,
        6100,
        Decimal("2.5"),
    )
    assert row.prefix_usd + row.payload_usd == row.input_cost_usd == Decimal("0.001872")
    assert repriced(row, (await ledger.current()).prices) == row


@pytest.mark.parametrize(
    ("fields", "short"),
    [
        ({"units": {"output": 7, "cache_read": 3, "input": 5, "reasoning": 2, "cache_write": 9}}, True),
        ({"units": {"input": 10**15}}, True),
        ({"units": {"input": "5.5", "output": 7}}, False),
        ({"units": {"input": 5, "cache_write_1h": 7}}, False),
        ({"units": {"input": 5}, "model": "claude-opus-4-6", "region": "us"}, False),
        ({"units": {"input": 5}, "provider_billed": False}, False),
        ({"units": {"input": 5}, "reported_cost_usd": "0.1"}, False),
    ],
)
async def test_lines_read_back_the_same_in_either_form(ledger, fields, short):
    sent = json.dumps(event(event_id="e1", provider="anthropic", **{"model": "claude-haiku-4-5"} | fields))
    batch = prepare([Record(sent.encode(), NOW, "p")], (await ledger.current()).prices)
    await store_batch(ledger, batch)
    [row] = batch.rows
    async with ledger.pool.acquire() as conn:
        assert isinstance(await conn.fetchval("SELECT lines FROM costmeter.costs"), dict) == short
        assert await rows.find(conn, "e1") == row
        in_sql = await conn.fetch(f"SELECT unit, quantity, l.cost_usd FROM costmeter.costs, {PRICE_LINES} l")
        assert await conn.fetchval("SELECT units FROM costmeter.cost_rows") == row.units
    assert list(map(tuple, in_sql)) == [(line.unit, line.quantity, line.cost_usd) for line in row.lines]


async def test_ids_that_only_look_alike_are_different_events(ledger, store):
    one = "01a2d6e0-9759-70bb-bcea-d84399f5e5a9"
    ids = [one, one.upper(), one.replace("-", ""), f"-{one[1:]}", f"g{one[1:]}", f"é{one[1:]}", f"{one}0"]
    sent = [event(event_id=each, **TOKENS) for each in ids]
    assert await store(sent[:3]) == Tally(rows=3)
    assert await store(sent) == Tally(rows=4, duplicates=3)
    assert (await costs(ledger)).keys() == set(ids)
    assert await ledger.pool.fetchval("SELECT length(costmeter.id_key($1))", one) == 17


async def test_any_text_is_stored_as_it_stands(ledger, store):
    texts = [
        "null",
        'a"b',
        "a\\",
        "a\\nb",
        "a\nb\r\n\\.\n]\n[c",
        "\\\\u0041\x01\t.",
        "é\u2028😀.",
        "{a,b}",
        "\\.",
    ]
    sent = [event(event_id=f"e{each}e", user_id=each, tags={"k": each}, **{f"x{each}": 1}) for each in texts]
    prices = (await ledger.current()).prices
    batch = prepare([Record(json.dumps(each).encode(), NOW, "p") for each in sent], prices)
    assert await store_batch(ledger, batch) == Tally(rows=len(texts))
    assert [row.user_id for row in batch.rows] == texts
    async with ledger.pool.acquire() as conn:
        assert await rows.find_all(conn, [row.event_id for row in batch.rows]) == {
            row.event_id: row for row in batch.rows
        }


async def test_the_view_shows_units_whether_or_not_they_are_priced(ledger, store):
    units = {"input": 5, "output": 7}
    await store([event(provider="openai", model=model, units=units) for model in ("gpt-4o", "unknown")])
    shown = await ledger.pool.fetch("SELECT status, units FROM costmeter.cost_rows ORDER BY status")
    assert [tuple(each) for each in shown] == [("priced", units), ("unpriced", units)]


async def test_overlapping_batches_store_each_event_once(ledger, store):
    events = [event(event_id=f"e{n}", user_id=f"u{n % 7}") for n in range(300)]
    shuffler = random.Random(1)
    tallies = await asyncio.gather(*(store(shuffler.sample(events, len(events))) for _ in range(6)))
    assert sum(tallies, Tally()) == Tally(rows=300, duplicates=1500)
    assert sum((await costs(ledger)).values()) == 300


async def test_one_alert_for_an_unpriced_model_and_one_for_a_flood(ledger, store):
    for _ in range(3):
        await store([*(event(units={"input": 5}, model=model) for model in "abab"), *[b"junk"] * 60])
    alerts = (await list_alerts(ledger)).alerts
    assert sorted((each.kind, *each.subject.values()) for each in alerts) == [
        ("dead_letters", "flood"),
        ("unpriced", "a", "acme"),
        ("unpriced", "b", "acme"),
    ]


async def test_a_writer_waits_for_transactions_on_the_old_revision(ledger):
    async def write():
        async with ledger.reconfigure("test", "nothing", {}):
            pass

    async with ledger.fenced() as old:
        writer = asyncio.create_task(write())
        query = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        )
        await eventually(lambda: ledger.pool.fetchval(query))
        async with ledger.fenced() as new:
            assert new.config.revision == old.config.revision + 1
        assert not writer.done()
    await writer
