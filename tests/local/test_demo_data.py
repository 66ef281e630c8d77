from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice
from random import Random

from costmeter.local.demo import load_history
from costmeter.local.demo.history import history_start, mark_covered
from costmeter.local.demo.live import ticks
from costmeter.local.demo.rhythm import past_events

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
DAY = timedelta(days=1)


def test_a_period_has_the_same_events_however_it_is_cut():
    cut = MONDAY + timedelta(hours=15, minutes=1)
    whole = list(past_events(MONDAY, MONDAY + DAY, MONDAY))
    parts = [*past_events(MONDAY, cut, MONDAY), *past_events(cut, MONDAY + DAY, MONDAY)]
    assert sorted(event["event_id"] for event in parts) == sorted({event["event_id"] for event in whole})


def test_history_holds_all_of_last_month_and_31_days():
    assert history_start(datetime(2026, 1, 20, 9, tzinfo=UTC)) == datetime(2025, 12, 1, tzinfo=UTC)
    assert history_start(MONDAY) == datetime(2026, 1, 30, tzinfo=UTC)


def test_afternoons_and_weekdays_are_busier():
    times = [event["timestamp"] for event in past_events(MONDAY, MONDAY + 7 * DAY, MONDAY)]
    by_hour, by_day = Counter(at.hour for at in times), Counter(at.weekday() for at in times)
    assert by_hour[15] > 3 * by_hour[3]
    assert by_day[1] > 2 * by_day[6]


def test_the_runaway_stops_and_ordinary_traffic_goes_on():
    features = [[event.get("feature") for event in tick] for tick in islice(ticks(Random(1), MONDAY), 4000)]
    assert sum(tick.count("chat.agent") for tick in features[:20]) == 60
    assert not any("chat.agent" in tick for tick in features[20:])
    assert any(features[3000:])


async def test_a_later_start_fills_only_the_gap_and_leaves_the_budgets_alone(ledger, tmp_path):
    stopped_at = datetime.now(UTC) - DAY
    mark_covered(tmp_path, stopped_at)
    await load_history(ledger, tmp_path)
    first = await ledger.pool.fetchval("SELECT min(timestamp) FROM costmeter.costs")
    assert stopped_at <= first < stopped_at + timedelta(hours=3)
    assert not await ledger.pool.fetchval("SELECT count(*) FROM costmeter.budgets WHERE kind = 'budget'")
