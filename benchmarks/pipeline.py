"""From publishing an event to its effects, and what the services cost when idle.

Latency is open loop: events go out on a schedule whatever the worker does, and a probe's clock starts when it
was due.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime

import uvloop
from aiokafka import AIOKafkaConsumer
from standardwebhooks import Webhook

from benchmarks import backlog, stack, traffic
from benchmarks.processes import cpu_s
from benchmarks.result import Result, print_table
from costmeter.budgets.check import Check
from costmeter.kafka.connection import client_options
from costmeter.kafka.producer import Producer
from costmeter.local.process import Process
from costmeter.operations import quota
from costmeter.operations.ledger import Ledger, open_ledger
from tests.notifier.receivers import Receiver, serving
from tests.support.deployments import Deployment
from tests.support.stacks import Stack
from tests.support.waiting import eventually

_PROBE_EVERY_S = 0.193  # out of step with every timer of the services
_WARM_UP_S = 2
_TRICKLE_PER_S = 20  # too few to queue, which leaves the time that the hops themselves take
_WEBHOOK, _WEBHOOK_MS = "signed webhook", 100
_SERVICES = ("worker", "api", "notifier")


def measure(quick: bool) -> Iterator[Result]:
    count, seconds, runs = (20_000, 3, 1) if quick else (150_000, 30, 3)
    with stack.stack() as servers:
        with backlog.budgeted(servers) as deployment:
            top = backlog.drain(deployment, traffic.messages(count), workers=2).per_second
        half = int(round(top / 2, -2))
        for per_second, workers, at_most_ms in ((1000, 1, 25), (half, 2, 250), (_TRICKLE_PER_S, 1, None)):
            webhook = per_second == 1000
            waits = [latency(servers, per_second, workers, seconds, webhook=webhook) for _ in range(runs)]
            for what in waits[0]:
                limit_ms = _WEBHOOK_MS if what == _WEBHOOK else at_most_ms
                yield _middle(f"{what} at {per_second:,} events/s", [each[what] for each in waits], limit_ms)
        yield idle(servers, seconds)


def latency(
    servers: Stack, per_second: int, workers: int, seconds: float, *, webhook: bool
) -> dict[str, list[float]]:
    """Each probe's seconds until each of its effects."""
    with backlog.budgeted(servers) as deployment, _webhook(deployment) if webhook else nullcontext() as hook:
        deployment.start("notifier")
        _start_workers(deployment, workers)
        probes = _Probes(deployment)
        verdicts_s, alerts_s = uvloop.run(probes.run(per_second, seconds))
        waits = {"changed verdict": verdicts_s, "alert on the topic": alerts_s}
        if hook:
            eventually(lambda: probes.due.keys() <= hook.first_heard().keys())
            heard = hook.first_heard()
            waits[_WEBHOOK] = [heard[user] - due for user, due in probes.due.items()]
    return waits


def _middle(what: str, runs: list[list[float]], at_most_ms: float | None) -> Result:
    tails = [statistics.quantiles(waits_s, n=100, method="inclusive")[-1] * 1000 for waits_s in runs]
    median_ms = statistics.median(map(statistics.median, runs)) * 1000
    note = f"{backlog.spread(tails)}; the median wait is {median_ms:.0f} ms; {len(runs[0])} probes a run"
    return Result(f"Publish to {what}, p99", statistics.median(tails), "ms", at_most=at_most_ms, note=note)


def idle(servers: Stack, seconds: float) -> Result:
    with backlog.budgeted(servers) as deployment:
        pids = [each.pid for each in (*_start_workers(deployment, 1), *map(deployment.start, _SERVICES[1:]))]
        time.sleep(2 * _WARM_UP_S)
        before = [cpu_s(pid) for pid in pids]
        time.sleep(seconds)
        shares = [(cpu_s(pid) - used) / seconds * 100 for pid, used in zip(pids, before, strict=True)]
    note = ", ".join(f"{name} {share:.2f}" for name, share in zip(_SERVICES, shares, strict=True))
    return Result("The three services, idle", sum(shares), "% of a core", at_most=2, note=note)


def _start_workers(deployment: Deployment, count: int) -> list[Process]:
    workers = [deployment.start("worker") for _ in range(count)]
    backlog.wait_until_shared(workers)
    workers[0].wait_until(lambda: deployment.query("SELECT as_of FROM costmeter.watermark")[0][0])
    return workers


class _Stamped(list):
    def append(self, request: object) -> None:
        super().append((time.monotonic(), request))


class _Hook(Receiver):
    secret: str

    def __init__(self) -> None:
        super().__init__()
        self.requests = _Stamped()

    def first_heard(self) -> dict[str | None, float]:
        """When each user's first alert came. Every signature is checked."""
        verify = Webhook(self.secret).verify
        latest_first = sorted(self.requests, key=lambda each: -each[0])
        return {
            verify(body, headers)["subject"].get("user_id"): at for at, (_, headers, body) in latest_first
        }


@contextmanager
def _webhook(deployment: Deployment) -> Iterator[_Hook]:
    deployment.env["COSTMETER_ALERT_NETWORKS"] = "127.0.0.1/32"
    with serving(_Hook()) as hook:
        added = deployment.run("alerts", "channels", "add", "hook", hook.url, "--format", "json")
        assert added.returncode == 0, added.stderr
        hook.secret = json.loads(added.stdout)["signing_secret"]
        yield hook


class _Probes:
    """Amid steady traffic, new users each spend their whole budget in one event.

    The verdict comes from the API's own code, called in this process about every 2 ms.
    """

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._settings = deployment, deployment.settings
        self._producer = Producer(self._settings)
        self.due: dict[str, float] = {}
        self._verdicts_s: list[float] = []
        self._alerts_s: dict[str, float] = {}

    async def run(self, per_second: int, seconds: float) -> tuple[list[float], list[float]]:
        messages = list(traffic.messages(int(per_second * (seconds + _WARM_UP_S))))
        options = client_options(self._settings) | {"auto_offset_reset": "earliest"}
        async with (
            open_ledger(self._deployment.database_url) as ledger,
            AIOKafkaConsumer(self._settings.alerts_topic, **options) as alerts,
            asyncio.timeout(seconds + 120),
            asyncio.TaskGroup() as tasks,
        ):
            await quota.check(ledger, Check(user_id="nobody"))
            start, probes = time.monotonic(), int(seconds / _PROBE_EVERY_S)
            tasks.create_task(self._send_traffic(tasks, messages, start, per_second))
            tasks.create_task(self._hear(alerts, probes))
            for number in range(probes):
                user = f"probe_{number}"
                self.due[user] = start + _WARM_UP_S + number * _PROBE_EVERY_S
                await asyncio.sleep(self.due[user] - time.monotonic())
                tasks.create_task(self._probe(ledger, user))
        await self._producer.close()
        return self._verdicts_s, list(self._alerts_s.values())

    async def _send_traffic(
        self, tasks: asyncio.TaskGroup, messages: list[tuple[bytes, bytes]], start: float, per_second: int
    ) -> None:
        sent, tick_s = 0, 0.01 if per_second <= 1000 else 0.04
        while sent < len(messages):
            await asyncio.sleep(tick_s)
            due = int((time.monotonic() - start) * per_second)
            tasks.create_task(self._producer.publish(self._settings.usage_topic, messages[sent:due], 60))
            sent = due

    async def _probe(self, ledger: Ledger, user: str) -> None:
        event = {"event_id": user, "timestamp": datetime.now(UTC).isoformat(), "user_id": user}
        event |= {"provider": "openai", "model": "gpt-4.1", "reported_cost_usd": "25"}
        message = user.encode(), json.dumps(event).encode()
        await self._producer.publish(self._settings.usage_topic, [message], 60)
        asked = Check(user_id=user)
        while (await quota.check(ledger, asked)).allowed:  # noqa: ASYNC110
            # Probes that have waited long ask less often, or they would be most of the load.
            await asyncio.sleep(max(0.002, (time.monotonic() - self.due[user]) / 20))
        self._verdicts_s.append(time.monotonic() - self.due[user])

    async def _hear(self, alerts: AIOKafkaConsumer, probes: int) -> None:
        while len(self._alerts_s) < probes:
            user = json.loads((await alerts.getone()).value)["subject"].get("user_id")
            if user in self.due:
                self._alerts_s.setdefault(user, time.monotonic() - self.due[user])


if __name__ == "__main__":
    print_table(list(measure(quick="--quick" in sys.argv)))
