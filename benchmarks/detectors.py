"""How well the default detectors tell abusers from honest users, on synthetic traffic.

The calls go through the workers' counting code a second at a time, with the pots in a dict. A pattern is
established when a plain sliding window, worked out here, first meets the detector's documented condition.
An abuser whose pattern never is counts as missed.
"""

import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import groupby

from msgspec.structs import replace

from benchmarks.abuse_traffic import DAY, KINDS, Abuser, Call, generate
from benchmarks.result import Result, print_table
from costmeter import money
from costmeter.alerts import Alert
from costmeter.budgets.budget_set import BudgetSet
from costmeter.budgets.detector import BUILT_IN
from costmeter.budgets.detector_rules import rules_for
from costmeter.budgets.movement import Movement
from costmeter.pricing.book import PriceBook
from costmeter.pricing.row import make_row
from costmeter.usage.event import Event

SEEDS = (101, 202, 303)  # the defaults were tried on seed 1
DETECTORS = dict(zip(KINDS, BUILT_IN, strict=True))
LIMITS: dict[str, tuple[int, int, Callable[[Call], int]]] = {
    "spike": (900, 5_000_000, lambda call: call.micro_usd),
    "newcomer": (900, 10_000_000, lambda call: call.micro_usd),
    "session": (600, 20_000_000, lambda call: call.micro_usd),
    "loop": (300, 300, lambda call: 1),
    "retries": (60, 30, lambda call: call.meter == "retry"),
    "errors": (60, 30, lambda call: call.outcome == "error"),
    "truncation": (600, 20, lambda call: call.outcome == "truncated"),
    "cache": (300, 250_000, lambda call: call.input_tokens - call.cached_tokens),
}


@dataclass
class Score:
    abusers: int
    caught_in_time: int
    seconds_from_onset: list[float]
    honest_flagged: set[str]


def score(seed: int, users: int, days: int, each_kind: int) -> Score:
    """Honest users are judged on the last day, once the days before have given them a history."""
    traffic = generate(seed, users, days, each_kind)
    planted = defaultdict(list)
    for call in traffic.calls:
        if call.user.startswith("bad-"):
            planted[call.user].append(call)
    first, honest = {}, set()
    for alert in _alerts(traffic.calls):
        [(dimension, name)], at = alert.subject.items(), alert.created_at.timestamp()
        if name.startswith("bad-"):
            first.setdefault((alert.budget, (dimension, name)), at)
        elif traffic.last_day <= at < traffic.last_day + DAY:
            honest.add(name.split("-")[0])
    result = Score(len(traffic.abusers), 0, [], honest)
    for abuser in traffic.abusers:
        caught, due = (
            first.get((DETECTORS[abuser.kind], abuser.subject)),
            _established(abuser, planted[abuser.subject[1]]),
        )
        if caught and due and abuser.onset <= caught <= due + 5:
            result.caught_in_time += 1
            result.seconds_from_onset.append(caught - abuser.onset)
    return result


def _alerts(calls: list[Call]) -> Iterator[Alert]:
    prices, now = PriceBook(), datetime.now(UTC)
    rules = rules_for(BUILT_IN.values(), prices)
    for number, rule in enumerate(rules, 1):
        rule.budget_id = number
    blank = Event("", now, "acme", "m", {})
    budgets, template, pots = BudgetSet(rules), make_row(blank, prices.price(blank), now), defaultdict(dict)
    for second, batch in groupby(calls, lambda call: int(call.at)):
        rows = [
            replace(
                template,
                timestamp=datetime.fromtimestamp(call.at, UTC),
                user_id=call.user,
                session_id=call.session,
                feature=call.feature,
                cost_usd=Decimal(call.micro_usd).scaleb(-6),
                input_tokens=call.input_tokens,
                cached_input_tokens=call.cached_tokens,
                outcome=call.outcome,
                meter=call.meter,
            )
            for call in batch
        ]
        with money.exact():
            movement = Movement(budgets, rows, [], datetime.fromtimestamp(second + 1, UTC))
            movement.advance(movement.keys, [pots[key] for key in movement.keys])
        yield from (alert for effects in movement.effects.values() for alert in effects.alerts)


def _established(abuser: Abuser, calls: list[Call]) -> float | None:
    length_s, limit, amount = LIMITS[abuser.kind]
    before = [call for call in calls if call.at < abuser.onset]
    if abuser.kind == "spike":
        limit = max(limit, 20 * sum(map(amount, before)) * length_s / (7 * DAY / 60))
    window, total, tokens = deque(), 0, 0
    usual_ratio = sum(call.cached_tokens for call in before) / (
        sum(call.input_tokens for call in before) or 1
    )
    for call in calls:
        window.append(call)
        total, tokens = total + amount(call), tokens + call.input_tokens
        while window[0].at <= call.at - length_s:
            gone = window.popleft()
            total, tokens = total - amount(gone), tokens - gone.input_tokens
        collapsed = abuser.kind != "cache" or (len(window) >= 50 and 3 * (1 - total / tokens) <= usual_ratio)
        if call.at >= abuser.onset and total >= limit and collapsed:
            return call.at
    return None


def measure(quick: bool) -> list[Result]:
    users, days, each_kind = (500, 2, 1) if quick else (10_000, 4, 5)
    scores = [score(seed, users, days, each_kind) for seed in SEEDS]
    abusers, caught = sum(each.abusers for each in scores), sum(each.caught_in_time for each in scores)
    flagged = sum(len(each.honest_flagged) for each in scores)
    delays = [delay for each in scores for delay in each.seconds_from_onset]
    return [
        Result(
            "Abusers caught within 5 s of the pattern",
            100 * caught / abusers,
            "%",
            at_least=95,
            note=f"synthetic; {caught} of {abusers}; median {statistics.median(delays):.0f} s from onset",
        ),
        Result(
            "Honest users flagged in a day",
            100 * flagged / (users * len(scores)),
            "%",
            at_most=0.1,
            note=f"synthetic; {flagged} in {len(scores)} runs of {users:,} users",
        ),
    ]


if __name__ == "__main__":
    print_table(measure(quick=False))
