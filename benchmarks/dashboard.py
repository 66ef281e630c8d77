"""Every page of the dashboard, on a month of rows.

    python -m benchmarks.dashboard [--quick | DATABASE_URL]

A DATABASE_URL must name a ledger that `big_ledger` has filled. Pages are drawn as on the last evening of
its month, when "this month" is at its longest.
"""

import asyncio
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import httpx2

from benchmarks import big_ledger
from benchmarks.result import Result, print_table
from benchmarks.stack import deployment
from costmeter.alerts import Alert
from costmeter.api.app import open_app
from costmeter.api.server import ApiSettings
from costmeter.budgets.definition import Budget
from costmeter.ledger import alerts
from costmeter.operations import budgets, keys, reconcile
from costmeter.operations.ingest import Record, prepare, store_batch
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.reconcile.request import ReconcileRequest
from tests.support.deployments import Deployment

LIMIT_MS = 300
PAGES = {
    "overview": "/",
    "overview, by model": "/?stack=model",
    "explore": "/explore",
    "explore, by model": "/explore?group_by=model",
    "explore, by user": "/explore?group_by=user_id",
    "explore, by tenant": "/explore?group_by=tenant_id",
    "explore, by tag": "/explore?group_by=tags.plan",
    "the busiest feature's users": "/explore?feature=chat",
    "a user's sessions": "/explore?feature=chat&user_id=u5000",
    "a session's requests": "/explore?session_id={session_id}",
    "a request's calls": "/explore/calls?request_id={request_id}",
    "one call": "/call?event_id={event_id}",
    "the latest calls": "/explore/calls",
    "what changed": "/explore/changes",
    "meters": "/explore/meters",
    "caching": "/explore/caching",
    "outcomes": "/explore/outcomes",
    "budgets": "/budgets",
    "a budget's pots": "/budget?name=bench-users",
    "a budget's form": "/budget/edit?name=bench-users",
    "a user": "/subject?user_id=u5000",
    "the busiest user, with 2% of all calls": "/subject?user_id=u0",
    "blocks": "/blocks",
    "alerts": "/alerts",
    "an alert": "/alert?id=al_bench",
    "reconciliations": "/reconciliation",
    "a reconciliation": "/reconciliation/run?id={run_id}",
    "missing prices": "/prices",
    "price cards": "/prices/cards",
    "dead letters": "/dead-letters",
    "a dead letter": "/dead-letter?id={dead_letter_id}",
}
FROM_THE_ROWS = {
    "the users who moved spend, fetched after its page": "/explore/changes?rows=yes",
    "a week's outcomes, fetched after their page": "/explore/outcomes?rows=yes",
}
"""No rollup holds these, so they take longer as the ledger grows."""

_LAST_ROW = """SELECT * FROM costmeter.costs WHERE timestamp < date_trunc('month', now(), 'UTC')
    ORDER BY timestamp DESC LIMIT 1"""
_BUDGETS = [
    Budget.model_validate({"name": f"bench-{name}", "per": per, "window": "lifetime", "limit_usd": 500})
    for name, per in {"users": ["user_id"], "tenants": ["tenant_id"], "all": []}.items()
]


def measure(quick: bool) -> list[Result]:
    count = 30_000 if quick else 10_000_000
    with deployment() as made:
        return asyncio.run(_on(made.database_url, f"{count:,} rows", count))


def timings(filled: Deployment, rows: int) -> list[Result]:
    """The API runs in this process, so that its clock can be set."""
    return asyncio.run(_on(filled.database_url, f"{rows:,} rows"))


async def _on(url: str, note: str, fill_with: int = 0) -> list[Result]:
    async with open_ledger(url, 16, query_timeout_s=300) as ledger:
        if fill_with:
            await big_ledger.fill(ledger, fill_with)
        return await pages(ledger, note)


async def pages(ledger: Ledger, note: str) -> list[Result]:
    """On a filled ledger with 8 or more connections. It gains keys, an alert, a run and a dead letter."""
    last = dict(await ledger.pool.fetchrow(_LAST_ROW))
    names = last | await _furnish(ledger, last["timestamp"])
    cases = [(what, path, None, LIMIT_MS) for what, path in PAGES.items()]
    cases += [("overview, for a tenant's key", "/", "t7", LIMIT_MS)]
    cases += [(what, path, None, None) for what, path in FROM_THE_ROWS.items()]
    results = []
    with patch("costmeter.api.dashboard.rendering.now", lambda: last["timestamp"] - timedelta(hours=5)):
        async with open_app(ledger, ApiSettings()) as app:
            for what, path, tenant_id, limit_ms in cases:
                key = await keys.create(ledger, "benchmark", ["read" if tenant_id else "admin"], tenant_id)
                client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://api")
                client.cookies["costmeter_session"] = await keys.issue_token(ledger, key, "session")
                took_ms = await _median_ms(client, path.format_map(names))
                results.append(Result(f"Page: {what}", took_ms, "ms", at_most=limit_ms, note=note))
    for budget in _BUDGETS:
        await budgets.remove(ledger, budget.name, "benchmark")
    return results


async def _furnish(ledger: Ledger, moment: datetime) -> dict[str, object]:
    """Something for each page to show, and a pot for every user."""
    await budgets.apply(ledger, _BUDGETS, "benchmark")
    now = datetime.now(UTC)
    await store_batch(ledger, prepare([Record(b"{}", now, "benchmark")], (await ledger.current()).prices))
    evidence = {"buckets": [{"start": str(now + timedelta(seconds=n)), "amount": "1"} for n in range(60)]}
    alert = Alert(
        alert_id="al_bench", kind="abuse", budget="a", message="", evidence=evidence, created_at=now
    )
    async with ledger.pool.acquire() as conn:
        await alerts.add(conn, [alert])
        letter = await conn.fetchval("SELECT min(dead_letter_id) FROM costmeter.dead_letters")
    day = {"from": moment.date() - timedelta(days=1), "to": moment.date()}
    asked = ReconcileRequest.of({"total": "100", "provider": "openai", "allow_incomplete": True, **day})
    run = await reconcile.reconcile(ledger, [], asked, "benchmark")
    return {"run_id": run.run_id, "dead_letter_id": letter}


async def _median_ms(client: httpx2.AsyncClient, address: str) -> float:
    times: list[float] = []
    while len(times) < 5 and sum(times) < 4:
        started = time.perf_counter()
        (await client.get(address)).raise_for_status()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


if __name__ == "__main__":
    given = sys.argv[1] if sys.argv[1:] else ""
    print_table(asyncio.run(_on(given, "")) if "://" in given else measure(quick=given == "--quick"))
