import json
from datetime import UTC, datetime, timedelta

import pytest

from costmeter.errors import Conflict
from costmeter.operations import retention, rollups
from costmeter.operations.corrections import correct
from costmeter.operations.erase import erase
from costmeter.operations.ingest import Record, Tally, prepare, store_batch
from costmeter.operations.verify import verify
from costmeter.usage.mentions import claim
from costmeter.usage.records import WHOLE_BATCH
from costmeter.usage.tenancy import tenant_key
from tests.support.ledger import event

NOW = datetime.now(UTC)
MAY, JUNE, JULY = (datetime(2025, month, 1, tzinfo=UTC) for month in (5, 6, 7))
PERSON = "ada@example.com"


async def totals(api, group_by):
    report = (await api.get("/v1/costs", params={"group_by": group_by})).json()
    return {row[group_by]: row["cost_usd"] for row in report["rows"]}


async def add_budget(api, name, **fields):
    assert (await api.put(f"/v1/budgets/{name}", json={"limit_usd": 100, **fields})).is_success


async def spent(api, **dimensions):
    verdict = (await api.post("/v1/quota/check", json=dimensions)).json()
    return {each["name"]: each["spent"] for each in verdict["budgets"]}


async def test_a_dropped_month_keeps_its_totals_and_no_event_counts_twice(ledger, store, api):
    await add_budget(api, "ever", per=["user_id"], window="lifetime")
    middle = event(timestamp=JUNE + timedelta(days=9), user_id="u")
    last_minute = event(timestamp=JULY - timedelta(minutes=1), user_id="u")
    undated = event(timestamp=0, user_id="u")
    await store([middle, last_minute, event(user_id="u")])
    await store([undated], arrived_at=JUNE + timedelta(days=3))

    [listed] = await retention.drop_months(ledger, JULY, NOW, "test", dry_run=True)
    assert (listed.month, await ledger.pool.fetchval("SELECT count(*) FROM costmeter.cost_rows")) == (
        "2025-06",
        4,
    )
    await retention.drop_months(ledger, JULY, NOW, "test", dry_run=False)
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.cost_rows") == 1
    assert await ledger.pool.fetchval("SELECT count(*) FROM costmeter.event_ids") == 3

    restamped = last_minute | {"timestamp": JULY.isoformat()}
    assert await store([middle, restamped, undated]) == Tally(duplicates=2, dead_letters=1)
    assert (await totals(api, "user_id"), await spent(api, user_id="u")) == ({"u": "4"}, {"ever": "4"})
    assert await verify(ledger) == []


async def test_a_month_that_is_still_needed_is_not_dropped(ledger, store, api):
    await store([event(timestamp=NOW - timedelta(days=100)), event()])
    with pytest.raises(Conflict, match="35 days after it ends"):
        await retention.drop_months(ledger, NOW + timedelta(days=40), NOW, "test", dry_run=False)
    await add_budget(api, "yearly", window="365d")
    with pytest.raises(Conflict, match="inside the window of yearly"):
        await retention.drop_months(ledger, NOW - timedelta(days=40), NOW, "test", dry_run=False)
    assert not any(each.dropped for each in await retention.list_months(ledger))


async def test_pruning_keeps_alerts_that_are_recent_or_undelivered(ledger, store):
    await store([event(units={"input": 1}, model=model) for model in "abc"])
    await ledger.pool.execute(
        """UPDATE costmeter.alerts SET routed = true, created_at = now() - interval '1 year' * (position - 1);
        INSERT INTO costmeter.deliveries (position, channel, due_at) VALUES (2, 'kafka', now())"""
    )
    assert await retention.prune(ledger, timedelta(days=90)) == {"alerts": 1, "sightings": 0}
    assert [
        each[0] for each in await ledger.pool.fetch("SELECT position FROM costmeter.alerts ORDER BY 1")
    ] == [1, 2]


async def tables_holding(ledger, text):
    tables = await ledger.pool.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'costmeter'")
    query = "SELECT true FROM costmeter.{} t WHERE strpos(t::text, $1) + strpos(t::text, $2) > 0 LIMIT 1"
    return [
        name
        for (name,) in tables
        if await ledger.pool.fetchval(query.format(name), text, text.encode().hex())
    ]


async def test_erasing_a_person_leaves_no_trace_of_them_and_every_total(deployment, ledger, store, api):
    await add_budget(api, "ever", per=["user_id"], window="lifetime", limit_usd=3)
    await add_budget(api, "team", per=["tags.team"], window="lifetime")
    theirs = {"user_id": PERSON, "session_id": "adas-session", "tags": {"team": "a", "name": "ada lovelace"}}
    assert (
        await api.post(
            "/v1/reservations", json={"reservation_id": "r", "user_id": PERSON, "estimate": {"cost_usd": 1}}
        )
    ).is_success
    with pytest.raises(Conflict, match="reservations open"):
        await erase(ledger, PERSON, None, [], "test")
    events = [
        event(timestamp=MAY, **theirs),
        event(event_id="voided", **theirs),
        event(event_id="guess", is_estimated=True, **theirs | {"session_id": "adas-other"}),
        event(
            event_id="guess",
            reported_cost_usd="25",
            reservation_id="r",
            unit_of_work=f"job-{PERSON}",
            **theirs,
        ),
        event(user_id="someone-else", tags={"team": "a"}),
    ]
    await store([*events, json.dumps(theirs).encode()])
    async with ledger.fenced() as tx:
        await correct(tx, ["voided"], lambda _: None, kind="void", reason="test", actor="test")
    assert (await api.put(f"/v1/work/job-{PERSON}", json={"accepted": True})).is_success
    assert (await api.post("/v1/blocks", json={"subject": {"user_id": PERSON}})).is_success
    await retention.drop_months(ledger, JUNE, NOW, "test", dry_run=False)

    done = deployment.run("erase", "--user", PERSON, "--tag", "name", "--format", "json")
    assert json.loads(done.stdout) == {
        "rows": 1,
        "dead_letters": 1,
        "dead_letters_to_review": [],
        "budgets_naming_them": [],
    }
    assert await store(events[1:]) == Tally(duplicates=4)
    assert [await tables_holding(ledger, text) for text in (PERSON, "adas-", "lovelace")] == [[], [], []]
    assert await totals(api, "user_id") == {None: "26", "someone-else": "1"}
    assert await spent(api, tags={"team": "a"}) == {"team": "27"}
    assert await verify(ledger) == []


async def test_erasing_in_one_tenant_leaves_the_same_id_in_another(ledger, store, api):
    await add_budget(api, "ever", per=["user_id"], window="lifetime")
    await store([event(user_id="7", tenant_id=tenant, tags={"release": "v7"}) for tenant in "ab"])
    assert (await erase(ledger, "7", "a", [], "test")).rows == 1
    assert (await totals(api, "user_id"), await totals(api, "tags.release")) == (
        {None: "1", "7": "1"},
        {"v7": "2"},
    )
    assert (await spent(api, user_id="7"), await verify(ledger)) == ({"ever": "1"}, [])


async def test_erasing_leaves_another_tenants_session_and_verdict(ledger, store, api, api_as):
    await store([event(user_id="7", tenant_id="a", session_id="s1", unit_of_work="7")])
    subject = {"tenant_id": "b", "session_id": "s1"}
    assert (await api.post("/v1/blocks", json={"subject": subject})).is_success
    other = await api_as("ingest", tenant_id="b")
    assert (await other.put("/v1/work/7", json={"accepted": True})).is_success
    await erase(ledger, "7", "a", [], "test")
    assert (await api.post("/v1/quota/check", json=subject)).json()["code"] == "blocked"
    assert await ledger.pool.fetchval("SELECT tenant_id FROM costmeter.work_verdicts") == "b"


async def test_erasing_leaves_what_names_no_tenant_while_another_tenant_has_the_ids(ledger, store, api):
    await add_budget(api, "for-b", per=["user_id"], where={"tenant_id": "b"}, window="day")
    ids = {"user_id": "7", "session_id": "s1", "unit_of_work": "7"}
    await store([event(tenant_id="a", **ids), event(tenant_id="b", timestamp=JUNE, **ids)])
    credit = {"subject": {"user_id": "7"}, "amount": 5}
    assert (await api.post("/v1/budgets/for-b/subjects/credit", json=credit)).is_success
    for subject in ({"user_id": "7"}, {"session_id": "s1"}, {"session_id": "s1", "tenant_id": "a"}):
        assert (await api.post("/v1/blocks", json={"subject": subject})).is_success
    assert (await api.put("/v1/work/7", json={"accepted": True})).is_success

    async def left():
        verdict = (await api.post("/v1/quota/check", json={"user_id": "7", "tenant_id": "b"})).json()
        count = "SELECT (SELECT count(*) FROM costmeter.blocks), count(*) FROM costmeter.work_verdicts"
        return verdict["budgets"][0]["limit"], *await ledger.pool.fetchrow(count)

    await erase(ledger, "7", "a", [], "test")
    assert await left() == ("105", 2, 1)
    await erase(ledger, "7", "b", [], "test")
    assert await left() == ("100", 0, 0)
    assert await verify(ledger) == []


async def test_erasing_in_one_tenant_reaches_only_its_dead_letters_and_corrections(ledger, store):
    for tenant in "ab":
        guess = event(event_id=tenant, tenant_id=tenant, user_id=PERSON, is_estimated=True)
        await store([guess, guess | {"user_id": "another", "is_estimated": False}])
    await store([{"user_id": PERSON, "tenant_id": tenant} for tenant in ("a", "b", None)])
    done = await erase(ledger, PERSON, "a", [], "test")
    assert (done.dead_letters, done.dead_letters_to_review) == (1, [3])
    kept = """SELECT
        ARRAY(SELECT dead_letter_id FROM costmeter.dead_letters WHERE value IS NOT NULL ORDER BY 1),
        ARRAY(SELECT event_id FROM costmeter.corrections WHERE before->>'user_id' = $1)"""
    assert tuple(await ledger.pool.fetchrow(kept, PERSON)) == ([2, 3], ["b"])


async def test_erasing_lists_a_compressed_batch_and_keeps_it(ledger):
    showing, hiding = b'\x04"M\x18"user_id": "%b"\x00\xff' % PERSON.encode(), b"\x1f\x8b\x08"
    records = [Record(value, NOW, "t/0@9", [(WHOLE_BATCH, b"0")]) for value in (showing, hiding)]
    await store_batch(ledger, prepare(records, (await ledger.current()).prices))
    done = await erase(ledger, PERSON, None, [], "test")
    assert (done.dead_letters, done.dead_letters_to_review) == (0, [1, 2])


@pytest.mark.parametrize(
    ("user", "tenant", "record", "expected"),
    [
        ("7", None, {"value": b'{"userId": 7}'}, "theirs"),
        ("7", None, {"value": b'{"user_id": 7, "cut'}, "theirs"),
        ("7", None, {"value": b'{"user_id": 77, "cut'}, "not theirs"),
        ("7", None, {"value": b'{"user_id": "8", "units": {"input": 7}}'}, "not theirs"),
        ("7", None, {"value": b'{"user_id": "8", "feature": "7"}'}, "unclear"),
        ("7", None, {"value": b"junk", "key": b"7"}, "theirs"),
        ("7", None, {"value": b"junk", "headers": [("ce_subject", b"7")]}, "theirs"),
        ("user_12", None, {"value": b'{"user_id": "user_123"}'}, "not theirs"),
        ("user_12", None, {"value": b"user=user_12&model=m"}, "theirs"),
        ("user_12", None, {"value": b"a prompt about user_12."}, "unclear"),
        ("7", None, {"value": b'[{"user_id": "7"}, {"userId": 7}]'}, "theirs"),
        ("7", None, {"value": b'[{"user_id": "7"}, {"user_id": "8"}]'}, "unclear"),
        ("7", None, {"value": b'{"user_id": "7"}\n{"user_id": "8"}', "key": b"7"}, "unclear"),
        ("7", "a", {"value": b"user=7 tenant_id=a\nuser=7 tenant_id=b"}, "unclear"),
        ("zoë", None, {"value": b"{'user_id': 'zo\\u00eb'}"}, "theirs"),
        ("7", "a", {"value": b'{"user_id": "7", "tenant_id": "a", "cut'}, "theirs"),
        ("7", "a", {"value": b'{"user_id": "7", "tenant_id": "b", "cut'}, "unclear"),
        ("7", "a", {"value": b'{"user_id": "7", "tenant_id": "a', "key": tenant_key("b")}, "not theirs"),
        ("7", "a", {"value": b'{"user_id": "7", "cut', "key": tenant_key("a")}, "theirs"),
        (
            "7",
            "a",
            {"value": b'{"specversion": "1.0", "subject": "7", "data": {"tenant_id": "a"}}'},
            "theirs",
        ),
    ],
)
def test_whose_a_dead_letter_is(user, tenant, record, expected):
    assert claim(**{"key": None, "headers": []} | record, user_id=user, tenant_id=tenant) == expected


async def test_an_erased_row_swallows_no_other_spend(ledger, store, api):
    guess, call = event(event_id="guess", user_id=PERSON, is_estimated=True), event(user_id=PERSON)
    await store([guess, call])
    await erase(ledger, PERSON, None, [], "test")
    measured = event(event_id="guess", user_id=PERSON, reported_cost_usd="5", tags={"email": PERSON})
    assert await store([measured, guess, call]) == Tally(replaced=1, duplicates=2)
    assert (await totals(api, "user_id"), await tables_holding(ledger, PERSON)) == ({None: "6"}, [])
    assert await store([call | {"tenant_id": "b"}, call | {"model": "m2"}]) == Tally(dead_letters=2)
    assert await verify(ledger) == []


async def test_an_event_that_arrives_during_an_erasure_keeps_the_pots_true(ledger, store, api, monkeypatch):
    await add_budget(api, "ever", per=["user_id"], window="lifetime")
    await store([event(user_id=PERSON)])
    late, fold_all = [event(user_id=PERSON)], rollups.fold_all

    async def fold_after_an_event(ledger):
        await store(late)
        await fold_all(ledger)

    monkeypatch.setattr(rollups, "fold_all", fold_after_an_event)
    await erase(ledger, PERSON, None, [], "test")
    assert (await totals(api, "user_id"), await verify(ledger)) == ({None: "2"}, [])
