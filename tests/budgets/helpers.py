"""Two ways to drive budgets: over HTTP on real Postgres, and in memory with the time in hand."""

import json
import uuid
from datetime import UTC, datetime

from costmeter import money
from costmeter.budgets.account import Account
from costmeter.budgets.budget_set import BudgetSet
from costmeter.budgets.call import Call
from costmeter.budgets.check import Check
from costmeter.budgets.definition import Budget
from costmeter.budgets.holds import Totals
from costmeter.budgets.judge import Books, Judge
from costmeter.budgets.movement import Movement
from costmeter.budgets.pot import decode_pots, encode_rows
from costmeter.budgets.rule import Rule
from costmeter.budgets.windows import to_ms
from costmeter.operations import pots
from costmeter.pricing.book import PriceBook
from costmeter.pricing.row import make_row
from costmeter.usage.read import read_event
from tests.support.ledger import event, store_events

NO_PRICES = PriceBook()


def at(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def zone_at_midday():
    """A zone whose day will not end while a test runs."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


def paid(cost, **fields):
    return event(**{"user_id": "u1", "reported_cost_usd": cost} | fields)


def row(cost, timestamp, **fields):
    read = read_event(json.dumps(paid(cost, timestamp=timestamp, **fields)).encode(), timestamp)
    return make_row(read, NO_PRICES.price(read), timestamp)


class Meter:
    """Unless told otherwise, the user is u1 and the budget is `b`: $1 a day for each user."""

    def __init__(self, api, ledger):
        self.api = api
        self.ledger = ledger

    async def budget(self, name="b", **fields):
        limit = {} if fields.keys() & {"limit_tokens", "limit_requests"} else {"limit_usd": 1}
        body = {"per": ["user_id"], "window": "day", "timezone": zone_at_midday(), **limit, **fields}
        answer = await self.api.put(f"/v1/budgets/{name}", json=body)
        assert answer.status_code == 200, answer.text

    async def spend(self, *costs, **fields):
        await store_events(self.ledger, [paid(cost, **fields) for cost in costs])

    async def check(self, **fields):
        answer = await self.api.post("/v1/quota/check", json={"user_id": "u1", **fields})
        assert answer.status_code == 200, answer.text
        return answer.json()

    async def pot(self, name="b", **fields):
        """What is spent and what is held."""
        [pot] = [each for each in (await self.check(**fields))["budgets"] if each["name"] == name]
        return pot["spent"], pot["held"]

    async def reserve(self, cost, reservation_id=None, **fields):
        body = {"user_id": "u1", "estimate": {"cost_usd": cost}, **fields}
        body["reservation_id"] = reservation_id or uuid.uuid4().hex
        return await self.api.post("/v1/reservations", json=body)

    async def set(self, action, name="b", **fields):
        body = {"subject": {"user_id": "u1"}, **fields}
        answer = await self.api.post(f"/v1/budgets/{name}/subjects/{action}", json=body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    async def alerts(self, kind="budget"):
        """Oldest first."""
        return (await self.api.get("/v1/alerts", params={"kind": kind})).json()["alerts"][::-1]

    async def watermark(self, ahead_s):
        """Stand in for a worker that has counted everything up to this many seconds from now."""
        query = "UPDATE costmeter.progress SET as_of = clock_timestamp() + $1 * interval '1 second'"
        await self.ledger.pool.execute(query, ahead_s)
        await pots.upkeep(self.ledger)


class Memory:
    """The engine with a dict for a ledger. States pass through their stored form."""

    def __init__(self, *budgets, **fields):
        self.states = {}
        self.alerts = []
        self.define(*budgets, **fields)

    def define(self, *budgets, **fields):
        budgets = budgets or [{"name": "b", "per": ["user_id"], "limit_usd": 1, **fields}]
        self.budgets = BudgetSet(Rule(i, Budget(**each), NO_PRICES) for i, each in enumerate(budgets, 1))

    def count(self, added, now, removed=()):
        """Returns the alerts that this raised."""
        with money.exact():
            movement = Movement(self.budgets, added, removed, now)
            movement.advance(movement.keys, rows := list(map(self._pots, movement.keys)))
        self.states |= {key: encode_rows([pots]) for key, pots in zip(movement.keys, rows, strict=True)}
        raised = [alert for each in movement.effects.values() for alert in each.alerts]
        self.alerts += raised
        return raised

    def spend(self, cost, when, now=None, **fields):
        """Returns the thresholds that this crossed."""
        return [str(each.threshold) for each in self.count([row(cost, when, **fields)], now or when)]

    def check(self, now, **fields):
        call = Call(Check(**{"user_id": "u1", **fields}), None, self.budgets, NO_PRICES, now)
        books = Books(now, now, {key: self._pots(key) for key in call.scopes}, Totals(), {})
        with money.exact():
            return Judge(self.budgets, books).check(call)

    def edit(self, change, now, name="b", subject=None):
        rule = self.budgets.in_effect[name]
        key = self.budgets.scope_of(rule).key(subject or {"user_id": "u1"})
        stored = self._pots(key)
        with money.exact():
            change(account := Account(rule, stored.get(rule.budget_id)))
            self.states[key] = encode_rows([stored | {rule.budget_id: account.close(to_ms(now))}])

    def _pots(self, key):
        return decode_pots(self.states.get(key, "{}"))
