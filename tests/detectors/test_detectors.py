import json
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.detectors import score
from costmeter.operations.verify import verify
from tests.support.ledger import event


def calls(count, usd="0.001", ago=timedelta(), **fields):
    at = datetime.now(UTC) - ago
    return [event(timestamp=at, reported_cost_usd=usd, **fields) for _ in range(count)]


def a_week_of_history():
    return calls(1, ago=timedelta(days=7), user_id="first")


def prompts(count, cached, ago=timedelta()):
    usage = {"input_tokens": 10_000, "cached_input_tokens": cached, "output_tokens": 1}
    return calls(count, ago=ago, feature="chat", usage=usage, usage_format="plain")


async def fired(api):
    return (await api.get("/v1/alerts", params={"kind": "abuse"})).json()["alerts"]


async def allowed(api, **dimensions):
    return (await api.post("/v1/quota/check", json=dimensions)).json()["code"]


DAY, HOURS = timedelta(days=1), timedelta(hours=2)
CASES = {
    "user-spike": (
        lambda: calls(1, "5", DAY, user_id="u") + calls(1, "8.9", user_id="u"),
        {"usd": "0.1", "user_id": "u"},
    ),
    "new-user-burst": (
        lambda: a_week_of_history() + calls(1, "9.99", user_id="u"),
        {"usd": "0.01", "user_id": "u"},
    ),
    "runaway-session": (lambda: calls(19, "1", session_id="s"), {"usd": "1", "session_id": "s"}),
    "agent-loop": (lambda: calls(299, session_id="s"), {"session_id": "s"}),
    "retry-storm": (lambda: calls(29, user_id="u", meter="retry"), {"user_id": "u", "meter": "retry"}),
    "error-storm": (lambda: calls(29, user_id="u", outcome="error"), {"user_id": "u", "outcome": "error"}),
    "output-maximum": (
        lambda: calls(19, user_id="u", outcome="truncated"),
        {"user_id": "u", "outcome": "truncated"},
    ),
}


@pytest.mark.parametrize("name", CASES)
async def test_each_default_detector_fires_once_at_its_line_and_blocks_nobody(ledger, store, api, name):
    just_under, last = CASES[name]
    await store(just_under())
    assert await fired(api) == []
    await store(calls(1, **last))
    await store(calls(1, **last))
    [alert] = await fired(api)
    assert (alert["budget"], bool(alert["evidence"]["buckets"])) == (name, True)
    assert await allowed(api, **alert["subject"]) == "ok"
    assert await verify(ledger) == []


async def test_a_heavy_user_at_their_usual_rate_is_left_alone(store, api):
    await store(calls(1, "100", DAY, user_id="u") + calls(1, "50", user_id="u"))
    assert await fired(api) == []


async def test_nobody_is_new_until_the_ledger_is_as_old_as_the_baseline(store, api):
    await api.patch("/v1/detectors/new-user-burst", json={"block_for": "15m"})
    await store(calls(1, "50", user_id="u", session_id="s"))
    await store(calls(1, ago=6 * DAY, user_id="first") + calls(1, "50", user_id="v"))
    assert [each["budget"] for each in await fired(api)] == ["runaway-session"]
    assert [await allowed(api, user_id=each) for each in "uv"] == ["ok", "ok"]

    await store(a_week_of_history() + calls(1, "50", user_id="w"))
    assert [each["subject"] for each in await fired(api)] == [{"user_id": "w"}, {"session_id": "s"}]
    assert await allowed(api, user_id="w") == "blocked"


async def test_a_cache_collapse_is_judged_against_the_features_own_ratio(ledger, store, api):
    await store(prompts(200, cached=8000, ago=HOURS))
    await store(prompts(60, cached=3000))
    assert await fired(api) == []
    await store(prompts(30, cached=0))
    [alert] = await fired(api)
    assert (alert["budget"], alert["subject"]) == ("cache-collapse", {"feature": "chat"})
    assert (alert["evidence"]["hit_ratio"], alert["evidence"]["usual_hit_ratio"]) == ("0.2", "0.8")
    assert await verify(ledger) == []


async def test_a_feature_that_never_cached_cannot_collapse(store, api):
    await store(prompts(200, cached=0, ago=HOURS))
    await store(prompts(200, cached=0))
    assert await fired(api) == []


async def test_a_detector_can_block_for_a_time_and_be_turned_off(deployment, store, api):
    changed = deployment.run(
        "detectors", "set", "new-user-burst", "--block-for", "15m", "--limit-usd", "2", "--format", "json"
    )
    assert json.loads(changed.stdout)[0]["block_for"] == "15m"
    await store(a_week_of_history() + calls(1, "2", user_id="u"))
    verdict = (await api.post("/v1/quota/check", json={"user_id": "u"})).json()
    assert (verdict["code"], 0 < verdict["retry_after_s"] <= 900) == ("blocked", True)
    assert await allowed(api, user_id="v") == "ok"

    await api.patch("/v1/detectors/new-user-burst", json={"enabled": False})
    await store(calls(1, "50", user_id="v"))
    assert [each["subject"] for each in await fired(api)] == [{"user_id": "u"}]
    await api.delete("/v1/detectors/new-user-burst")
    [again] = [
        each for each in (await api.get("/v1/detectors")).json()["detectors"] if each["type"] == "newcomer"
    ]
    assert (again["enabled"], again["limit_usd"], again["block_for"]) == (True, "10", None)


async def test_a_detector_of_ones_own_counts_history_and_a_wrong_one_names_its_fault(ledger, store, api):
    await store(calls(1, "1", DAY, tenant_id="t"))
    fields = {"type": "spike", "per": ["tenant_id"], "window": "15m", "limit_usd": 1}
    for wrong, cause in [
        ({"per": ["tenant"]}, "tenant_id"),
        ({"window": "day"}, "window"),
        ({"colour": 1}, "colour"),
    ]:
        refused = await api.patch("/v1/detectors/mine", json=fields | wrong)
        assert (refused.status_code, cause in refused.json()["detail"]) == (400, True)
    assert (await api.patch("/v1/detectors/mine", json=fields)).status_code == 200
    await store(calls(1, "2", tenant_id="t"))
    assert [each["budget"] for each in await fired(api)] == ["mine"]
    assert await verify(ledger) == []


def test_planted_abusers_are_caught_and_honest_users_are_not():
    result = score(seed=7, users=300, days=2, each_kind=1)
    assert (result.caught_in_time, result.honest_flagged) == (result.abusers, set())
