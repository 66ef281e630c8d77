from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from costmeter.operations.work import judge

K = 1_000


def pick(figures, expected):
    return {name: figures[name] for name in expected}


def column(result, *names):
    return [tuple(row[name] for name in names) for row in result.rows]


async def test_an_empty_ledger_reports_zeros(report):
    result = await report("group_by=user_id&bucket=day&top=3&include=all")

    assert result.rows == []
    expected = {"cost_usd": 0, "events": 0, "cache_hit_ratio": None, "forecast_usd": None, "units": []}
    assert pick(result.total, expected) == expected


async def test_cache_figures_and_units(priced, store, call, report):
    await store([call(100 * K, 10 * K, read=200 * K, written=100 * K, units={"web_search": 3})])

    total = (await report("include=cache,units")).total

    expected = {
        "cost_usd": D("2.88"),
        "cache_hit_ratio": D("0.5"),
        "cache_saving_usd": D("1.55"),  # reads saved 1.80, writes cost 0.25 more
        "effective_input_rate_usd": D("6.125"),
    }
    assert pick(total, expected) == expected
    assert [tuple(each.values()) for each in total["units"]] == [
        ("cache_read", 200 * K, D("0.2")),
        ("cache_write", 100 * K, D("1.25")),
        ("input", 100 * K, D("1")),
        ("output", 10 * K, D("0.4")),
        ("web_search", 3, D("0.03")),
    ]


async def test_the_meters_add_up_and_the_shares_are_of_the_total(priced, store, call, event, report):
    await store(
        [
            call(100 * K, 25 * K, input_parts={"prefix": 1, "payload": 1, "growth": 2}),
            call(100 * K, meter="payload", reasoning=25 * K, outcome="truncated"),
            call(100 * K, 25 * K, meter="retry", outcome="error"),
            call(100 * K, 25 * K, meter="offline", is_estimated=True),
            call(550 * K, units={"web_search": 100}),
            event(model="no-card", units={"input": 5}),
        ]
    )

    total = (await report("include=meters,shares")).total

    meters = {"prefix_usd": D("0.25"), "payload_usd": D("1.25"), "growth_usd": D("0.5"), "output_usd": 2}
    meters |= {"retry_usd": 2, "offline_usd": 2, "unsplit_usd": 12}
    assert pick(total, meters) == meters
    assert (total["cost_usd"], total["events"], total["events_without_cost"]) == (20, 6, 1)
    shares = dict.fromkeys(["retry_share", "failed_share", "truncated_share", "estimated_share"], D("0.1"))
    shares |= {"reasoning_share": D("0.05"), "long_context_share": D("0.6"), "cancelled_share": 0}
    assert pick(total, shares) == shares


async def test_top_ranks_over_the_period_and_the_rest_makes_each_bucket_add_up(store, event, report):
    spend = [
        ("01", "ann", 5),
        ("01", None, 9),
        ("01", "cy", 1),
        ("02", "ann", 1),
        ("02", "bo", 3),
        ("03", "cy", 1),
    ]
    await store(
        [event(timestamp=f"2026-05-{day}T12:00:00Z", user_id=u, reported_cost_usd=c) for day, u, c in spend]
    )

    result = await report("group_by=user_id&top=2&bucket=day&include=units,averages")

    days = [
        (start.day, *rest) for start, *rest in column(result, "period_start", "user_id", "rest", "cost_usd")
    ]
    assert days == [
        (1, None, False, 9),
        (1, "ann", False, 5),
        (1, None, True, 1),
        (2, "ann", False, 1),
        (2, None, True, 3),
        (3, None, True, 1),
    ]
    assert [row["units"][0]["cost_usd"] for row in result.rows] == [9, 5, 1, 1, 3, 1]
    assert result.total["cost_usd"] == 20


async def test_top_of_two_dimensions_keeps_only_those_pairs(store, event, report):
    pairs = [("a", "u", 9), ("b", None, 8), ("a", None, 2), ("b", "u", 1)]
    await store(
        [event(feature=feature, user_id=user, reported_cost_usd=cost) for feature, user, cost in pairs]
    )

    result = await report("group_by=feature,user_id&top=2")

    assert column(result, "feature", "user_id", "cost_usd") == [
        ("a", "u", 9),
        ("b", None, 8),
        (None, None, 3),
    ]


async def test_pages_cover_every_group_once_under_one_total(store, event, report):
    await store([event(user_id=f"u{number}", reported_cost_usd=number % 3) for number in range(7)])

    seen, cursor = [], ""
    while cursor is not None:
        page = await report(
            f"group_by=user_id&order_by=cost_usd:asc,-user_id&limit=3&include=units&cursor={cursor}"
        )
        assert page.total["cost_usd"] == 6
        seen += [row["user_id"] for row in page.rows]
        cursor = page.next_cursor

    assert seen == ["u6", "u3", "u0", "u4", "u1", "u5", "u2"]


async def test_sub_features_roll_up(store, event, report):
    await store([event(feature=name) for name in ("a", "a.b", "a.b.c", "ab", "z.y")])

    assert column(await report("group_by=feature&feature_depth=1"), "feature", "events") == [
        ("a", 3),
        ("ab", 1),
        ("z", 1),
    ]
    assert column(await report("group_by=feature&feature_depth=2&top=1"), "feature", "events") == [
        ("a.b", 2),
        (None, 3),
    ]
    assert (await report("feature=a")).total["events"] == 3


async def test_filters_are_spelled_as_events_are(priced, store, call, event, report):
    long_id = "x" * 300
    await store([call(1, model="Large-V2", user_id=long_id), event(provider="aws", service_tier="batch")])

    asked = ["model=+LARGE-v2", "provider=acme&model=large-v2", "provider=Bedrock", "service_tier=default"]
    asked += [f"user_id={long_id}", "user_id=", "tags.plan=&provider=aws", "service_tier=BATCH"]
    assert {each: (await report(each)).total["events"] for each in asked} == dict.fromkeys(asked, 1)
    assert (await report("provider=aws&provider=acme")).total["events"] == 2


async def test_a_running_month_is_compared_with_as_much_of_the_last(store, event, report):
    spend = [
        ("04-02", "kept", 4),
        ("04-03", "gone", 2),
        ("04-20", "kept", 100),
        ("05-02", "kept", 5),
        ("05-03", "new", 3),
    ]
    await store(
        [event(timestamp=f"2026-{day}T12:00:00Z", feature=f, reported_cost_usd=c) for day, f, c in spend]
    )
    now = datetime(2026, 5, 10, tzinfo=UTC)

    result = await report("period=this-month&group_by=feature&include=previous&order_by=change_usd", now)
    daily = await report("period=this-month&bucket=day&include=previous", now)

    assert column(result, "feature", "previous_cost_usd", "change_usd", "change_ratio") == [
        ("new", 0, 3, None),
        ("kept", 4, 1, D("0.25")),
        ("gone", 2, -2, -1),
    ]
    assert (result.total["previous_cost_usd"], result.total["change_usd"]) == (6, 2)
    assert column(daily, "cost_usd", "previous_cost_usd") == [(5, 4), (3, 2)]


async def test_the_forecast_carries_on_at_the_last_weeks_pace(store, event, report):
    start = datetime(2026, 4, 25, tzinfo=UTC)
    days = [start + timedelta(days=each, hours=1) for each in range(16)]
    await store([event(timestamp=day, feature="steady", reported_cost_usd=2) for day in days])
    await store([event(timestamp="2026-05-01T05:00:00Z", feature="once", reported_cost_usd=7)])

    result = await report(
        "period=this-month&group_by=feature&top=1&include=forecast", datetime(2026, 5, 11, tzinfo=UTC)
    )

    assert column(result, "month_to_date_usd", "forecast_usd") == [(20, 62), (7, 7)]
    assert result.total["forecast_usd"] == 69


async def test_averages_count_only_spend_that_names_the_thing(store, event, report):
    await store(
        [
            event(request_id="r1", session_id="s1", user_id="ann", reported_cost_usd=1),
            event(request_id="r1", session_id="s1", user_id="ann", reported_cost_usd=2),
            event(request_id="r2", session_id="s1", reported_cost_usd=5),
            event(usage=None),
        ]
    )

    total = (await report("include=averages")).total

    expected = {"cost_per_request_usd": 4, "cost_per_session_usd": 8, "cost_per_user_usd": 3}
    expected |= {"cost_per_feature_usd": 8, "cost_per_event_usd": D("2.666666666667"), "distinct_requests": 2}
    assert pick(total, expected) == expected


async def test_cost_per_accepted_outcome_includes_rejected_work(ledger, store, event, report):
    await store(
        [
            event(unit_of_work="w1", feature="parse", reported_cost_usd=2),
            event(unit_of_work="w1", feature="repair", accepted=True),
            event(unit_of_work="w2", feature="parse", reported_cost_usd=4, accepted=True),
            event(unit_of_work="w3", feature="parse", reported_cost_usd=50),
            event(feature="lone", accepted=True),
            event(feature="other", reported_cost_usd=100),
        ]
    )
    await judge(ledger, "w2", False)

    result = await report("group_by=feature&order_by=feature&include=work")

    assert column(result, "feature", "accepted_units", "cost_per_accepted_usd") == [
        ("lone", 1, 1),
        ("other", 0, None),
        ("parse", 1, 6),
        ("repair", 1, 1),
    ]
    expected = {"accepted_units": 2, "rejected_units": 1, "unjudged_units": 1, "unjudged_usd": 50}
    assert pick(result.total, expected) == expected
    assert result.total["cost_per_accepted_usd"] == 4


@pytest.mark.parametrize("first", [True, False])
async def test_the_later_verdict_wins(ledger, store, event, report, first):
    await judge(ledger, "w", not first)
    await judge(ledger, "w", first)
    await store([event(unit_of_work="w", accepted=not first, timestamp="2026-01-01T00:00:00Z")])
    assert (await report("include=work")).total["accepted_units"] == first

    await store([event(unit_of_work="w", accepted=not first)])
    assert (await report("period=2026-01&include=work")).total["accepted_units"] == (not first)


async def test_input_follows_the_output_meter_unless_it_has_parts(api, store, event):
    call = {
        "provider": "openai",
        "model": "gpt-4o",
        "meter": "output",
        "units": {"input": 10**6, "output": 10**5},
    }
    await store([event(**call), event(**call, input_parts={"prefix": 1})])
    total = (await api.get("/v1/costs?include=meters")).json()["total"]
    assert [total[f"{name}_usd"] for name in ("output", "prefix", "unsplit")] == ["4.5", "2.5", "0"]


async def test_a_verdict_counts_from_outside_the_filter_and_the_page(ledger, store, event, report):
    await store(
        [
            event(
                unit_of_work="w1",
                user_id="ann",
                feature="a",
                accepted=False,
                timestamp="2026-01-01T00:00:00Z",
            ),
            event(unit_of_work="w1", feature="a", accepted=True, timestamp="2026-01-02T00:00:00Z"),
            event(
                unit_of_work="w1", user_id="ann", feature="a", tenant_id="t", timestamp="2026-01-03T00:00:00Z"
            ),
            event(unit_of_work="w2", user_id="ann", feature="b", timestamp="2026-01-03T00:00:00Z"),
        ]
    )
    await judge(ledger, "w2", False)

    result = await report("period=2026-01&user_id=ann&group_by=feature&limit=1&include=work,averages")

    counts = ("accepted_units", "rejected_units", "unjudged_units", "distinct_features")
    assert column(result, "feature", *counts) == [("a", 1, 0, 1, 1)]
    assert [result.total[name] for name in counts] == [1, 1, 1, 2]
