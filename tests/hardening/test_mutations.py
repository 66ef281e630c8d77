"""A valid request with one value changed gets no 500, and whatever it stores breaks nothing later.

FUZZ_EXAMPLES is how many changes each request gets, and FUZZ_SEED=2 takes the next so many.
"""

import os
import random
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from costmeter.alerts import Alert
from costmeter.api.app import all_routes
from costmeter.api.dashboard.session import csrf_token
from costmeter.ledger import alerts
from tests.hardening.valid import CHECK, EVENT, PAGES, WRITES, Call, shape

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2))
SEED = int(os.environ.get("FUZZ_SEED", 1))
SUBJECT = Call("GET", "/subject", query={"user_id": "u1"})
ODD = [
    *(
        None,
        True,
        [],
        {},
        [[]],
        {"": ""},
        "",
        " ",
        "\0",
        "a\r\nb",
        "%",
        "İ²٣🙂",
        "x" * 300,
        "x" * 9000,
        "tags.",
    ),
    *(0, -1, 0.5, 1e-30, 1e300, 2**31, 2**63, 10**15, "NaN", "1e999999999", "9" * 5000, "../a", "csv"),
    *("0s", "1s", "400d", "99999999999d", "lifetime", "hour", "user_id", "America"),
    *("0001-01-01", "1970-01-01", "9999-12-31", "9999-12-31T23:59:59-23:00", "2025-02-30"),
]


def changes(value):
    """`value` with one part, at any depth, replaced, renamed or left out."""
    if isinstance(value, dict):
        for name, inner in value.items():
            rest = {other: kept for other, kept in value.items() if other != name}
            yield from (rest, *(rest | {odd: inner} for odd in ("", "\0", "tags.", "model")))
            yield from (rest | {name: each} for each in (*ODD, *changes(inner)))
    elif isinstance(value, list):
        yield value * 2
        yield from ([each, *value[1:]] for each in (*ODD, *changes(value[0])))


def mutants(call):
    for part in ("path", "query", "json", "form", "files"):
        for changed in changes(getattr(call, part)):
            if part != "path" or changed.keys() == call.path.keys():
                yield replace(call, **{part: changed})


async def send(api, call):
    def as_text(values):
        return {name: str(value) for name, value in (values or {}).items()}

    for earlier in call.after:
        await send(api, earlier)
    api.cookies = {"costmeter_visitor": (secret := api.headers["Authorization"])}
    token = {} if call.route.startswith("/v1/") else {"csrf": csrf_token(secret)}
    key = {"key": secret.split()[1]} if call.route == "/login" and call.form.get("key") == "" else {}
    answer = await api.request(
        call.method,
        call.route.format(**{name: quote(text, "") for name, text in as_text(call.path).items()}),
        params={name: text for name, text in as_text(call.query).items() if text},
        json=call.json,
        data=None if call.form is None else as_text(call.form) | token | key,
        files={name: ("invoice.csv", text.encode()) for name, text in as_text(call.files).items()},
    )
    api.cookies.clear()
    return answer


@pytest.fixture
def deployment(deployment):
    deployment.env["COSTMETER_ALERT_NETWORKS"] = "127.0.0.1/32"
    return deployment


@pytest.fixture
async def furnished(deployment, api, ledger, store, no_lookups):
    await store([EVENT, b"junk"])
    alert = Alert(alert_id="a1", kind="budget", budget="b", message="over", created_at=datetime.now(UTC))
    async with ledger.pool.acquire() as conn:
        await alerts.add(conn, [alert])
    return api


def test_every_route_that_changes_something_has_a_valid_request():
    writes = [each for each in all_routes() if "GET" not in each.methods and "/quota/auth" not in each.path]
    assert {shape(each.method, each.route) for each in WRITES} == {
        shape(min(r.methods), r.path) for r in writes
    }


@pytest.mark.parametrize("calls", [WRITES, PAGES], ids=["writes", "pages"])
async def test_no_changed_request_is_a_server_error(furnished, store, calls):
    for call in calls:
        answer = await send(furnished, call)
        assert answer.status_code < 400, (call, answer.text)
    faults = []
    for call in calls:
        possible = list(mutants(call))
        random.Random(call.route).shuffle(possible)
        for mutant in possible[(SEED - 1) * EXAMPLES :][:EXAMPLES]:
            statuses = [(await send(furnished, mutant)).status_code]
            if statuses[0] < 400 and call.method != "GET":
                assert (await store([EVENT | {"event_id": uuid.uuid4().hex}])).rows == 1, mutant
                statuses += [(await send(furnished, each)).status_code for each in (CHECK, SUBJECT)]
            if max(statuses) >= 500:
                faults.append(f"{statuses} {replace(mutant, after=())}")
    assert faults == []


async def test_a_blank_bucket_is_the_usual_one(api, store):
    await store([EVENT])
    assert (await api.get("/explore", params={"bucket": " "})).status_code == 200
