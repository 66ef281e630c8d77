"""Runs every service and the main commands through PgBouncer in transaction mode.

python -m tests.by_hand.pgbouncer /usr/sbin/pgbouncer
"""

import os
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2

from costmeter.local.files import write_private
from costmeter.local.ports import HOST, free_port, is_listening
from costmeter.local.process import Process, helper
from tests.by_hand.servers import servers
from tests.chaos.rig import PARTITIONS, Rig, Sizes
from tests.notifier.receivers import Receiver, serving
from tests.support.deployments import Deployment
from tests.support.stacks import query
from tests.support.waiting import eventually

# Far fewer servers than clients, taken in turn, so that no session state could last.
POOL = """
pool_mode = transaction
max_prepared_statements = 256
default_pool_size = 8
server_round_robin = 1
"""
COMMANDS = (
    "migrate",
    "verify",
    "report --group-by model",
    "export --format jsonl",
    "budgets list",
    "erase --user nobody",
    "retention prune",
    "dead-letters expire --older-than-days 1",
    "status",
)


@contextmanager
def pooled(program, database_url, folder, pool):
    """Yields the database's URL through the pooler."""
    server, port, own = urlsplit(database_url), free_port(), folder / "pgbouncer"
    own.mkdir(parents=True)
    write_private(own / "users.txt", f'"{server.username}" "{server.password}"\n')
    write_private(
        own / "pgbouncer.ini",
        f"[databases]\n* = host={HOST} port={server.port}\n[pgbouncer]\nlisten_addr = {HOST}\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n"
        f"auth_file = {own}/users.txt{pool}",
    )
    unroot = [*helper("unroot"), own] if os.geteuid() == 0 else []
    process = Process("pgbouncer", [*unroot, program, own / "pgbouncer.ini"], folder, {})
    process.start()
    try:
        process.wait_until(lambda: is_listening(port))
        yield database_url.replace(f":{server.port}/", f":{port}/")
    finally:
        process.kill()


def succeeds(deployment, line):
    done = deployment.run(*line.split())
    assert done.returncode == 0, f"{line}: {done.stdout}{done.stderr}"


def reserve_at_once(api):
    """Eighty callers want a dollar each of a budget of fifty."""

    def reserve(number):
        body = {"reservation_id": f"r{number}", "feature": "scarce", "estimate": {"cost_usd": 1}}
        return api.post("/v1/reservations", json=body).status_code

    budget = {"where": {"feature": "scarce"}, "window": "lifetime", "limit_usd": 50}
    api.put("/v1/budgets/scarce", json=budget).raise_for_status()
    with ThreadPoolExecutor(20) as callers:
        assert Counter(callers.map(reserve, range(80))) == {201: 50, 429: 30}


def check(deployment, receiver):
    deployment.env["COSTMETER_ALERT_NETWORKS"] = f"{HOST}/32"
    succeeds(deployment, "migrate")
    succeeds(deployment, f"alerts channels add hook {receiver.url}")
    rig = Rig(deployment, Sizes(rate=300))
    deployment.start("api")
    deployment.start("notifier")
    try:
        victim, _ = rig.run(workers=2)
        headers = {"Authorization": f"Bearer {deployment.api_key}"}
        with httpx2.Client(base_url=deployment.url, headers=headers, timeout=60) as api:
            reserve_at_once(api)
            tiny = {"window": "day", "limit_usd": "0.000001", "action": "alert", "per": ["user_id"]}
            api.put("/v1/budgets/tiny", json=tiny).raise_for_status()
            for page in ("/", "/budgets", "/v1/costs", "/v1/status"):
                api.get(page).raise_for_status()
        eventually(lambda: any(each.get("budget") == "tiny" for each in receiver.accepted))
        victim.kill()
        rig.wait_for_progress()
        outcome = rig.audit()
    finally:
        rig.load.stop()
    for line in COMMANDS:
        succeeds(deployment, line)
    return outcome


def check_a_misconfigured_pooler(program, stack, folder):
    pool = POOL.replace("256", "0")
    with (
        stack.database() as direct,
        pooled(program, direct, folder / "misconfigured", pool) as url,
        Deployment(stack.kafka_bootstrap, url, folder) as deployment,
    ):
        said = [deployment.run(line).stderr for line in ("migrate", "migrate", "status")]
    # The first client of a new pool can be lucky.
    assert all("max_prepared_statements = 256" in each for each in said[1:]), said


def main(program):
    with servers() as (stack, folder):
        check_a_misconfigured_pooler(program, stack, folder)
        check_a_good_pooler(program, stack, folder)
    print("Every check passed.")


def check_a_good_pooler(program, stack, folder):
    with (
        stack.database(migrated=False) as direct,
        pooled(program, direct, folder / "good", POOL) as url,
        serving(Receiver()) as receiver,
    ):
        with Deployment(stack.kafka_bootstrap, url, folder, partitions=PARTITIONS) as deployment:
            print(check(deployment, receiver))
        # The pooler's connections are still open, so a lock that a session had kept would show.
        locks = "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
        eventually(lambda: not query(direct, f"{locks} AND datname = current_database()"))


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (found := shutil.which(sys.argv[1])):
        sys.exit(__doc__)
    main(os.path.abspath(found))
