"""The ASGI application."""

import pkgutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from costmeter.api import openapi
from costmeter.api.dashboard.page import protected
from costmeter.api.dashboard.rendering import failure_page
from costmeter.api.keyring import Keyring
from costmeter.api.problems import failure
from costmeter.api.routing import Handler, Route, Services
from costmeter.kafka.producer import Producer
from costmeter.kafka.settings import KafkaSettings
from costmeter.operations.ledger import Ledger

_ROUTE_PACKAGES = ("costmeter.api.routes", "costmeter.api.dashboard.pages")


class App(FastAPI):
    services: Services

    def __init__(self) -> None:
        super().__init__(title="costmeter", version=version("costmeter"), openapi_url=None)
        self.router.routes.extend(all_routes())
        self.add_exception_handler(HTTPException, _no_route)
        # Matching every pattern in turn and FastAPI's middleware cost more than a quota check does.
        direct = [(route, route.get_route_handler()) for route in all_routes() if route.direct]
        self._by_path = {
            (method, route.path): handler
            for route, handler in direct
            if not route.param_convertors
            for method in route.methods or ()
        }
        self._by_pattern = [each for each in direct if each[0].param_convertors and each[0].access == "quota"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if handler := self._by_path.get((scope.get("method", ""), scope.get("path", ""))) or self._match(
            scope
        ):
            scope["app"] = self
            response = await handler(Request(scope, receive, send))
            await response(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def _match(self, scope: Scope) -> Handler | None:
        for route, handler in self._by_pattern:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                return handler
        return None

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or openapi.document(self)
        return self.openapi_schema


@asynccontextmanager
async def open_app(ledger: Ledger, settings: KafkaSettings) -> AsyncIterator[App]:
    app, producer = App(), Producer(settings)
    app.services = Services(ledger, producer, settings, Keyring(ledger))
    try:
        yield app
    finally:
        await producer.close()


@cache
def all_routes() -> list[Route]:
    routes = [route for router in _routers() for route in router.routes]
    assert all(isinstance(route, Route) for route in routes), "every route must check its caller"
    return routes


def _routers() -> Iterator[Any]:
    for package in _ROUTE_PACKAGES:
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            if router := getattr(import_module(module.name), "router", None):
                yield router


async def _no_route(request: Request, error: Exception) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/v1/"):
        return protected(failure_page(request, failure(error)))
    return failure(error).response()
