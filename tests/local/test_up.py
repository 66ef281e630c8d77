"""The real command. A start is costly, so each test follows one through its whole life."""

import json
import re
import signal
import stat
import subprocess
import time

import httpx2
import psutil
import pytest

from costmeter.local.ports import HOST
from costmeter.operations import keys
from costmeter.operations.ledger import open_ledger
from tests.support.deployments import COSTMETER
from tests.support.stacks import query
from tests.support.up import Up
from tests.support.waiting import blocking, eventually
from tests.support.web import serving


def run(up, *command):
    return subprocess.run(command, env=up.environment, capture_output=True, text=True, timeout=100)


def family(up):
    return psutil.Process(up.process.pid).children(recursive=True)


def living(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


def api(up):
    headers = {"Authorization": f"Bearer {up.env['COSTMETER_API_KEY']}"}
    return httpx2.Client(base_url=up.env["COSTMETER_URL"], headers=headers, timeout=60, trust_env=False)


def stores_an_event(up, event_id):
    event = {"event_id": event_id, "timestamp": time.time(), "provider": "openai", "model": "gpt-4o"}
    with api(up) as http:
        assert http.post("/v1/events", json=event | {"reported_cost_usd": "0.25"}).status_code == 202
    sql = "SELECT 1 FROM costmeter.cost_rows WHERE event_id = $1"
    return eventually(lambda: query(up.env["COSTMETER_DATABASE_URL"], sql, event_id), every_s=0.2)


async def key_behind_the_link(up):
    token = re.search(rf"{up.env['COSTMETER_URL']}/login\?token=(\S+)", up.process.log())[1]
    async with open_ledger(up.env["COSTMETER_DATABASE_URL"]) as ledger:
        return await keys.redeem(ledger, token)


def assert_private(up):
    children = psutil.Process(up.process.pid).children()
    sockets = [each for child in children for each in child.net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in sockets] == [HOST] * 4
    assert not [path for path in [up.data, *up.data.iterdir()] if stat.S_IMODE(path.stat().st_mode) & 0o077]
    url = up.env["COSTMETER_DATABASE_URL"]
    password = re.search(r":(\w+)@", url)[1]
    with pytest.raises(Exception, match="password authentication failed"):
        query(url.replace(password, "wrong"), "SELECT 1")
    assert_no_secret(up, *(" ".join(child.cmdline()) for child in children))


def assert_no_secret(up, *said):
    """In what was said, or in any of its logs."""
    shown = "".join([*said, up.process.log(), *(path.read_text() for path in up.data.glob("*.log"))])
    assert re.search(r":(\w+)@", up.env["COSTMETER_DATABASE_URL"])[1] not in shown
    assert up.env["COSTMETER_API_KEY"] not in shown


def assert_a_plausible_month(up):
    def one(sql):
        return query(up.env["COSTMETER_DATABASE_URL"], sql)[0]

    history = "costmeter.cost_rows WHERE timestamp < now() - interval '10 minutes'"
    assert one(f"SELECT count(DISTINCT timestamp::date) FROM {history}")[0] >= 31
    assert one(f"SELECT avg((status = 'priced')::int) FROM {history}")[0] > 0.99
    unpriced = one(
        f"SELECT array_agg(DISTINCT model) FROM {history} AND status IN ('unpriced', 'provisional')"
    )
    assert unpriced[0] == ["reranker-2"]
    assert one(f"SELECT count(*) FROM {history} AND cardinality(flags) > 0")[0] == 0
    assert one("SELECT count(*) FROM costmeter.dead_letters")[0] == 1


def test_the_demo_from_first_start_through_crashes_to_ctrl_c(tmp_path):
    with Up(tmp_path, "--demo") as up:
        up.environment["COSTMETER_WORKER_SESSION_TIMEOUT_S"] = "2"
        up.environment |= {"COSTMETER_KAFKA_USERNAME": "for-another-kafka", "PGSSLMODE": "require"}
        up.start()
        del up.environment["COSTMETER_KAFKA_USERNAME"], up.environment["PGSSLMODE"]
        first_env = up.env
        assert set(first_env) == {
            f"COSTMETER_{n}" for n in ("URL", "API_KEY", "KAFKA_BOOTSTRAP", "DATABASE_URL")
        }
        assert_private(up)
        assert_a_plausible_month(up)
        assert blocking(key_behind_the_link(up)).name == "costmeter up"
        with api(up) as http:
            alerts = lambda: http.get("/v1/alerts").json()["alerts"]  # noqa: E731
            eventually(lambda: any(each.get("budget") == "user-daily" for each in alerts()), every_s=0.3)

        second = run(up, *up.command)
        assert (second.returncode, "already running" in second.stderr) == (2, True)

        (worker,) = [
            child for child in psutil.Process(up.process.pid).children() if "worker" in child.cmdline()
        ]
        worker.kill()
        assert stores_an_event(up, "after-a-crashed-worker")
        assert "worker exited with status -9; starting it again" in up.process.log()

        killed = family(up)
        up.process.kill()
        eventually(lambda: not (up.data / "env").exists())
        up.start()
        assert not living(killed)
        assert up.env == first_env
        assert stores_an_event(up, "after-a-killed-up")
        found = run(up, *COSTMETER, "explain", "after-a-crashed-worker", "--format", "json")
        assert "0.25" in json.dumps(json.loads(found.stdout))
        status = run(up, *COSTMETER, "status", "--format", "json")
        assert json.loads(status.stdout)["rows"] > 0
        assert_no_secret(up, second.stdout, second.stderr, status.stdout, status.stderr)

        stopped = family(up)
        up.process.send_signal(signal.SIGINT)
        assert up.process.wait(60) == 0
        eventually(lambda: not living(stopped), timeout_s=2)
        assert "Traceback" not in up.process.log()
        assert not (up.data / "env").exists()
        assert not (tmp_path / "state" / "costmeter" / "running.env").is_symlink()


def test_only_infra_is_migrated_and_stops_on_sigterm(tmp_path):
    with Up(tmp_path, "--only-infra") as up:
        up.start()
        assert query(up.env["COSTMETER_DATABASE_URL"], "SELECT count(*) FROM costmeter.cost_rows")[0][0] == 0
        assert "COSTMETER_URL" not in up.env
        stopped = family(up)
        assert not [each for each in stopped if "worker" in each.cmdline()]
        up.process.send_signal(signal.SIGTERM)
        assert up.process.wait(60) == 0
        eventually(lambda: not living(stopped), timeout_s=2)


def test_a_taken_port_is_named_before_anything_starts(tmp_path):
    up = Up(tmp_path)
    with serving(lambda *_: (200, b"")) as url:
        port = url.rpartition(":")[2]
        done = run(up, *up.command, "--port", port)
    assert (done.returncode, done.stderr) == (
        2,
        f"costmeter: port {port} is already in use: choose another with --port\n",
    )
    assert not (up.data / "postgres").exists()
