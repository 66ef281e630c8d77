"""Spend by any dimension and period, down to one call."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from costmeter.api.dashboard import rendering, sheets, spend
from costmeter.api.dashboard.forms import go_to
from costmeter.api.dashboard.links import Link
from costmeter.api.dashboard.page import gathered, page_router
from costmeter.api.dashboard.rendering import here, render
from costmeter.api.routes.exports import get_export
from costmeter.api.routing import caller, needs, services
from costmeter.budgets.dimensions import PERSONAL
from costmeter.errors import InvalidInput
from costmeter.operations.entries import entries
from costmeter.operations.explain import explain
from costmeter.reports import periods
from costmeter.reports.entries import LedgerQuery
from costmeter.reports.parameters import Parameters, is_dimension
from costmeter.reports.query import COMPARISON_PARAMETERS, SCOPE_PARAMETERS, CostQuery
from costmeter.reports.results import Why

router = page_router()

_DRILL = ("feature", "user_id", "session_id", "request_id")
_FEW_VALUES = ("feature", "provider", "model")
_VIEW_ONLY = ("group_by", "bucket", "compare", "order_by", "cursor", "format", "rows")
_COMPARED = ("previous_from", "previous_to")
_BUCKETS: dict[periods.Bucket, timedelta] = {
    "hour": timedelta(days=3),
    "day": timedelta(days=100),
    "week": timedelta(days=700),
}


@router.get("/explore", **needs("read"))
async def breakdown(request: Request) -> Response:
    scope = _scope(request)
    group = _group(request, scope)
    # Comparing many groups reads the earlier period's days one by one, so there it must be asked for.
    usual = scope.get("previous_from") or (group in _FEW_VALUES and spend.query(request, scope).start)
    compare = here(request).get("compare", "yes" if usual else "no") == "yes"
    return await _grouped(request, "breakdown", scope, "previous" if compare else "")


@router.get("/explore/meters", **needs("read"))
async def meters(request: Request) -> Response:
    return await _grouped(request, "meters", _scope(request), "meters,shares")


@router.get("/explore/caching", **needs("read"))
async def caching(request: Request) -> Response:
    return await _grouped(request, "caching", _scope(request), "cache")


@router.get("/explore/outcomes", **needs("read"))
async def outcomes(request: Request) -> Response:
    """No rollup counts units of work, so the page fetches them after it has loaded."""
    return await _grouped(request, "outcomes", _scope(request, "7d"), "work" if _reads_rows(request) else "")


@router.get("/explore/changes", **needs("read"))
async def changes(request: Request) -> Response:
    """No rollup ranks users between any two periods, so the page fetches them after it has loaded."""
    scope, as_csv = _scope(request, "7d"), sheets.wanted(request)
    users = _reads_rows(request)
    moved = await spend.changes(request, scope.set(top=1000 if as_csv else 7), users=users)
    if as_csv:
        return sheets.download("changes", _change_rows(moved))
    shown = {"report": moved, "waterfall": spend.waterfall(moved), "causes": spend.CAUSES, "users": users}
    return await _render(request, "changes", scope, not (moved.cost_usd or moved.previous_cost_usd), shown)


@router.get("/explore/calls", **needs("read"))
async def calls(request: Request) -> Response:
    scope, address = _scope(request), here(request)
    if sheets.wanted(request):
        return go_to(request, str(scope.at("/explore/calls.csv").without(*_COMPARED).set(format="csv")))
    order = address.get("order_by", "timestamp" if _is_narrow(scope) else "-timestamp")
    asked = scope.without(*_COMPARED).set(
        order_by=order, limit=sheets.PAGE_ROWS, cursor=address.get("cursor")
    )
    query = LedgerQuery.parse(asked.pairs, rendering.now()).for_tenant(caller(request).tenant_id)
    page = await entries(services(request).ledger, query)
    return await _render(request, "calls", scope, not page.rows, {"report": page, "order": order})


@router.get("/explore/calls.csv", **needs("read"))
async def every_call(request: Request) -> Response:
    return await get_export(request)


@router.get("/explore/filter", **needs("read"))
async def add_filter(request: Request) -> Response:
    """A form cannot name its own field, so this turns its dimension and value into a parameter."""
    address = here(request)
    if not is_dimension(name := address.get("dimension").strip()):
        raise InvalidInput(f"{name!r:.80} is not a dimension: pick one from the list, or write tags.NAME")
    view = address.at(address.get("view")).without("view", "dimension", "value")
    return go_to(request, str(view.keeping((*view.pairs, (name, address.get("value"))))))


@router.get("/call", **needs("read"))
async def call(request: Request) -> Response:
    found = await explain(services(request).ledger, here(request).get("event_id"), caller(request).tenant_id)
    if sheets.wanted(request):
        return sheets.download("price-lines", found.lines)
    return render(request, "call", call=found)


def _change_rows(moved: Why) -> Iterator[dict[Any, Any]]:
    amounts = {"previous_cost_usd", "cost_usd", "change_usd"}
    yield {
        "row": "total",
        "feature": None,
        "user_id": None,
        **moved.model_dump(include=amounts),
        **moved.causes,
    }
    for feature in moved.features:
        yield {"row": "feature", **feature.model_dump(exclude={"causes"}), **feature.causes}
    if moved.other_features_change_usd:
        yield {"row": "other features", "change_usd": moved.other_features_change_usd}
    for user in moved.users:
        yield {"row": "user", **dict(user)}
    if moved.other_users_change_usd:
        yield {"row": "other users", "change_usd": moved.other_users_change_usd}


async def _grouped(request: Request, view: str, scope: Link, include: str) -> Response:
    address, group = here(request), _group(request, scope)
    # A feature's filter takes in its sub-features, so its row must too.
    grouped = scope.set(group_by=group, feature_depth=None if scope.get("feature") else 1)
    table = grouped.set(include=include, order_by=address.get("order_by"), limit=sheets.PAGE_ROWS)
    if view != "breakdown" or not include:
        table = table.without(*_COMPARED)
    if sheets.wanted(request):
        return sheets.download(view, (await spend.whole_report(request, spend.query(request, table))).rows)
    queries: dict[str, Any] = {}
    if view == "breakdown":
        plotted = grouped.without(*_COMPARED).set(bucket=_bucket(request, spend.query(request, scope)))
        queries["plot"] = spend.plot(
            request, plotted if group in _FEW_VALUES else plotted.without("group_by")
        )
    found = await gathered(report=spend.report(request, table, cursor=address.get("cursor")), **queries)
    found |= {"group": group, "deeper": _deeper(scope, group)}
    return await _render(request, view, scope, not found["report"].rows, found)


async def _render(request: Request, view: str, scope: Link, empty: bool, shown: dict[str, Any]) -> Response:
    zone, new = spend.query(request, scope).zone, empty and await spend.is_new(request)
    return render(
        request, f"explore/{view}", view=view, scope=scope, zone=zone, empty=empty, new=new, **shown
    )


def _scope(request: Request, usual_period: str = "this-month") -> Link:
    """The period and the filters."""
    scope = here(request).without(*_VIEW_ONLY)
    Parameters(scope.pairs, SCOPE_PARAMETERS | COMPARISON_PARAMETERS)  # refuses all else by name
    return scope if any(map(scope.get, ("period", "from", "to"))) else scope.set(period=usual_period)


def _group(request: Request, scope: Link) -> str:
    if (
        not is_dimension(group := here(request).get("group_by", _deeper(scope) or "model").strip())
        or "," in group
    ):
        raise InvalidInput(
            f"group_by: {group!r:.80} is not one dimension; write one such as model or tags.plan"
        )
    return group


def _deeper(scope: Link, *also: str) -> str | None:
    """The step of the drill that comes after all that is filtered. None where only calls are left."""
    fixed = {*dict(scope.pairs), *also}
    passed = max((at + 1 for at, name in enumerate(_DRILL) if name in fixed), default=0)
    return None if passed == len(_DRILL) or "unit_of_work" in fixed else _DRILL[passed]


def _reads_rows(request: Request) -> bool:
    return sheets.wanted(request) or here(request).get("rows") == "yes"


def _is_narrow(scope: Link) -> bool:
    return any(scope.get(name) for name in PERSONAL if name != "user_id")


def _bucket(request: Request, query: CostQuery) -> str:
    now, asked = rendering.now(), here(request).get("bucket").strip().lower()
    length = min(query.end or now, now) - query.start if query.start else timedelta.max
    return asked or next((bucket for bucket, longest in _BUCKETS.items() if length <= longest), "month")
