"""What pages show, and to whom."""

import csv
import html
import io
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from costmeter.api.app import all_routes
from costmeter.api.dashboard import charts, sheets, words
from costmeter.api.dashboard.page import Page
from costmeter.budgets.definition import Budget
from costmeter.budgets.subject import Blocking
from costmeter.operations import alerts, budgets, paging, periods, subjects
from costmeter.reconcile.closing import Closing
from tests.dashboard.world import MARKUP, VIEWS, furnish


def text(answer):
    return " ".join(html.unescape(re.sub("<.*?>", " ", answer.text, flags=re.S)).split())


def links(answer):
    return [html.unescape(each) for each in re.findall('<a [^>]*href="(/.*?)"', answer.text)]


def sheet(answer):
    assert answer.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(answer.text)))


def as_csv(address):
    return f"{address}{'&' if '?' in address else '?'}format=csv"


async def test_every_page_shows_markup_as_text_and_has_a_safe_csv_and_working_links(ledger, admin):
    showing, rest = await furnish(ledger)
    pages = {route.path for route in all_routes() if isinstance(route, Page) and "GET" in route.methods}
    not_pages = {"/static/{name}", "/explore/filter", "/explore/calls.csv"}
    assert {urlsplit(address).path for address in showing + rest} == pages - not_pages
    kinds = {}
    for address in showing + rest:
        answer = await admin.get(address)
        assert answer.status_code == 200 and "<img src=x" not in answer.text, address
        assert address in rest or "<img src=x id=injected>" in text(answer), address
        kinds |= {re.sub("=[^&]*", "", each): each for each in links(answer)}
        if not address.startswith(("/login", "/budget/edit")):
            rows = sheet(await admin.get(as_csv(address), follow_redirects=True))
            assert rows and not any(cell.startswith("=") for row in rows for cell in row.values()), address
    for address in kinds.values():
        assert (await admin.get(address, follow_redirects=True)).status_code == 200, address


async def test_a_read_key_is_shown_no_controls(ledger, signed_in):
    (showing, rest), reader = await furnish(ledger), await signed_in("read")
    for address in showing + rest[:-1]:
        answer = await reader.get(address)
        assert answer.status_code == (403 if address.startswith(("/dead-letter?", "/budget/edit")) else 200)
        assert re.findall('method="post" action="(.*?)"', answer.text) == ["/logout"], address
        assert not [each for each in links(answer) if each.startswith(("/budget/edit", "/dead-letter?"))]


async def test_a_tenant_sees_only_its_own_on_every_page_and_csv(ledger, signed_in, store, event):
    scopes = {"everyone-secret": [], "users-secret": ["user_id"], "own": ["tenant_id", "user_id"]}
    made = [Budget(name=name, per=per, window="24h", limit_usd=1) for name, per in scopes.items()]
    await budgets.apply(ledger, made, "test")
    theirs = {"tenant_id": "theirs", "feature": "secret", "model": "secret", "reported_cost_usd": "7777"}
    await store(
        [
            event(tenant_id="mine", user_id="both", reported_cost_usd="3"),
            event(**theirs, user_id="both", event_id="e2"),
            event(**theirs, user_id="secret", session_id="secret"),
        ]
    )
    for subject in ({"user_id": "both"}, {"tenant_id": "theirs", "user_id": "both"}):
        await subjects.block(ledger, Blocking(subject=subject, reason="secret"), "test")
    tenant = await signed_in("read", tenant_id="mine")
    seen = [
        "/",
        "/?stack=model",
        "/budgets",
        "/blocks",
        "/alerts",
        "/alerts?tenant_id=theirs",
        "/budget?name=own",
    ]
    seen += ["/budget?name=own&tenant_id=theirs&user_id=both", "/subject?user_id=both"]
    seen += ["/subject?tenant_id=theirs", "/subject?tenant_id=theirs&user_id=both"]
    seen += [f"/explore{view}?{asked}" for view in VIEWS for asked in ("rows=yes", "tenant_id=theirs")]
    for address in (*seen, *map(as_csv, seen)):
        answer = await tenant.get(address, follow_redirects=True)
        assert answer.status_code == 200, address
        assert not re.search(r"secret|\b(7,?777|7,?780|15,?55[47])\b", text(answer)), address
    assert "Today $3.00" in text(await tenant.get("/"))
    alert = (await alerts.list_alerts(ledger, tenant_id="theirs")).alerts[0]
    for address in ("/call?event_id=e2", f"/alert?id={alert.alert_id}", "/budget?name=users-secret"):
        assert [(await tenant.get(each)).status_code for each in (address, as_csv(address))] == [404, 404]
    for address in (
        "/prices",
        "/prices/cards",
        "/dead-letters",
        "/reconciliation",
        "/reconciliation/run?id=1",
    ):
        assert (await tenant.get(address)).status_code == 403
        assert address not in links(await tenant.get("/"))


async def test_an_empty_ledger_says_how_to_send_the_first_event(admin, store):
    for address in ("/", *(f"/explore{view}" for view in VIEWS)):
        page = await admin.get(address)
        assert "Send your first event" in page.text, address
    for address in ("/budgets", "/blocks", "/alerts", "/prices", "/dead-letters", "/reconciliation"):
        assert 'class="empty"' in (await admin.get(address)).text, address
    example = re.search("--json '(.*?)'", text(page))[1]
    assert (await store([example.encode()])).rows == 1
    assert "$0.00036 in the last 30 days" in text(await admin.get("/subject?user_id=u_17"))


async def test_rows_lead_from_a_feature_to_one_calls_price_lines(admin, store, event):
    ids = {"feature": "chat.title", "user_id": "a/b", "session_id": "s 1", "request_id": "r&1"}
    await store([event(**ids, provider="openai", model="gpt-4o", units={"input": 3})])
    page = await admin.get("/explore?period=7d")
    for name in ("chat", "a/b", "s 1", "r&1", ""):
        address, shown = re.search('<th scope="row"[^>]*><a href="(.*?)">(.*?)</a>', page.text).groups()
        assert name in html.unescape(shown)
        page = await admin.get(html.unescape(address))
    assert "input 3 $2.5 a million \N{MULTIPLICATION SIGN} 1 $0.0000075" in text(page)


async def test_views_compare_periods_and_their_csv_has_every_digit(admin, store, event):
    def call(day, feature, cost):
        return event(
            timestamp=datetime(2025, 3, day, 12, tzinfo=UTC), feature=feature, reported_cost_usd=cost
        )

    await store([call(3, "chat", "2"), call(4, "chat", "5.000000001"), call(4, "search", "0.0004")])
    assert "chat $5.00 >99% $2.00 +$3.00" in text(await admin.get("/explore?period=2025-03-04"))
    rows = sheet(await admin.get("/explore?period=2025-03-04&format=csv"))
    assert [(row["feature"], row["change_usd"]) for row in rows] == [
        ("chat", "3.000000001"),
        ("search", "0.0004"),
    ]
    assert "Spend rose by $3.00" in text(await admin.get("/explore/changes?period=2025-03-04"))
    added = await admin.get("/explore/filter?view=/explore&period=2025-03&dimension=feature&value=search")
    assert added.headers["location"] == "/explore?period=2025-03&feature=search"


async def test_meters_caching_and_outcomes_show_the_reports_figures(admin, store, event):
    call = {"provider": "openai", "model": "gpt-4o", "units": {"input": 10**6, "cache_read": 10**6}}
    await store([event(**call, accepted=True), event(**call, accepted=False, meter="retry")])
    expected = {
        "meters?": "Retries $3.75 50%",
        "caching?": "Saved by caching $2.50 After paying for writes Hit ratio 50%",
        "outcomes?rows=yes&": "Cost per accepted outcome $7.50",
    }
    for view, figures in expected.items():
        assert figures in text(await admin.get(f"/explore/{view}period=7d"))


async def test_a_closed_period_says_what_came_after_it(admin, ledger, store, event):
    await store([event(timestamp="2025-03-03T12:00:00Z", request_count=40)])
    await periods.close(ledger, Closing(name="2025-03", allow_incomplete=True), "test")
    await store([event(timestamp="2025-03-04T12:00:00Z", reported_cost_usd="2")])
    assert "2025-03 was closed at $1.00; +$2.00 came since" in text(
        await admin.get("/explore?period=2025-03")
    )
    assert "41 calls in 2 events, $3.00" in text(await admin.get("/explore/calls?period=2025-03"))


async def test_every_total_says_how_many_events_it_leaves_out(admin, store, event):
    await store([event(user_id="u", reported_cost_usd="3"), event(user_id="u", units={"input": 1})])
    for address in ("/", "/subject?user_id=u", *(f"/explore{view}?rows=yes" for view in VIEWS)):
        assert "leave out 1 event with no cost yet." in text(await admin.get(address)), address
    overview = text(await admin.get("/"))
    assert "At least $1.50 a call" in overview and "u 1 with no cost $3.00" in overview


async def test_a_lists_csv_is_whole_or_refused(admin, ledger, store, event, monkeypatch):
    users = [f"u{number}" for number in range(5)]
    budget = Budget(name="b", per=["user_id"], window="24h", limit_usd=1, alert_at=[1])
    await budgets.apply(ledger, [budget], "test")
    for user in users:
        await subjects.block(ledger, Blocking(subject={"user_id": user}), "test")
    await store([event(user_id=user, reported_cost_usd="2") for user in users])
    await store([event(model=user, units={"input": 1}) for user in users])
    await store([event(timestamp=user) for user in users])
    monkeypatch.setattr(paging, "MAX_LIMIT", 2)
    lists = ("/budgets", "/budget?name=b", "/blocks?cursor=3", "/alerts?budget=b", "/prices", "/dead-letters")
    for address in lists:
        rows = sheet(await admin.get(as_csv(address)))
        assert len(rows) == len(set(map(str, rows))) == 5, address
    monkeypatch.setattr(sheets, "MAX_ROWS", 4)
    for address in lists:
        answer = await admin.get(as_csv(address))
        assert answer.status_code == 413 and "over 4 rows" in answer.text, address


async def test_the_movers_that_are_not_named_are_summed(admin, store, event):
    await store([event(user_id=f"u{cost}", reported_cost_usd=str(cost)) for cost in range(1, 10)])
    assert "u3 +$3.00 All others +$3.00" in text(await admin.get("/explore/changes?rows=yes"))


def test_a_share_reads_as_none_or_all_only_if_it_is():
    shares = [words.percent(Decimal(each)) for each in ("0", "0.0001", "0.994", "0.9999", "1")]
    assert shares == ["0%", "<0.1%", "99%", ">99%", "100%"]


async def test_bad_addresses_name_their_cause(admin):
    causes = {
        "/explore?period=never": "period",
        "/explore?group_by=colour": "colour",
        "/explore?top=3": "top",
        "/explore?period=2024-01&timezone=Mars": "time zone",
        "/explore?period=90d&bucket=hour": "750 hours",
        "/explore?user_id=%00": "null character",
        "/explore/calls?cursor=x": "cursor",
        "/explore/filter?dimension=colour": "colour",
        "/?stack=user_id": "stack",
        "/?format=xml": "format",
        "/alerts?kind=loud": "kind",
        "/alert?id=%00": "cannot be stored",
        "/subject": "user_id",
        "/subject?colour=red": "colour",
        "/budget?name=none": "no budget",
        "/call?event_id=none": "no cost row",
        "/reconciliation/run?id=x": "id",
        "/dead-letter?id=99999999999999999999999": "no dead letter",
        "/prices?cursor=-1": "cursor",
    }
    for address, cause in causes.items():
        answer = await admin.get(address)
        assert 400 <= answer.status_code < 500 and cause in text(answer), address


@pytest.mark.parametrize(
    ("highest", "ticks"),
    [("0", ["$0", "$0.20"]), ("0.0007", ["$0", "$0.0002"]), ("35", ["$0", "$10"]), ("9000", ["$0", "$2k"])],
)
def test_a_charts_scale_is_round_and_holds_its_columns(highest, ticks):
    half = Decimal(highest) / 2
    chart = charts.columns(["day"], [charts.Series(MARKUP, [half]), charts.Series("b", [half], 1)])
    assert [label for _, label in chart.y_ticks[:2]] == ticks
    assert all(0 <= block.y < block.y + block.height <= 100 for block in chart.blocks)


def test_lengths_and_periods_read_plainly():
    lengths = [words.length(timedelta(seconds=each)) for each in (0, 59, 3660, 86_460)]
    assert lengths == ["0 s", "59 s", "1 h 1 min", "1 d"]
    start = datetime(2026, 12, 31, tzinfo=UTC)
    assert words.period(start, start + timedelta(days=1)) == "Dec 31, 2026"
    assert words.period(start, start + timedelta(days=2)) == "Dec 31, 2026 \N{EN DASH} Jan 1, 2027"


async def test_a_very_busy_users_spend_is_not_split_by_feature(admin, store, event, monkeypatch):
    monkeypatch.setattr("costmeter.api.dashboard.pages.subjects.MAX_CALLS_SPLIT", 2)
    for dollars, is_split in ((2, True), (4, False)):
        await store([event(user_id="ann", feature=name) for name in ("parsing", "repair")])
        page = text(await admin.get("/subject?user_id=ann"))
        assert f"${dollars}.00 in the last 30 days" in page
        assert ("parsing" in page) == is_split
