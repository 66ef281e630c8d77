import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from costmeter.operations import pots
from tests.budgets.helpers import paid


async def test_holds_end_by_an_event_a_release_or_the_watermark(meter):
    await meter.budget(window="lifetime")
    for name in ("settled", "settled", "released", "abandoned"):
        assert (await meter.reserve("0.30", name, ttl_s=5)).status_code == 201
    assert await meter.pot() == ("0", "0.9")

    await meter.spend("0.10", reservation_id="settled")
    for _ in range(2):
        assert (await meter.api.delete("/v1/reservations/released")).status_code == 204
    await meter.watermark(0)
    assert await meter.pot() == ("0.1", "0.3")

    await meter.watermark(6)
    assert await meter.pot() == ("0.1", "0")
    for name in ("settled", "released", "abandoned"):
        assert (await meter.reserve("0.30", name)).status_code == 409
    assert await meter.pot() == ("0.1", "0")
    assert (await meter.api.delete("/v1/reservations/unknown")).status_code == 404


async def test_the_clock_alone_frees_nothing(meter):
    await meter.budget(window="lifetime")
    await meter.reserve("0.90", "r", ttl_s=0.001)
    await meter.watermark(-60)

    denied = await meter.reserve("0.50")

    assert (denied.status_code, denied.json()["code"], denied.json()["stale"]) == (429, "over_budget", True)
    assert denied.headers["retry-after"] == "5"


async def test_exactly_what_fits_is_granted_to_concurrent_callers(meter):
    await meter.budget(window="lifetime")

    answers = await asyncio.gather(*(meter.reserve("0.03") for _ in range(200)))

    assert Counter(each.status_code for each in answers) == {201: 33, 429: 167}
    assert await meter.pot() == ("0", "0.99")
    assert (await meter.reserve("0.01")).json()["budgets"][0]["remaining"] == "0"
    assert (await meter.reserve("0")).status_code == 429


async def test_one_id_sent_many_times_at_once_is_one_hold(meter):
    await meter.budget()

    answers = await asyncio.gather(*(meter.reserve("0.60", "r") for _ in range(20)))
    answers += await asyncio.gather(meter.reserve("0.60", "r"), meter.reserve("0.40", "other"))

    assert {each.status_code for each in answers} == {201}
    assert await meter.pot() == ("0", "1")


async def test_a_denial_by_one_budget_holds_nothing_against_another(meter):
    await meter.budget()
    await meter.budget("tenant", per=["tenant_id"], limit_usd=100)
    await meter.spend("1", tenant_id="t1")

    assert (await meter.reserve("0.10", "r", tenant_id="t1")).status_code == 429
    assert await meter.pot("tenant", tenant_id="t1") == ("1", "0")
    assert (await meter.reserve("0.10", "r", tenant_id="t1", user_id="u2")).status_code == 201


async def test_posting_again_extends_and_never_grows_or_moves_a_hold(meter):
    await meter.budget()
    await meter.reserve("0.50", "r", ttl_s=5)

    assert (await meter.reserve("0.50", "r", ttl_s=100)).status_code == 201
    assert (await meter.reserve("0.50", "r", ttl_s=1)).status_code == 201
    assert (await meter.reserve("0.60", "r", ttl_s=900)).status_code == 409
    assert (await meter.reserve("0.50", "r", ttl_s=900, user_id="u2")).status_code == 409
    await meter.watermark(50)
    assert (await meter.pot(), await meter.pot(user_id="u2")) == (("0", "0.5"), ("0", "0"))
    await meter.watermark(101)
    assert await meter.pot() == ("0", "0")


async def test_a_kept_hold_is_drawn_down_and_freed_once_its_events_are_counted(meter):
    await meter.budget()
    await meter.budget("tokens", limit_tokens=1000)
    await meter.reserve(None, "r", estimate={"cost_usd": "0.5", "input_tokens": 100, "max_output_tokens": 50})
    used = {"usage": {"input_tokens": 60, "output_tokens": 20}, "usage_format": "plain"}

    await meter.spend("0.2", reservation_id="r", keep_reservation=True, **used)
    assert (await meter.pot(), await meter.pot("tokens")) == (("0.2", "0.3"), ("80", "70"))
    await meter.spend("0.1", reservation_id="r", keep_reservation=True, **used)
    assert (await meter.pot(), await meter.pot("tokens")) == (("0.3", "0.2"), ("160", "0"))

    await meter.api.delete("/v1/reservations/r?after_events=true")
    await meter.watermark(-1)
    assert await meter.pot() == ("0.3", "0.2")
    await meter.watermark(1)
    assert await meter.pot() == ("0.3", "0")


async def test_an_event_before_after_or_twice_for_a_hold_leaks_nothing(meter, store):
    await meter.budget(limit_usd=10)
    await meter.spend("0.1", reservation_id="early")
    assert (await meter.reserve("1", "early")).status_code == 409

    await meter.reserve("1", "twice")
    await meter.reserve("2", "bystander", ttl_s=900)
    settling = paid("0.1", reservation_id="twice")
    await store([settling, settling, paid("0.1", reservation_id="twice")])
    await store([settling, paid("0.1", reservation_id="twice")])

    await meter.reserve("1", "late", ttl_s=1)
    await meter.watermark(2)
    await meter.spend("0.1", reservation_id="late")

    assert await meter.pot() == ("0.5", "2")


async def test_another_users_event_does_not_free_a_hold(meter):
    await meter.budget()
    await meter.reserve("0.5", "r")

    await meter.spend("0.1", reservation_id="r", user_id="u2")

    assert await meter.pot() == ("0", "0.5")


async def test_a_hold_is_settled_though_only_it_or_only_its_event_names_the_tenant(meter):
    await meter.budget(limit_usd=10)
    await meter.reserve("1", "a")
    await meter.reserve("2", "b", tenant_id="t1")
    await meter.reserve("4", "c", tenant_id="t1")

    await meter.spend("0.1", reservation_id="a", tenant_id="t1", user_id=None)
    await meter.spend("0.1", reservation_id="c", tenant_id="t2")
    assert await meter.pot() == ("0.1", "7")

    await meter.spend("0.1", reservation_id="a", tenant_id="t1")
    await meter.spend(None, reservation_id="b")
    assert await meter.pot() == ("2.2", "4")


async def test_an_event_with_no_cost_is_charged_its_hold_once(meter, store):
    await meter.budget()
    await meter.reserve("0.4", "r")

    await store([paid(None, reservation_id="r", outcome="cancelled") for _ in range(2)])

    assert await meter.pot() == ("0.4", "0")
    statuses = await meter.ledger.pool.fetch("SELECT status FROM costmeter.cost_rows ORDER BY 1")
    assert [each[0] for each in statuses] == ["provisional", "unmeasured"]


async def test_a_new_budget_counts_the_holds_in_flight(meter):
    await meter.reserve("0.7", "r")
    await meter.budget()

    assert (await meter.reserve("0.4")).status_code == 429
    await meter.spend("0.2", reservation_id="r")
    assert await meter.pot() == ("0.2", "0")


async def test_a_request_limit_holds_one_request_for_each_reservation(meter):
    await meter.budget(limit_requests=2)

    assert [(await meter.reserve(None)).status_code for _ in range(3)] == [201, 201, 429]


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"ttl_s": 0}, "ttl_s"), ({"ttl_s": 86401}, "ttl_s"), ({"userid": "u"}, "userid"), ({}, "cost_usd")],
)
async def test_a_wrong_reservation_names_its_field(meter, fields, named):
    answer = await meter.reserve("1" if fields else "-1", **fields)

    assert answer.status_code == 400
    assert named in answer.json()["field"]


async def test_a_number_with_a_vast_exponent_is_refused_before_it_is_worked_out(api):
    answer = await api.post("/v1/quota/check", content='{"estimate": {"input_tokens": 1e999999}}')

    assert (answer.status_code, "out of range" in answer.json()["detail"]) == (400, True)


async def test_clearing_out_keeps_all_that_still_matters(meter):
    await meter.budget()
    await meter.budget("ever", per=["session_id"], window="lifetime")
    await meter.budget("gone", per=[], limit_usd=100)
    for user in ("idle", "prepaid"):
        await meter.spend("0.1", user_id=user, session_id="s", timestamp=await days_ago(meter, 100))
    await meter.set("credit", subject={"user_id": "prepaid"}, amount=1)
    await meter.reserve("0.2", "live")
    await meter.reserve("0.2", "ended", user_id="u2")
    await meter.api.delete("/v1/reservations/ended")
    await meter.api.delete("/v1/budgets/gone")
    pool, budgets = meter.ledger.pool, (await meter.ledger.current()).budgets
    await pool.execute("UPDATE costmeter.pots SET touched_at = now() - interval '100 days'")
    await pool.execute("UPDATE costmeter.holds SET expires_at = now() - interval '2 days'")

    assert await pots.clear_out(meter.ledger)

    kept = {
        key[9:] for (key,) in await pool.fetch("SELECT key FROM costmeter.pots") if key[:9] in budgets.scopes
    }
    assert {"prepaid", "s"} <= kept
    assert await pool.fetchval("SELECT array_agg(reservation_id) FROM costmeter.holds") == ["live"]
    assert not await pool.fetchval("SELECT count(*) FROM costmeter.reserved WHERE key LIKE '%u2'")
    daily = budgets.scope_of(budgets.in_effect["b"]).key({"user_id": "idle"})
    assert not await pool.fetchval("SELECT count(*) FROM costmeter.pots WHERE key = $1", daily)
    assert await meter.pot() == ("0", "0.2")


async def days_ago(meter, days):
    return await meter.ledger.pool.fetchval("SELECT now()") - timedelta(days)


async def test_releases_at_once_each_get_their_own_answer(meter):
    await meter.budget(limit_usd=100)
    for cost, name, tenant in (
        (1, "a", None),
        (2, "b", "t1"),
        (4, "b", "t2"),
        (8, "c", "t1"),
        (16, "c", None),
    ):
        await meter.reserve(cost, name, tenant_id=tenant)
    asked = {"a": 204, "a?tenant_id=": 204, "a?tenant_id=t1": 404, "b": 409, "c": 204, "d": 404}
    asked["b?after_events=perhaps"] = 400

    answers = await asyncio.gather(*(meter.api.delete(f"/v1/reservations/{each}") for each in asked))

    assert [each.status_code for each in answers] == list(asked.values())
    assert answers[-1].json()["field"] == "after_events"
    assert await meter.pot() == ("0", "14")
