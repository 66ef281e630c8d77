"""Holds."""

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from costmeter.api.bodies import read_model, takes
from costmeter.api.routes.quota import answer, retry_after
from costmeter.api.routing import Router, caller, needs, services
from costmeter.budgets.check import Reservation
from costmeter.budgets.verdict import Verdict
from costmeter.operations import reservations
from costmeter.usage.text import clean_dimension

router = Router(tags=["quota"])


@router.post(
    "/v1/reservations",
    status_code=201,
    response_model=Verdict,
    responses={429: {"model": Verdict, "description": "Denied. Nothing is held."}},
    **needs("quota", takes(Reservation)),
)
async def reserve(request: Request) -> Response:
    """Hold a call's estimate against every budget that applies, or extend a live hold."""
    asked = await read_model(request, Reservation)
    verdict = await reservations.reserve(services(request).ledger, asked, caller(request).tenant_id)
    return answer(verdict, 201) if verdict.allowed else answer(verdict, 429, retry_after(verdict))


class _ReleaseQuery(BaseModel):
    after_events: bool = False
    tenant_id: str | None = None


_ID = {"type": "string", "title": "Reservation Id"}
_PARAMETERS = [
    {"name": "reservation_id", "in": "path", "required": True, "schema": _ID},
    *(
        {"name": name, "in": "query", "required": False, "schema": schema}
        for name, schema in _ReleaseQuery.model_json_schema()["properties"].items()
    ),
]


@router.delete(
    "/v1/reservations/{reservation_id:path}", status_code=204, **needs("quota", {"parameters": _PARAMETERS})
)
async def release(request: Request) -> Response:
    """Free a hold whose call was never made. `after_events` waits until events already sent are counted."""
    query = _ReleaseQuery.model_validate(dict(request.query_params))
    tenant_id = caller(request).tenant_id or clean_dimension(query.tenant_id)
    name = clean_dimension(request.path_params["reservation_id"]) or ""
    await reservations.release(services(request).ledger, name, tenant_id, after_events=query.after_events)
    return Response(status_code=204)
