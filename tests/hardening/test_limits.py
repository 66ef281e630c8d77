"""Every route that takes a body, and every file reader, refuses what is past docs/limits.md."""

import gzip
import re
import sys
from functools import cache
from pathlib import Path

import pytest
from aiokafka.errors import AuthenticationFailedError

from costmeter.api.app import all_routes
from costmeter.budgets.budget_file import read_budget_file
from costmeter.errors import InvalidInput, TooLarge
from costmeter.kafka.tokens import ClientCredentials, TokenFile
from costmeter.pricing.price_file import read_price_file
from costmeter.reconcile.formats.table import Spelling
from costmeter.reconcile.read import read_files
from costmeter.usage.files import open_file, read_entries
from tests.support.web import serving

MIB = 2**20
JSON = {"Content-Type": "application/json"}
DEEP = b'{"a":' * 50_000 + b"1" + b"}" * 50_000


@cache
def zipped(size):
    return gzip.compress(b" " * size, 1)


def body_routes():
    for route in all_routes():
        if "requestBody" in (route.openapi_extra or {}):
            limit = 16 * MIB if route.path in ("/v1/events", "/v1/traces") else MIB
            yield min(route.methods), re.sub(r"{.*?}", "a", route.path), limit


async def endless():
    while True:
        yield b" " * MIB


async def test_every_body_has_a_limit_as_declared_as_sent_and_unpacked(api):
    upload = ("POST", "/v1/reconciliations", 128 * MIB, {"Content-Type": "multipart/form-data; boundary=b"})
    calls = [*((*each, JSON) for each in body_routes()), upload]
    assert len(calls) > 15
    for method, path, limit, kind in calls:
        for content, headers in (
            (b"", {"Content-Length": str(limit + 1)}),
            (endless(), {}),
            (zipped(limit + 1), {"Content-Encoding": "gzip"}),
        ):
            answer = await api.request(method, path, content=content, headers=kind | headers)
            assert answer.status_code == 413, (path, headers)
            assert f"{limit:,} bytes" in answer.text


async def test_no_route_reads_an_endless_body(api, api_as):
    for client in (api, await api_as()):
        for route in all_routes():
            for method in route.methods - {"GET", "HEAD"}:
                for kind in ("application/x-www-form-urlencoded", "application/json"):
                    path = re.sub(r"{.*?}", "a", route.path)
                    answer = await client.request(
                        method, path, content=endless(), headers={"Content-Type": kind}
                    )
                    assert answer.status_code < 500, path


async def test_every_body_refuses_deep_nesting(deployment, api):
    for method, path, _ in body_routes():
        answer = await api.request(method, path, content=DEEP, headers=JSON)
        assert answer.status_code == 400 or answer.json()["received"] == 0, path


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/events", b"{}\n" * 10_001, "10,000 events"),
        ("/v1/events", b"[" + b"1," * 3_000_000 + b"1]", "10,000 events"),
        (
            "/v1/traces",
            b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b{}]}]}]}' % (b"{}," * 20_000),
            "20,000",
        ),
    ],
    ids=["lines", "array", "spans"],
)
async def test_a_long_batch_is_refused(api, path, body, cause):
    answer = await api.post(path, content=body, headers=JSON)
    assert (answer.status_code, cause in answer.text) == (413, True)


@pytest.mark.parametrize(
    ("kind", "part"),
    [("x-protobuf", b"\x12\0"), ("x-protobuf", b"\x92\0\0"), ("x-protobuf", b"\x4a\0"), ("json", b"{},")],
    ids=["spans", "padded", "attributes", "json"],
)
async def test_millions_of_empty_parts_are_refused_before_they_are_decoded(api, kind, part):
    headers = {"Content-Type": f"application/{kind}"}
    answer = await api.post("/v1/traces", content=part * 4_000_000, headers=headers)
    assert (answer.status_code, "spans and attributes" in answer.text) == (413, True)


async def test_every_list_has_a_longest_page(app, api):
    paths = [
        re.sub(r"{.*?}", "a", path)
        for path, methods in app.openapi()["paths"].items()
        if any(each["name"] == "limit" for each in methods.get("get", {}).get("parameters", ()))
    ]
    await api.put("/v1/budgets/a", json={"window": "day", "limit_usd": 1})
    assert len(paths) > 10
    for path in paths:
        answer = await api.get(path, params={"limit": 10_001})
        assert (answer.status_code, "limit" in answer.text) == (400, True), path


async def test_a_slow_query_is_ended(api, ledger):
    ledger.query_timeout_s = 0.05
    await ledger.current()
    async with ledger.pool.acquire() as conn, conn.transaction():
        await conn.execute("LOCK costmeter.costs")
        answer = await api.get("/v1/costs/ledger")
    assert (answer.status_code, "COSTMETER_QUERY_TIMEOUT_S" in answer.text) == (413, True)


@pytest.mark.parametrize("read", [read_budget_file, read_price_file])
def test_a_toml_file_is_limited_in_size_and_depth(read, tmp_path):
    with pytest.raises(TooLarge, match="4 MiB"):
        read("/dev/zero")
    (tmp_path / "deep.toml").write_text("a = " + "[" * 100_000)
    with pytest.raises(InvalidInput):
        read(tmp_path / "deep.toml")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([("a", b"x")] * 1001, "1,000 files"),
        ([("a", b"x" * MIB)] * 129, "128 MiB"),
        ([("a", DEEP)], "nested"),
        ([("a", zipped(MIB))], "compressed"),
    ],
    ids=["count", "size", "depth", "zipped"],
)
def test_invoices_are_limited(files, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_files(files, Spelling())


@pytest.mark.parametrize("start", [b'{"a": "', b'[{"a": "'])
def test_one_event_of_a_zipped_file_is_never_read_whole(tmp_path, start):
    path = tmp_path / "events.json.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"x" * 8 * MIB, 1) * 8)
    try:
        with open_file(path) as file:
            longest = max(len(entry.value) for entry in read_entries(file, path, {}))
    except InvalidInput as error:
        assert "MiB" in str(error)
    else:
        assert longest < 20 * MIB


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("dead-letters replay --file /dev/zero", "line 1 is past the limit of 4 MiB"),
        ("alerts channels add team -", "2048"),
        ("budgets apply /dev/zero", "4 MiB"),
        ("prices apply /dev/zero", "4 MiB"),
        ("reconcile -", "128 MiB"),
    ],
)
def test_a_command_refuses_endless_input(command, monkeypatch, line, cause):
    with open("/dev/zero") as endless_input:
        monkeypatch.setattr(sys, "stdin", endless_input)
        assert cause in command(line)


async def test_an_oauth_token_has_a_limit():
    with serving(lambda *_: (200, b" " * 2 * MIB)) as url:
        for source in (TokenFile(Path("/dev/zero")), ClientCredentials(url, "me", "secret", None)):
            with pytest.raises(AuthenticationFailedError, match="1 MiB"):
                await source.token()
