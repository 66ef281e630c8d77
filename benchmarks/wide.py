"""Times every command and JSON route, and lists the slowest. `large` does so on its ledger too."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote

import httpx2

from benchmarks import backlog, big_ledger, stack, traffic, wide_cases
from benchmarks.result import Result, print_table
from costmeter.budgets.detector import BUILT_IN
from costmeter.cli.main import COMMANDS
from costmeter.operations.ingest import Record, prepare, store_batch
from costmeter.operations.ledger import open_ledger
from tests.notifier.receivers import Receiver, serving
from tests.support.deployments import Deployment

SMALL_ROWS = 10_000
LIMIT_S = 30
ENV = {"COSTMETER_ALERT_NETWORKS": "127.0.0.1/32"}

_SLOWEST = 8
_SERVICES = {"up", "worker", "api", "notifier"}
_FILES = {
    "prices.toml": '[[price]]\nprovider="openai"\nmodel="gpt-4o"\nper_million = { input = 2, output = 9 }',
    "budgets.toml": '[[budget]]\nname = "monthly"\nper = ["user_id"]\nwindow = "month"\nlimit_usd = 50',
}
_CANCEL = """
SELECT pg_cancel_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
AND state = 'active'
"""

Timings = dict[str, float | str]
"""Seconds for each case, or why it failed. One that was stopped has `LIMIT_S`."""


def measure(quick: bool) -> Iterator[Result]:
    with stack.stack() as servers, backlog.budgeted(servers, rows=SMALL_ROWS) as deployment:
        deployment.start("api", env=ENV)
        yield from slowest(timings(deployment), SMALL_ROWS)


def timings(deployment: Deployment) -> Timings:
    """On a filled ledger with the usual budgets, whose API was started with `ENV`. It changes the ledger."""
    _make_inputs(deployment)
    headers = {"Authorization": f"Bearer {deployment.api_key}"}
    with (
        serving(Receiver()) as hook,
        httpx2.Client(base_url=deployment.url, headers=headers, timeout=LIMIT_S) as http,
    ):
        _check_all_are_covered(http.get("/openapi.json").json())
        fill_in, found = _filler(deployment, hook.url), {}
        for case in wide_cases.ROUTES:
            request, body = (case, None) if isinstance(case, str) else case
            action = partial(_request, http, fill_in(request), body and fill_in(json.dumps(body)))
            found[request] = _time(deployment, request, action, runs=3 if request.startswith("GET") else 1)
        for case in wide_cases.COMMANDS:
            name = f"costmeter {case}"
            found[name] = _time(deployment, name, partial(_command, deployment, fill_in(case)), runs=1)
    return found


def slowest(found: Timings, rows: int) -> Iterator[Result]:
    """Fails, after the results, if any case did."""
    for kind, is_command in (("command", True), ("route", False)):
        own = {name: took for name, took in found.items() if name.startswith("costmeter") == is_command}
        times = {name: took for name, took in own.items() if not isinstance(took, str)}
        note = f"{len(times)} cases, {rows:,} rows"
        yield Result(f"The median {kind}", statistics.median(times.values()) * 1000, "ms", note=note)
        for name in sorted(times, key=times.get, reverse=True)[:_SLOWEST]:
            note = f"{rows:,} rows" + "; stopped at the time limit" * (times[name] >= LIMIT_S)
            yield Result(f"Among the slowest: `{name}`", times[name] * 1000, "ms", note=note)
    failures = [f"{name}: {why}" for name, why in found.items() if isinstance(why, str)]
    assert not failures, "\n".join(failures)


def _time(deployment: Deployment, name: str, action: Callable[[], str | None], runs: int) -> float | str:
    times: list[float] = []
    while len(times) < runs and sum(times) < 1:
        started = time.perf_counter()
        try:
            if failure := action():
                print(f"    failed: {name}: {failure}", file=sys.stderr)
                return failure
            times.append(time.perf_counter() - started)
        except (subprocess.TimeoutExpired, httpx2.TimeoutException):
            deployment.query(_CANCEL)  # or its query would run on beside the next case
            times.append(LIMIT_S)
    print(f"    {statistics.median(times) * 1000:8,.1f} ms  {name}", file=sys.stderr)
    return statistics.median(times)


def _request(http: httpx2.Client, request: str, body: str | None) -> str | None:
    with http.stream(*request.split(), content=body, headers={"Content-Type": "application/json"}) as answer:
        if not answer.is_success:
            return f"{answer.status_code} {answer.read().decode():.300}"
        deadline = time.monotonic() + LIMIT_S
        for _ in answer.iter_raw():
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("still sending")
    return None


def _command(deployment: Deployment, line: str) -> str | None:
    """Exit status 1 is a finding. `verify` has some, since the detectors never saw `big_ledger`'s rows."""
    words = [
        deployment.folder / word if word.endswith((".toml", ".jsonl")) else word for word in line.split()
    ]
    done = deployment.run(*words, env=ENV, timeout_s=LIMIT_S)
    failed = done.returncode not in (0, 1) or "Traceback" in done.stderr
    return f"exit status {done.returncode}: {(done.stderr or done.stdout)[-300:]}" if failed else None


def _make_inputs(deployment: Deployment) -> None:
    """Files for the commands, a dead letter, and an unpriced event, which raises an alert."""
    for name, text in _FILES.items():
        (deployment.folder / name).write_text(text)
    events = b"\n".join(value for _, value in traffic.messages(1000, seed=99))
    (deployment.folder / "events.jsonl").write_bytes(events)

    async def store_both() -> None:
        async with open_ledger(deployment.database_url) as ledger:
            unpriced = json.dumps(next(traffic.events(seed=98)) | {"model": "not-listed"}).encode()
            records = [Record(each, datetime.now(UTC), "benchmark") for each in (b"not an event", unpriced)]
            await store_batch(ledger, prepare(records, (await ledger.current()).prices))

    asyncio.run(store_both())


def _filler(deployment: Deployment, hook_url: str) -> Callable[[str], str]:
    values = {
        "MONTH": f"{big_ledger.last_month():%Y-%m}",
        "EVENT": deployment.query("SELECT event_id FROM costmeter.costs ORDER BY timestamp LIMIT 1")[0][0],
        "ALERT": quote(deployment.query("SELECT alert_id FROM costmeter.alerts LIMIT 1")[0][0], safe=""),
        "DETECTOR": next(iter(BUILT_IN)),
        "HOOK": hook_url,
    }
    return partial(re.compile("|".join(values)).sub, lambda name: values[name[0]])


def _check_all_are_covered(description: dict) -> None:
    requests = [(case if isinstance(case, str) else case[0]).partition("?")[0] for case in wide_cases.ROUTES]
    routes = [f"{verb.upper()} {path}" for path, verbs in description["paths"].items() for verb in verbs]
    patterns = {route: re.compile(re.sub(r"{\w+}", "[^/]+", route)) for route in routes if "/v1/" in route}
    missing = [route for route, pattern in patterns.items() if not any(map(pattern.fullmatch, requests))]
    missing += COMMANDS.keys() - _SERVICES - {case.split()[0] for case in wide_cases.COMMANDS}
    if missing:
        print(f"    Not timed, for want of a case: {', '.join(missing)}", file=sys.stderr)


if __name__ == "__main__":
    print_table(list(measure(quick="--quick" in sys.argv)))
