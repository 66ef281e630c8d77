"""Reservations on one hot pot, and checks, over HTTP, beside a route that does nothing.

Load is open-loop: each request is timed from when it was due, however late the answers before it are.
"""

import asyncio
import json
import sys
import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median
from time import perf_counter
from typing import NamedTuple

import httpx2
import uvloop

from benchmarks.processes import cpu_s
from benchmarks.result import Result, print_table
from benchmarks.stack import deployment
from costmeter.local.ports import HOST, free_port
from tests.support.deployments import Deployment

_CONNECTIONS = 128
_USERS = 10_000
_BUDGETS = {
    "daily": {"per": ["user_id"], "window": "day", "limit_usd": 10**9},
    "rolling": {"per": ["user_id"], "window": "1h", "limit_usd": 10**9},
    "shared": {"window": "month", "limit_usd": 10**9},
}


@dataclass
class _Run:
    request: Callable[[], bytes]
    due: deque[float] = field(default_factory=deque)
    idle: deque["_Connection"] = field(default_factory=deque)
    waits_s: list[float] = field(default_factory=list)
    statuses: Counter[bytes] = field(default_factory=Counter)
    flat_out: bool = False

    def dispatch(self) -> None:
        while self.idle and (self.due or self.flat_out):
            self.idle.popleft().send(self.due.popleft() if self.due else perf_counter())


class _Connection(asyncio.Protocol):
    """Just enough HTTP/1.1 for this server's answers, so that the load costs little CPU."""

    def __init__(self, run: _Run) -> None:
        self._run = run
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport: asyncio.Transport = transport  # type: ignore[assignment]
        self._run.idle.append(self)

    def send(self, due: float) -> None:
        self._due = due
        self.transport.write(self._run.request())

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if ended and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0):
            self._received = b""
            self._run.waits_s.append(perf_counter() - self._due)
            self._run.statuses[head[9:12]] += 1
            self._run.idle.append(self)
            self._run.dispatch()


async def _load(
    ports: list[int], request: Callable[[], bytes], rate: int | None, seconds: float
) -> tuple[int, float, float]:
    """The answers, the seconds taken and the p99 in ms. With no `rate`, every connection is kept busy."""
    run, loop = _Run(request, flat_out=rate is None), asyncio.get_running_loop()
    for number in range(_CONNECTIONS):
        await loop.create_connection(lambda: _Connection(run), HOST, ports[number % len(ports)])
    started, sent = perf_counter(), 0
    while (now := perf_counter()) < started + seconds:
        while rate and (due := started + sent / rate) <= now:
            run.due.append(due)
            sent += 1
        run.dispatch()
        await asyncio.sleep(0.001 if rate else 0.05)
    run.flat_out = False
    while len(run.idle) < _CONNECTIONS:
        assert perf_counter() < started + seconds + 120, "the API stopped answering"
        await asyncio.sleep(0.001)
    elapsed = perf_counter() - started
    for connection in run.idle:
        connection.transport.close()
    assert run.statuses.keys() <= {b"200", b"201", b"204"}, run.statuses
    return len(run.waits_s), elapsed, sorted(run.waits_s)[len(run.waits_s) * 99 // 100] * 1000


def _requests(system: Deployment, path: str, method: str = "POST", **fields: object) -> Callable[[], bytes]:
    """Each has a number of its own in place of `#`, and one of the users."""
    body = json.dumps({"user_id": "user_@", "feature": "chat", **fields}).encode() if fields else b""
    head = f"{method} {path} HTTP/1.1\r\nhost: api\r\nauthorization: Bearer {system.api_key}\r\n".encode()
    numbers = count()

    def request() -> bytes:
        number = next(numbers)
        name = b"%09d" % number
        own = body.replace(b"#", name).replace(b"@", b"%d" % (number % _USERS))
        return b"%scontent-length: %d\r\n\r\n%s" % (head.replace(b"#", name), len(own), own)

    return request


def _empty() -> bytes:
    return b"GET /healthz HTTP/1.1\r\nhost: api\r\n\r\n"


class _Figures(NamedTuple):
    per_s: float
    p99_ms: float
    cpu_us: float  # of the API copies, for one request


@dataclass
class _Bench:
    system: Deployment
    seconds: float
    runs: int
    copies: dict[int, int] = field(default_factory=dict)  # process ids by port

    def start_api(self, port: int) -> None:
        self.copies[port] = self.system.start("api", "--port", port).pid

    def once(self, request: Callable[[], bytes], rate: int | None = None) -> _Figures:
        before_s = sum(map(cpu_s, self.copies.values()))
        answers, elapsed_s, p99_ms = uvloop.run(_load(list(self.copies), request, rate, self.seconds))
        used_s = sum(map(cpu_s, self.copies.values())) - before_s
        return _Figures(answers / elapsed_s, p99_ms, used_s / answers * 1e6)

    def in_turn(self, *loads: tuple[Callable[[], bytes], int | None]) -> list[_Figures]:
        """Medians. The loads take turns, since the machine's pace drifts."""
        rounds = [[self.once(*load) for load in loads] for _ in range(self.runs)]
        return [_Figures(*map(median, zip(*each, strict=True))) for each in zip(*rounds, strict=True)]


def _spend(system: Deployment, users: int) -> None:
    """Five calls for each user, spread over the last hour."""
    times = [datetime.now(UTC) - timedelta(minutes=10 * each) for each in range(5)]
    call = {"provider": "openai", "model": "gpt-4o"}
    events = [
        {"event_id": uuid.uuid4().hex, "timestamp": at, "user_id": f"user_{user}", **call}
        | {"reported_cost_usd": f"0.01{user}"}
        for at in reversed(times)
        for user in range(users)
    ]
    system.publish(events)
    worker = system.start("worker")
    system.wait_for_rows(len(events))
    worker.kill()


def _rate(what: str, figures: _Figures, at_least: int | None = None) -> Result:
    return Result(what, figures.per_s, "/s", at_least, note=f"{figures.cpu_us:.0f} us of the API's processor")


def measure(quick: bool) -> list[Result]:
    with deployment() as system:
        bench = _Bench(system, *((0.5, 1) if quick else (5, 3)))
        bench.start_api(system.port)
        headers = {"Authorization": f"Bearer {system.api_key}"}
        for name, budget in _BUDGETS.items():
            httpx2.put(f"{system.url}/v1/budgets/{name}", json=budget, headers=headers).raise_for_status()
        estimate, names = {"cost_usd": "0.001"}, f"{uuid.uuid4().hex}-#"
        reserve = _requests(system, "/v1/reservations", reservation_id=names, estimate=estimate)
        check = _requests(system, "/v1/quota/check", estimate=estimate)
        tokens = {"model": "gpt-4o", "estimate": {"input_tokens": 2000, "max_output_tokens": 500}}
        priced = _requests(
            system, "/v1/reservations", reservation_id=f"t{names}", provider="openai", **tokens
        )

        bench.once(reserve)
        empty, top, at_3000, at_4000 = bench.in_turn(
            (_empty, None), (reserve, None), (reserve, 3000), (reserve, 4000)
        )
        checks, releases = (
            bench.once(check),
            bench.once(_requests(system, f"/v1/reservations/{names}", "DELETE")),
        )
        paced_checks, floor = bench.in_turn((check, 1000), (_empty, 1000))
        bench.start_api(second := free_port())
        bench.once(reserve)
        top_of_two, two_at_4000 = bench.in_turn((reserve, None), (reserve, 4000))
        del bench.copies[second]
        _spend(system, 100 if quick else _USERS)
        [with_spend] = bench.in_turn((priced, None))
    return [
        _rate("Reservations on one hot pot", top, 4000),
        _rate("An empty route", empty),
        Result("Reservations against the empty route", top.per_s / empty.per_s, "x", at_least=0.5),
        Result("Reservations at 3,000/s, p99", at_3000.p99_ms, "ms", at_most=25),
        Result("Reservations at 4,000/s, p99", at_4000.p99_ms, "ms", at_most=25),
        _rate("Reservations, two API copies", top_of_two, 4000),
        Result("Reservations at 4,000/s, two API copies, p99", two_at_4000.p99_ms, "ms", at_most=25),
        _rate("Reservations that price tokens, for users with spend", with_spend, 4000),
        _rate("Releases", releases),
        _rate("Checks", checks),
        Result(
            "Checks at 1,000/s, p99",
            paced_checks.p99_ms,
            "ms",
            at_most=3,
            note=f"an empty route: {floor.p99_ms:.1f} ms",
        ),
    ]


if __name__ == "__main__":
    print_table(measure("--quick" in sys.argv))
