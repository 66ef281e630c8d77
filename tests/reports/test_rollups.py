"""Whichever cubes, deltas and rows answer a query, it equals a plain sum over the rows."""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from costmeter.ledger import cube_statements, retention, rollups
from costmeter.ledger.rows import read_row
from costmeter.money import exact
from costmeter.operations.corrections import correct
from costmeter.operations.rollups import fold_all, upkeep
from costmeter.reports.cubes import FAMILIES, MAX_TAG_NAMES

ZONES = [
    "UTC",
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
    "America/Havana",
]
# Month ends, and the nights on which those zones change their clocks.
HOT = [datetime(2026, *day, tzinfo=UTC) for day in [(3, 1), (3, 8, 6), (4, 1), (4, 4, 15), (5, 1)]]
VALUES = {
    "feature": ["chat", "chat.title", "chatter", "x_%"],
    "model": ["large", "small", "no-card"],
    "user_id": ["ann", "null", "çé'\"\\n\n\x01{,} ", None],
    "tenant_id": ["t1", "t2", None],
    "session_id": ["s1", None],
    "provider_account": ["prod", None],
    "service_tier": ["batch", None],
    "meter": ["retry", "offline", "prefix", None],
    "outcome": ["success", "error", "truncated"],
}
TAGS = {"plan": ["free", 'p"r\\o\n', None], "trace": [*"abcdefgh", None]}
COMMON = ["feature", "model", "user_id", "tenant_id"]
TAGGED = ["feature", "model", "tags.plan", "tags.trace"]


def moment(rng):
    step = rng.choice([timedelta(days=1), timedelta(minutes=15), timedelta(seconds=1013, microseconds=7)])
    return rng.choice(HOT) + step * rng.randint(-20, 20) - timedelta(microseconds=rng.choice([0, 0, 1]))


def traffic(call, rng, count):
    for _ in range(count):
        fields = {name: rng.choice(values) for name, values in VALUES.items()}
        if rng.random() < 0.1:
            fields["reported_cost_usd"] = "0.1234567890123456789012345678901"
        counts = {name: rng.choice([0, rng.randrange(300_000)]) for name in ("read", "written", "reasoning")}
        tags = {name: value for name, values in TAGS.items() if (value := rng.choice(values))}
        yield call(rng.randrange(9_000), 7, **counts, **fields, timestamp=moment(rng), tags=tags)


def value_of(row, name):
    return (row.tags or {}).get(name[5:]) if name.startswith("tags.") else getattr(row, name)


def passes(row, name, wanted):
    value = value_of(row, name)
    return value == wanted or (name == "feature" and value.startswith(f"{wanted}."))


def bucket_of(timestamp, bucket, zone):
    """Worked out the slow way: walk back to where the local calendar turns over."""
    label = {"day": "%F", "week": "%G%V", "month": "%Y%m"}.get(bucket)
    quarter = timedelta(minutes=15)
    start = timestamp.replace(minute=timestamp.minute // 15 * 15, second=0, microsecond=0)
    if label is None:
        while start.astimezone(zone).minute:
            start -= quarter
        return start
    own = start.astimezone(zone).strftime(label)
    for step in (quarter * 96, quarter * 8, quarter):
        while (start - step).astimezone(zone).strftime(label) == own:
            start -= step
    return start


async def check_random_query(report, rows, rng):
    names = rng.choice([COMMON, COMMON, TAGGED, TAGGED, [*VALUES, "status", "tags.plan"]])
    group_by = rng.sample(names, rng.choice([0, 1, 1, 2]))
    filters = {name: value_of(rng.choice(rows), name) for name in rng.sample(names, rng.choice([0, 0, 1]))}
    start, end = sorted([moment(rng), moment(rng) + timedelta(seconds=rng.choice([0, 900]))])
    start, end = rng.choice([start, start, None]), rng.choice([end, end, None]) if end > start else None
    zone, bucket = rng.choice(ZONES), rng.choice([None, None, None, "hour", "day", "week", "month"])
    include = rng.choice(["", "", "meters,cache,shares", "units"])
    asked = {"from": start and start.isoformat(), "to": end and end.isoformat(), "bucket": bucket, **filters}
    asked |= {"group_by": ",".join(group_by), "timezone": zone, "include": include}
    parameters = urlencode({name: value or "" for name, value in asked.items()})

    expected = defaultdict(Counter)
    for row in rows:
        inside = (start is None or start <= row.timestamp) and (end is None or row.timestamp < end)
        if inside and all(passes(row, *each) for each in filters.items()):
            period = bucket and bucket_of(row.timestamp, bucket, ZoneInfo(zone))
            sums = expected[period, *(value_of(row, name) for name in group_by)]
            sums.update(plain_sums(row, include))
    result = await report(parameters)
    found = {(row.get("period_start"), *(row[name] for name in group_by)): row for row in result.rows}
    assert found.keys() == expected.keys(), parameters
    for key, sums in expected.items():
        figures = found[key] | {
            f"{each['unit']} cost": each["cost_usd"] for each in found[key].get("units", ())
        }
        assert {name: figures[name] for name in sums} == sums, parameters
    assert result.total["cost_usd"] == sum(sums["cost_usd"] for sums in expected.values()), parameters


def plain_sums(row, include):
    cost = row.cost_usd or 0
    sums = {"cost_usd": cost, "events": 1, "events_without_cost": int(row.cost_usd is None)}
    sums["input_tokens"] = row.input_tokens
    if include == "units":
        sums |= {f"{line.unit} cost": line.cost_usd for line in row.lines}
    elif include:
        sums["retry_usd"] = cost * (row.meter == "retry")
        sums["failed_usd"] = cost * (row.outcome == "error")
        sums["long_context_usd"] = cost * row.long_context
        sums["output_usd"] = (row.output_cost_usd or 0) * (row.meter not in ("retry", "offline"))
        if row.meter == "output" and not (row.prefix_usd or row.payload_usd or row.growth_usd):
            sums["output_usd"] += row.input_cost_usd or 0
        sums["cache_saving_usd"] = row.cache_saving_usd or 0
    return sums


async def mismatches(ledger):
    async with ledger.snapshot() as conn:
        return await rollups.verify(conn)


async def change(ledger, event_ids, how):
    async with ledger.fenced() as tx:
        await correct(tx, event_ids, how, kind="void", reason="test", actor="test")


async def test_every_path_equals_a_plain_sum(ledger, priced, store, call, report, monkeypatch):
    monkeypatch.setattr(cube_statements, "MAX_TAG_ROWS", 18)
    rng = random.Random(1)
    folded, waiting = list(traffic(call, rng, 350)), list(traffic(call, rng, 150))
    await store(folded)
    await change(ledger, [each["event_id"] for each in folded[:30]], lambda row: None)
    await fold_all(ledger)
    await store(waiting)
    await change(ledger, [each["event_id"] for each in folded[30:60]], lambda row: None)
    moved = [each["event_id"] for each in (*folded[60:80], *waiting[:20])]
    await change(ledger, moved, lambda row: replace(row, user_id="moved", feature="chat"))
    rows = [read_row(record) for record in await ledger.pool.fetch("SELECT * FROM costmeter.costs")]
    assert len(rows) == 440
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.tag_gaps WHERE tag = 'trace'")

    with exact():
        for _ in range(2):
            assert await mismatches(ledger) == []
            for _ in range(90):
                await check_random_query(report, rows, rng)
            await fold_all(ledger)


async def test_concurrent_batches_and_folds_lose_nothing(ledger, store, event, report):
    async def write(worker):
        for _ in range(8):
            await store([event(user_id=f"u{(worker + each) % 5}") for each in range(5)])
            await fold_all(ledger)

    await asyncio.gather(*map(write, range(4)))

    assert [row["cost_usd"] for row in (await report("group_by=user_id")).rows] == [32] * 5
    assert await mismatches(ledger) == []


async def test_upkeep_folds_only_what_has_waited(ledger, store, event):
    await store([event()])
    await ledger.pool.execute("UPDATE costmeter.totals_deltas SET added_at = now() - interval '1 min'")
    await ledger.pool.execute("UPDATE costmeter.subjects_deltas SET added_at = now() + interval '1 min'")

    await upkeep(ledger)

    assert await ledger.pool.fetchval("SELECT sum(cost_usd) FROM costmeter.quarter_totals") == 1
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.month_users") == 0


async def test_a_removed_row_leaves_no_trace_of_its_user(ledger, store, event):
    await store([event(event_id="e1", user_id="ann", tags={"who": "ann"})])
    await fold_all(ledger)
    await change(ledger, ["e1"], lambda row: None)
    await fold_all(ledger)

    for cube in (cube for family in FAMILIES for cube in family.cubes):
        assert await ledger.pool.fetchval(f"SELECT count(*) FROM costmeter.{cube.table}") == 0


async def kept_tags(ledger):
    query = "SELECT DISTINCT extract(day FROM start AT TIME ZONE 'UTC')::int, tag FROM costmeter.day_tags"
    return {tuple(each) for each in await ledger.pool.fetch(query)}


async def test_a_varied_tag_is_given_up_for_that_day_alone(ledger, store, event, report, monkeypatch):
    monkeypatch.setattr(cube_statements, "MAX_TAG_ROWS", 3)
    for day, traces in [(1, "ab"), (2, "abc"), (2, "d"), (2, "a"), (3, "a")]:
        at = f"2026-03-0{day}T10:00:00Z"
        await store([event(timestamp=at, tags={"plan": "pro", "trace": each}) for each in traces])
        await fold_all(ledger)

    found = await report("group_by=tags.trace&order_by=tags.trace")

    assert [(row["tags.trace"], row["events"]) for row in found.rows] == [
        ("a", 4),
        ("b", 2),
        ("c", 1),
        ("d", 1),
    ]
    every = {(day, tag) for day in (1, 2, 3) for tag in ("", "plan", "trace")}
    assert await kept_tags(ledger) == every - {(2, "trace")}
    assert await mismatches(ledger) == []


async def test_a_day_with_too_many_names_of_tags_is_given_up(ledger, store, event, report):
    await store([event(timestamp="2026-03-01T10:00:00Z", tags={"n0": "x"})])
    for first in (0, MAX_TAG_NAMES + 1):
        names = range(first, first + MAX_TAG_NAMES + 1)
        await store([event(timestamp="2026-03-02T10:00:00Z", tags={f"n{each}": "x"}) for each in names])
        await fold_all(ledger)

    found = await report("group_by=tags.n0")

    assert {row["tags.n0"]: row["events"] for row in found.rows} == {"x": 2, None: 2 * MAX_TAG_NAMES + 1}
    assert await kept_tags(ledger) == {(1, ""), (1, "n0")}
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.tag_gaps") == 1
    assert await mismatches(ledger) == []


async def test_a_tag_is_read_from_its_cube(ledger, store, event, report):
    await store([event(tags={"plan": "pro"}), event(tags={"team": "a"}), event()])
    await fold_all(ledger)
    await ledger.pool.execute("DELETE FROM costmeter.costs")

    found = await report("group_by=tags.plan")

    assert {row["tags.plan"]: row["events"] for row in found.rows} == {"pro": 1, None: 2}


async def test_verify_names_each_tampered_cube(ledger, store, event):
    await store([event(user_id="ann")])
    await fold_all(ledger)
    tables = [cube.table for family in FAMILIES for cube in family.cubes]
    for table in tables:
        await ledger.pool.execute(f"UPDATE costmeter.{table} SET cost_usd = cost_usd + 0.000001")

    found = await mismatches(ledger)

    assert [each.split()[1] for each in found] == tables
    assert all(each.endswith("cost_usd by +0.000001") for each in found)


@pytest.mark.parametrize("folded", [True, False])
async def test_a_dropped_month_keeps_its_totals(ledger, store, event, report, folded):
    await store(
        [event(timestamp="2026-03-10T10:00:00Z", session_id="s"), event(timestamp="2026-04-02T00:00:00Z")]
    )
    if folded:
        await fold_all(ledger)
    await ledger.pool.execute(
        "DROP TABLE costmeter.costs_2026_03;INSERT INTO costmeter.dropped_months VALUES ('2026-03-01T00:00Z')"
    )

    by_feature, by_session = await report("group_by=feature"), await report("group_by=session_id")

    assert await mismatches(ledger) == []
    assert (by_feature.total["cost_usd"], by_feature.dropped_months) == (Decimal(2), [])
    assert by_session.dropped_months == [datetime(2026, 3, 1, tzinfo=UTC)]
    assert (await report("group_by=tags.plan")).dropped_months == by_session.dropped_months
    await retention.forget_dropped(ledger.pool)
    assert await kept_tags(ledger) == ({(2, "")} if folded else set())
