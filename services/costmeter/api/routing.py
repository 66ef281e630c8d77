"""Routes that are closed until they say who may call them, and that fail as problems."""

import inspect
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from time import perf_counter
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from costmeter.api.bodies import header, reply
from costmeter.api.deadline import Deadline
from costmeter.api.keyring import Keyring
from costmeter.api.problems import Failure, failure
from costmeter.errors import Forbidden
from costmeter.kafka.producer import Producer
from costmeter.kafka.settings import KafkaSettings
from costmeter.ledger.keys import Key, Scope
from costmeter.operations.ledger import Ledger

Access = Scope | Literal["public"]
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# Someone's model call is waiting on a quota answer, so a hung Postgres must become a 503 soon.
_QUOTA_DEADLINE_S = 10
_UNLIMITED = nullcontext()
_REQUESTS = Histogram(
    "costmeter_api_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
)
_timer = cache(_REQUESTS.labels)


@dataclass(frozen=True)
class Services:
    ledger: Ledger
    producer: Producer
    settings: KafkaSettings
    keyring: Keyring
    quota_deadline: Deadline = field(default_factory=lambda: Deadline(_QUOTA_DEADLINE_S))


def services(request: Request) -> Services:
    found: Services = request.scope["app"].services
    return found


def caller(request: Request) -> Key:
    key: Key = request.scope["costmeter.key"]
    return key


def needs(
    access: Access, documents: dict[str, Any] | None = None, *, all_tenants: bool = False
) -> dict[str, Any]:
    """A route's keyword arguments. `all_tenants` refuses keys that are bound to one tenant."""
    security: list[dict[str, list[str]]] = [] if access == "public" else [{"key": []}]
    extra = {"x-scope": access, "security": security, **({"x-all-tenants": True} if all_tenants else {})}
    return {"openapi_extra": {**extra, **(documents or {})}}


class Route(APIRoute):
    """With no `needs`, only an admin may call it."""

    @cached_property
    def access(self) -> Access:
        access: Access = (self.openapi_extra or {}).get("x-scope", "admin")
        return access

    @property
    def all_tenants(self) -> bool:
        return "x-all-tenants" in (self.openapi_extra or {})

    @property
    def direct(self) -> bool:
        """Whether the endpoint takes only the request, and so needs none of FastAPI's parsing."""
        return list(inspect.signature(self.endpoint).parameters) == ["request"]

    async def identify(self, request: Request) -> Key | None:
        scheme, _, secret = header(request, b"authorization").partition(" ")
        if scheme.lower() != "bearer":
            return None
        # Kafka can take events while Postgres is away.
        return await services(request).keyring.identify(
            secret.strip(), through_outage=self.access == "ingest"
        )

    def refuse(self, request: Request, failed: Failure) -> Response:
        return failed.response()

    def get_route_handler(self) -> Handler:
        answer = self._call_directly if self.direct else super().get_route_handler()
        access = self.access

        async def handle(request: Request) -> Response:
            started = perf_counter()
            try:
                with services(request).quota_deadline if access == "quota" else _UNLIMITED:
                    if access != "public":
                        request.scope["costmeter.key"] = await self._admit(request, access)
                    response = await answer(request)
            except Exception as error:
                response = self.refuse(request, failure(error))
            _timer(request.method, self.path, response.status_code).observe(perf_counter() - started)
            return response

        return handle

    async def _admit(self, request: Request, scope: Scope) -> Key:
        key = await self.identify(request)
        if key is None:
            raise HTTPException(401, "send a valid API key as `Authorization: Bearer KEY`")
        if not key.allows(scope):
            raise Forbidden(f"this needs a key with the scope `{scope}`")
        if key.tenant_id is not None and self.all_tenants:
            raise Forbidden("this covers all tenants, and the key is bound to one")
        return key

    async def _call_directly(self, request: Request) -> Response:
        result = await self.endpoint(request)
        return result if isinstance(result, Response) else reply(result, self.status_code or 200)


class Router(APIRouter):
    def __init__(self, route_class: type[Route] = Route, **options: Any) -> None:
        super().__init__(route_class=route_class, **options)
