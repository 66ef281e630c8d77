"""Bearer tokens for SASL OAUTHBEARER."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError
from pydantic import BaseModel, ValidationError

_REUSED_SHARE_OF_LIFETIME = 0.5
_MAX_BYTES = 1 << 20


class TokenFile(AbstractTokenProvider):  # type: ignore[misc]
    """A token that something else keeps fresh, such as a Kubernetes projected volume."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def token(self) -> str:
        return await asyncio.to_thread(self._read)

    def _read(self) -> str:
        with self._path.open(encoding="utf-8-sig", errors="replace") as file:
            token = file.read(_MAX_BYTES + 1)
        if len(token) > _MAX_BYTES:
            raise AuthenticationFailedError("the OAuth token file is past the limit of 1 MiB")
        return token.strip()


class _Grant(BaseModel):
    access_token: str
    expires_in: float = 60


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """OAuth's client-credentials grant (RFC 6749, 4.4). It fails with an error that aiokafka outlives."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None) -> None:
        self._url = url
        self._auth = (client_id, secret)
        self._form = {"grant_type": "client_credentials", **({"scope": scope} if scope else {})}
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            grant = await self._ask()
            self._token = grant.access_token
            self._renew_at = time.monotonic() + grant.expires_in * _REUSED_SHARE_OF_LIFETIME
        return self._token

    async def _ask(self) -> _Grant:
        import httpx2

        try:
            async with (
                asyncio.timeout(10),
                httpx2.AsyncClient(timeout=5) as http,
                http.stream("POST", self._url, data=self._form, auth=self._auth) as response,
            ):
                if response.is_success:
                    return _Grant.model_validate_json(await _joined(response.aiter_bytes()))
            cause = f"answered {response.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            cause = f"cannot be reached ({type(error).__name__})"
        except ValidationError:
            cause = "answered without an access_token"
        raise AuthenticationFailedError(f"the OAuth token endpoint {cause}")


async def _joined(chunks: AsyncIterator[bytes]) -> bytearray:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > _MAX_BYTES:
            raise AuthenticationFailedError("the OAuth token endpoint's answer is past the limit of 1 MiB")
    return body
