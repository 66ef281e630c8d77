"""Delivery through the spool, to a small HTTP server that can be told to fail."""

import json
import os
import shutil
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import costmeter
from costmeter.client import delivery, outbox
from costmeter.client.spool import Spool
from costmeter.settings import running_stack_link
from tests.support.waiting import eventually


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        lines = self.rfile.read(int(self.headers["content-length"])).splitlines()
        status = 413 if len(lines) > self.server.most_lines else self.server.status
        if status == 202:
            self.server.taken += [json.loads(line) for line in lines]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b'{"rejected": []}')

    do_PUT = do_POST

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"same_tenant": false}')


@pytest.fixture
def server(settings, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.status, running.taken, running.most_lines = 202, [], 10**6
        running.spool = tmp_path / "spool"
        running.ids = lambda: [each["event_id"] for each in running.taken]
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        settings(URL=f"http://127.0.0.1:{running.server_port}", API_KEY="secret-key", SPOOL_DIR=running.spool)
        yield running
        delivery.close()
        running.shutdown()


def record(count):
    return [costmeter.record(provider="acme", model="m", units={"calls": 1}) for _ in range(count)]


def spooled_bytes(server):
    return sum(path.stat().st_size for path in server.spool.rglob("*.jsonl"))


def test_events_are_sent_with_no_flush_and_leave_nothing_behind(server):
    ids = record(3)
    eventually(lambda: server.ids() == ids)
    delivery.close()
    assert list(server.spool.glob("*/*")) == []


def test_threads_lose_and_double_nothing_across_segments(server, settings):
    settings(SPOOL_MAX_BYTES=1_000_000)
    ids = []
    threads = [threading.Thread(target=lambda: ids.extend(record(1000))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert costmeter.flush(60)
    assert sorted(server.ids()) == sorted(ids)


@pytest.mark.parametrize("status", [401, 503])
def test_an_outage_keeps_events_and_verdicts_privately_and_in_order(status, server, caplog):
    server.status = status
    ids = record(5)
    costmeter.unit_of_work("w").accept()
    eventually(lambda: not costmeter.flush(0.05) and f"answered {status}" in caplog.text)
    for path in (server.spool, *server.spool.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
        assert "secret-key" not in (str(path) if path.is_dir() else path.read_text()) + caplog.text
    server.status = 202
    assert costmeter.flush(60)
    assert [each.get("event_id", each.get("accepted")) for each in server.taken] == [*ids, True]


def test_what_is_left_goes_later_and_only_to_its_own_destination(server, settings, caplog):
    server.status = 503
    ids = record(3)
    settings(API_KEY="another-tenants")
    with next(server.spool.rglob("*.jsonl")).open("ab") as file:
        file.write(b'{"event_id": "torn by a power c')
    server.status = 202
    assert costmeter.flush(60)
    assert server.taken == []
    assert "costmeter emit" in caplog.text
    settings(API_KEY="secret-key")
    assert costmeter.flush(60)
    assert (server.ids(), spooled_bytes(server)) == (ids, 0)


def test_a_full_spool_is_bounded_and_loud_and_recovers(server, settings, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MEMORY_LINES", 10)
    monkeypatch.setattr("costmeter.client.spool._RECOUNT_AFTER_S", 0)
    settings(SPOOL_MAX_BYTES=8000)
    server.status = 503
    ids = record(200)
    assert 6000 < spooled_bytes(server) <= 8000
    assert "DROPPING" in caplog.text
    assert "COSTMETER_SPOOL_MAX_BYTES" in caplog.text
    server.status = 202
    assert not costmeter.flush(60)
    kept = len(server.taken)
    assert (server.ids(), 50 < kept < 200) == (ids[:kept], True)
    later = record(1)
    eventually(lambda: server.ids()[kept:] == later)


def test_with_no_usable_disk_events_still_arrive(server, caplog):
    server.spool.write_text("a file, where the folder should be")
    ids = record(3)
    assert costmeter.flush(60)
    assert server.ids() == ids
    assert "in memory" in caplog.text


def test_a_spool_that_is_deleted_while_in_use_loses_nothing(server):
    ids = record(1)
    assert costmeter.flush(60)
    shutil.rmtree(server.spool)
    for _ in range(2):
        ids += record(2)
        assert costmeter.flush(60)
    assert server.ids() == ids


def test_an_event_from_a_finalizer_on_the_sending_thread_is_kept(server, monkeypatch):
    ids, clear = [], Spool.clear_active

    def interrupted(spool):
        monkeypatch.setattr(Spool, "clear_active", clear)
        ids.extend(record(1))
        clear(spool)

    monkeypatch.setattr(Spool, "clear_active", interrupted)
    ids.extend(record(1))
    eventually(lambda: len(ids) == 2 and sorted(server.ids()) == sorted(ids))


def test_a_batch_is_split_for_a_strict_proxy(server):
    server.most_lines = 4
    ids = record(20)
    assert costmeter.flush(60)
    assert server.ids() == ids


def test_events_wait_for_a_destination_and_say_so(server, monkeypatch, caplog):
    url = os.environ["COSTMETER_URL"]
    monkeypatch.delenv("COSTMETER_URL")
    monkeypatch.setattr(delivery, "_READ_SETTINGS_AGAIN_S", 0)
    ids = record(2)
    assert not costmeter.flush(0)
    assert "set COSTMETER_URL or COSTMETER_KAFKA_BOOTSTRAP" in caplog.text
    monkeypatch.setenv("COSTMETER_URL", url)
    assert costmeter.flush(60)
    assert server.ids() == ids


def test_with_no_settings_events_wait_on_disk_for_the_local_stack_alone(server, settings, monkeypatch):
    url = os.environ["COSTMETER_URL"]
    monkeypatch.delenv("COSTMETER_URL")
    ids = record(2)
    settings(URL=url)
    assert (costmeter.flush(60), server.taken) == (True, [])
    monkeypatch.delenv("COSTMETER_URL")
    running_stack_link().parent.mkdir(parents=True)
    running_stack_link().write_text(f"COSTMETER_URL={url}")
    settings()
    assert costmeter.flush(60)
    assert (server.ids(), spooled_bytes(server)) == (ids, 0)


def test_events_that_waited_are_not_lost_to_a_demo(server, settings, monkeypatch, tmp_path, caplog):
    (tmp_path / "env").write_text(f"COSTMETER_URL={os.environ['COSTMETER_URL']}")
    monkeypatch.delenv("COSTMETER_URL")
    monkeypatch.setattr(delivery, "_READ_SETTINGS_AGAIN_S", 0)
    waited = record(2)
    (tmp_path / "costmeter.kind").write_text("demo")
    running_stack_link().parent.mkdir(parents=True)
    running_stack_link().symlink_to(tmp_path / "env")
    tried = record(1)
    assert (costmeter.flush(60), server.ids()) == (True, tried)
    assert "sending events to the demo" in caplog.text
    (tmp_path / "costmeter.kind").write_text("real")
    settings()
    assert (costmeter.flush(60), server.ids()) == (True, tried + waited)


def test_a_pools_workers_and_late_exit_handlers_are_sent_before_the_end(server, settings):
    settings(EXIT_TIMEOUT_S=60)
    program = """if True:
        import atexit, multiprocessing
        def record(name):
            costmeter.record(provider="acme", model=name)
        atexit.register(record, "after ours")
        import costmeter
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(record, ["worker"])
    """
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr, spooled_bytes(server)) == (0, b"", 0)
    assert {each["model"] for each in server.taken} == {"worker", "after ours"}


def test_exit_and_fork(server, settings):
    settings(EXIT_TIMEOUT_S=60)
    program = """if True:
        import multiprocessing, os, sys, costmeter
        def record(name):
            costmeter.record(provider="acme", model=name)
        record("before")
        if not os.fork():
            record("forked")
            sys.exit()
        os.wait()
        child = multiprocessing.get_context("fork").Process(target=record, args=["multiprocessing"])
        child.start()
        child.join()
        record("after")
    """
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    assert sorted(each["model"] for each in server.taken) == ["after", "before", "forked", "multiprocessing"]
    assert (len(set(server.ids())), spooled_bytes(server)) == (4, 0)
