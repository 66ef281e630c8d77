"""The process-wide state: where events go now, and what happens at exit and at a fork."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from weakref import ref

from costmeter.client.log import complain, never_raising
from costmeter.client.spool import UNADDRESSED, Spool
from costmeter.errors import InvalidInput

if TYPE_CHECKING:
    from costmeter.client.link import Link

_READ_SETTINGS_AGAIN_S = 1


class Sink(Protocol):
    def send_event(self, line: bytes) -> None: ...
    def send_request(self, method: str, path: str, body: dict[str, Any] | None) -> None: ...
    def reserve(self, body: bytes) -> dict[str, Any]: ...
    def flush(self, timeout_s: float) -> bool: ...


class Unfinished(Protocol):
    def stopped(self) -> None: ...


class _Unconfigured:
    """Spools events while the settings name no destination, in case `costmeter up` starts later."""

    def __init__(self) -> None:
        self.spool: Spool | None = None
        self.cause = ""
        self.until = 0.0

    def send_event(self, line: bytes) -> None:
        from costmeter.client.settings import ClientSettings

        with _lock:
            if _link:  # another thread has just found a destination
                return _link.send_event(line)
            if self.spool is None:
                usual = ClientSettings.model_construct(spool_dir=_named_folder())
                self.spool = Spool(usual.spool_root, UNADDRESSED, usual.spool_max_bytes)
            message = "costmeter has nowhere to send events, so they wait in %s: %s"
            complain(message, self.spool.root / UNADDRESSED, self.cause)
            return self.spool.append(line + b"\n")

    def send_request(self, method: str, path: str, body: dict[str, Any] | None) -> None:
        raise InvalidInput(self.cause)

    def reserve(self, body: bytes) -> dict[str, Any]:
        raise InvalidInput(self.cause)

    def flush(self, timeout_s: float) -> bool:
        return self.spool is None

    def let_go(self) -> None:
        if self.spool:
            self.spool.let_go()


def _named_folder() -> Path | None:
    """Read by itself, since it may be another setting that is wrong."""
    name = os.environ.get("COSTMETER_SPOOL_DIR")
    return Path(name) if name else None


_lock = threading.RLock()
_link: "Link | None" = None
_unconfigured = _Unconfigured()
_diversions: list[Sink] = []
_inherited: list["Link"] = []

unfinished: dict[int, "ref[Unfinished]"] = {}
"""The attempts that are still open. At exit they are recorded as cancelled."""


def sink() -> Sink:
    return _diversions[-1] if _diversions else _link or _open()


def flush(timeout_s: float = 10) -> bool:
    """Wait until everything recorded so far is delivered. False if it is not, or if events were dropped."""
    return sink().flush(timeout_s)


@contextmanager
def diverted(to: Sink) -> Iterator[None]:
    _diversions.append(to)
    try:
        yield
    finally:
        _diversions.remove(to)


def close() -> None:
    """Send what can be sent. A later event reads the settings again."""
    global _link, _unconfigured
    with _lock:
        _unconfigured.let_go()
        link, _link, _unconfigured = _link, None, _Unconfigured()
    if link:
        link.finish()
        for outbox in link.outboxes:
            outbox.close()


def _open() -> Sink:
    global _link
    from costmeter.client.link import Link
    from costmeter.client.local_stack import running_kind
    from costmeter.client.settings import ClientSettings
    from costmeter.settings import load

    with _lock:
        if _link is None and time.monotonic() >= _unconfigured.until:
            kind = running_kind()
            try:
                _link = Link(load(ClientSettings), is_local=kind == "real")
            except InvalidInput as error:
                _unconfigured.cause = str(error)
                _unconfigured.until = time.monotonic() + _READ_SETTINGS_AGAIN_S
            else:
                _start(_link, is_demo=kind == "demo")
        return _link or _unconfigured


def _start(link: "Link", *, is_demo: bool) -> None:
    if is_demo:  # whose data is thrown away, so events that waited go on waiting for a real ledger
        complain("costmeter is sending events to the demo, the only stack it found", level=logging.WARNING)
        _unconfigured.let_go()
    elif spool := _unconfigured.spool:
        for line in spool.take_back():
            link.send_event(line)
    # A child of `multiprocessing` ends without `atexit`, but it does run these.
    if (processes := sys.modules.get("multiprocessing")) and processes.parent_process():
        sys.modules["multiprocessing.util"].Finalize(None, at_exit, exitpriority=0)


def at_exit() -> None:
    """The package registers this. A pool kills its workers, so their parent sends what they left."""
    for reference in list(unfinished.values()):
        if attempt := reference():
            attempt.stopped()
    if _link is None and (_unconfigured.spool or "multiprocessing.pool" in sys.modules):
        _unconfigured.until = 0.0
        with never_raising:
            _open()
    if _link:
        with suppress(KeyboardInterrupt):
            _link.finish()


def _after_fork() -> None:
    """The parent still has its lines, and its threads did not come along."""
    global _lock, _link, _unconfigured
    if _link:
        for outbox in _link.outboxes:
            outbox.spool.let_go()
        _inherited.append(_link)  # collecting it would shut down sockets that the parent uses
    _unconfigured.let_go()
    unfinished.clear()
    _lock, _link, _unconfigured = threading.RLock(), None, _Unconfigured()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
