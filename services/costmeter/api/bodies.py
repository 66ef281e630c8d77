"""Reading request bodies within limits, and writing JSON answers."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from costmeter.errors import InvalidInput, TooLarge

MAX_JSON_BYTES = 1024 * 1024
DOCUMENTED: list[type[BaseModel]] = []
"""Models that `takes` refers to, for the OpenAPI document."""

_MAX_EXPONENT = 400
_Model = TypeVar("_Model", bound=BaseModel)


def header(request: Request, name: bytes, default: str = "") -> str:
    """`name` is in lower case. Starlette's own lookup raises and catches an error for each that is absent."""
    headers: list[tuple[bytes, bytes]] = request.scope["headers"]
    for each, value in headers:
        if each == name:
            return value.decode("latin-1")
    return default


async def read_body(request: Request, limit: int) -> bytes:
    """The body, decompressed if it is gzip. Neither form may pass `limit` bytes. It can be read only once."""
    if int(header(request, b"content-length") or 0) > limit:
        raise _too_large(limit)
    body, more = bytearray(), True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            raise _too_large(limit)
    encoding = header(request, b"content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip, or absent")
    return _gunzip(body, limit) if encoding == "gzip" else bytes(body)


async def read_model(request: Request, model: type[_Model]) -> _Model:
    """A JSON body with every digit of its numbers."""
    body = await read_body(request, MAX_JSON_BYTES)
    try:
        document = _decode(body)
    except ValueError as error:
        raise InvalidInput(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise InvalidInput("the body is nested too deeply") from None
    return model.model_validate(document)


def takes(model: type[BaseModel]) -> dict[str, Any]:
    """Documents the body that a route reads with `read_model`: `needs("quota", takes(Check))`."""
    DOCUMENTED.append(model)
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """A pydantic model, or lists and dicts that hold them."""
    return Response(to_json(value, by_alias=True), status, headers, "application/json")


def _fraction(text: str) -> Decimal:
    """For a field of whole numbers, pydantic would spend hours writing out `1e999999999`."""
    with suppress(InvalidOperation):
        if abs((number := Decimal(text)).adjusted()) <= _MAX_EXPONENT:
            return number
    raise InvalidInput(f"the number {text:.40} is out of range")


_decode = msgspec.json.Decoder(float_hook=_fraction).decode


def _gunzip(data: bytearray, limit: int) -> bytes:
    stream = zlib.decompressobj(wbits=31)
    try:
        body = stream.decompress(data, limit + 1)
    except zlib.error as error:
        raise InvalidInput(f"the body is not valid gzip: {error}") from None
    if len(body) > limit:
        raise _too_large(limit)
    if not stream.eof or stream.unused_data:
        raise InvalidInput("the body must be one whole gzip stream")
    return body


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is past the limit of {limit:,} bytes")
