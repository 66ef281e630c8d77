"""One user, or any other subject: its spend and pots, and what an admin can do about it."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from costmeter.api.dashboard import sheets, spend
from costmeter.api.dashboard.forms import go_to, read_form
from costmeter.api.dashboard.links import Link, link
from costmeter.api.dashboard.page import gathered, page_router
from costmeter.api.dashboard.pages.budgets import pot_rows
from costmeter.api.dashboard.rendering import here, render
from costmeter.api.routing import caller, needs, services
from costmeter.budgets.subject import About, Blocking, OwnLimit
from costmeter.errors import InvalidInput
from costmeter.operations import budgets, pot_listing, subjects
from costmeter.operations.alerts import list_alerts

router = page_router()

MAX_CALLS_SPLIT = 50_000


@router.get("/subject", **needs("read"))
async def one_subject(request: Request) -> Response:
    ledger, tenant_id, subject = services(request).ledger, caller(request).tenant_id, _subject(request, True)
    if sheets.wanted(request):
        return sheets.download("pots", pot_rows(await pot_listing.pots_of(ledger, subject, tenant_id)))
    scope = link("/explore", subject, period="30d")
    found = await gathered(
        plot=_plot(request, scope),
        pots=pot_listing.pots_of(ledger, subject, tenant_id),
        budgets=budgets.every(ledger, tenant_id),
        blocks=subjects.list_blocks(ledger, subject, tenant_id),
        alerts=list_alerts(ledger, subject=subject, tenant_id=tenant_id, limit=5),
    )
    return render(request, "subject", subject=subject, scope=scope, **found)


@router.get("/blocks", **needs("read"))
async def blocks(request: Request) -> Response:
    read = partial(subjects.list_blocks, services(request).ledger, None, caller(request).tenant_id)
    if sheets.wanted(request):
        return await sheets.download_all("blocks", sheets.pages(read, "blocks"))
    return render(request, "blocks", page=await read(sheets.PAGE_ROWS, here(request).get("cursor") or None))


@router.post("/subject/block", **needs("admin"))
async def block(request: Request) -> Response:
    form = await read_form(request)
    terms = {name: form.get(name, "").strip() or None for name in ("duration", "reason")}
    asked = Blocking.model_validate({"subject": _subject(request, True), **terms})
    await subjects.block(services(request).ledger, asked, caller(request).actor)
    return go_to(request, str(link("/subject", asked.subject)), "block")


@router.post("/subject/unblock", **needs("admin"))
async def unblock(request: Request) -> Response:
    form, asked = await read_form(request), About(subject=_subject(request, True))
    await subjects.unblock(services(request).ledger, asked, caller(request).actor)
    return go_to(request, form.get("back", ""), "unblock")


@router.post("/subject/limit", **needs("admin"))
async def set_limit(request: Request) -> Response:
    form = await read_form(request)
    terms = {name: form.get(name, "").strip().removeprefix("$") or None for name in ("limit", "until")}
    asked = OwnLimit.model_validate({"subject": _subject(request), **terms})
    await subjects.set_limit(services(request).ledger, form.get("budget", ""), asked, caller(request).actor)
    return go_to(request, form.get("back", ""), "limit")


@router.post("/subject/reset", **needs("admin"))
async def reset(request: Request) -> Response:
    form, asked = await read_form(request), About(subject=_subject(request))
    await subjects.reset(services(request).ledger, form.get("budget", ""), asked, caller(request).actor)
    return go_to(request, form.get("back", ""), "reset")


async def _plot(request: Request, scope: Link) -> spend.Plot:
    """No rollup splits a user's days by feature, so a very busy user's are shown whole."""
    if scope.get("user_id") and dict(scope.pairs).keys() <= {"user_id", "tenant_id", "period"}:
        whole = await spend.plot(request, scope, bucket="day")
        if whole.total["events"] > MAX_CALLS_SPLIT:
            return whole
    return await spend.plot(request, scope, bucket="day", group_by="feature")


def _subject(request: Request, needed: bool = False) -> dict[str, str]:
    """It is in the address even for a form, since browsers change the line breaks in a field."""
    subject = About(subject=dict(here(request).without("format").pairs)).subject
    if needed and not subject:
        raise InvalidInput("name the subject in the address, as in ?user_id=u_17")
    return subject
