"""One process's connection to costmeter, made from the settings."""

import hashlib
import logging
import time
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from costmeter.client.log import complain
from costmeter.client.outbox import Outbox, Send
from costmeter.client.settings import ClientSettings
from costmeter.client.spool import UNADDRESSED, Spool
from costmeter.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from costmeter.client.api import Api


class Link:
    """Kafka's and HTTP's libraries are slow to import, so that is left to the outboxes' threads."""

    def __init__(self, settings: ClientSettings, *, is_local: bool) -> None:
        """`is_local` says that the settings are those of a running `costmeter up`, and not a demo."""
        self.settings, self._is_local = settings, is_local
        transport = settings.transport or ("kafka" if settings.kafka_bootstrap else "http")
        if transport == "http" and not settings.url:
            raise InvalidInput("set COSTMETER_URL or COSTMETER_KAFKA_BOOTSTRAP, or start `costmeter up`")
        # The key is part of the destination: it can decide which tenant pays.
        key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        api = f"{_fingerprint((settings.url or '').rstrip('/'))}-{_fingerprint(key)}"
        if transport == "kafka":
            brokers = sorted(settings.require_kafka_bootstrap().replace(",", " ").split())
            self._events = self._outbox("kafka", _fingerprint(" ".join([*brokers, settings.usage_topic])))
        else:
            self._events = self._outbox("http", api)
        self._requests = self._outbox("requests", api) if settings.url else None
        self.outboxes = [self._events, *filter(None, [self._requests])]
        self.send_event = self._events.put

    @cached_property
    def api(self) -> "Api":
        from costmeter.client.api import Api

        return Api(self.settings)

    def send_request(self, method: str, path: str, body: dict[str, Any] | None) -> None:
        if self._requests is None:
            raise InvalidInput("COSTMETER_URL is not set, and only the API takes a unit of work's verdict")
        self._requests.put(msgspec.json.encode([method, path, body]))

    def reserve(self, body: bytes) -> dict[str, Any]:
        """The verdict, whether yes or no."""
        from costmeter.client.api import trouble

        if not self.settings.url:
            raise InvalidInput("COSTMETER_URL is not set, and only the API makes reservations")
        response = self.api.call("POST", "/v1/reservations", body, self.settings.quota_timeout_s)
        if response.status_code in (200, 201, 429) and b'"allowed"' in response.content:
            verdict: dict[str, Any] = response.json()
            return verdict
        raise Unavailable(trouble(response))

    def flush(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        sent = all(outbox.flush(deadline - time.monotonic()) for outbox in self.outboxes)
        return sent and not any(outbox.dropped for outbox in self.outboxes)

    def finish(self) -> None:
        deadline = time.monotonic() + self.settings.exit_timeout_s
        for outbox in reversed(self.outboxes):
            outbox.finish(deadline - time.monotonic())

    def _outbox(self, kind: str, destination: str) -> Outbox:
        name = f"{kind}-{destination}"
        spool = Spool(self.settings.spool_root, name, self.settings.spool_max_bytes)
        return Outbox(spool, partial(self._connect, kind), partial(self._inherits, name))

    def _inherits(self, own: str, folder: Path) -> bool | None:
        if own.startswith("requests") != folder.name.startswith("requests"):
            return False
        server, _, key = folder.name.rpartition("-")
        is_ours: bool | None = folder.name == UNADDRESSED and self._is_local
        if server != "kafka" and server == own.rpartition("-")[0]:
            is_ours = self._has_our_tenant(key)
        if is_ours is False and not own.startswith("requests"):
            message = "costmeter left events in %s, since they are for other settings: see `costmeter emit`"
            complain(message, folder, level=logging.WARNING)
        return is_ours

    def _has_our_tenant(self, key_fingerprint: str) -> bool | None:
        """No answer must not hold up this key's own events, which the API takes while Postgres is away."""
        with suppress(Unavailable):
            path = f"/v1/earlier-keys/{key_fingerprint}"
            response = self.api.call("GET", path, None, self.settings.quota_timeout_s)
            if response.status_code == 200:
                return response.json()["same_tenant"] is True
        return None

    def _connect(self, kind: str) -> Send:
        if kind == "kafka":
            from costmeter.client.over_kafka import KafkaSender

            return KafkaSender(self.settings)
        from costmeter.client import over_http

        if kind == "http":
            return partial(over_http.send_events, self.api)
        return partial(over_http.send_requests, self.api, partial(self._events.flush, patient=False))


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
