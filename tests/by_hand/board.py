"""Has a real Prometheus scrape the services under load, and asks it every query of the Grafana board.

python -m tests.by_hand.board
"""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx2

from costmeter.local.ports import HOST, free_port
from costmeter.local.process import Process
from costmeter.local.programs import install
from tests.by_hand.servers import servers
from tests.support.deployments import Deployment
from tests.support.ledger import event
from tests.support.waiting import eventually

INFRA = Path(__file__).parents[2] / "infra"


@contextmanager
def prometheus(ports, folder):
    """Yields a client of its API."""
    targets = [
        {"targets": [f"{HOST}:{n}"], "labels": {"service": name, "cell": "a"}} for name, n in ports.items()
    ]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(INFRA / "prometheus" / "rules.yml")],
        "scrape_configs": [{"job_name": "costmeter", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"{HOST}:{free_port()}"
    command = [install("prometheus") / "bin" / "prometheus", f"--config.file={folder}/prometheus.yml"]
    command += [f"--storage.tsdb.path={folder}/samples", f"--web.listen-address={address}"]
    process = Process("prometheus", command, folder, {})
    process.start()
    try:
        process.wait_until(lambda: "ready to receive" in process.log())
        with httpx2.Client(base_url=f"http://{address}/api/v1") as client:
            yield client
    finally:
        process.kill()


def has_data(client, expression):
    query = expression.replace("$__rate_interval", "1m").replace("$cell", "a")
    found = client.get("/query", params={"query": query}).raise_for_status().json()["data"]["result"]
    return any(each["value"][1] != "NaN" for each in found)


def check(deployment, client):
    panels = json.loads((INFRA / "grafana" / "costmeter.json").read_text())["panels"]
    empty = {target["expr"] for panel in panels for target in panel["targets"]}

    def all_have_data():
        unpriced = event(units={"input": 1})
        body = unpriced | {"model": unpriced["event_id"]}  # each raises an alert
        headers = {"Authorization": f"Bearer {deployment.api_key}"}
        httpx2.post(f"{deployment.url}/v1/events", json=body, headers=headers).raise_for_status()
        empty.difference_update([each for each in empty if has_data(client, each)])
        return not empty

    try:
        eventually(all_have_data, timeout_s=60, every_s=1)
    finally:
        print(*(f"No data: {each}" for each in empty), sep="\n", end="")
    rules = [rule for group in client.get("/rules").json()["data"]["groups"] for rule in group["rules"]]
    assert rules
    assert [rule["name"] for rule in rules if rule["health"] == "err" or rule["state"] == "firing"] == []
    print(f"All {len(panels)} panels have data, and none of {len(rules)} rules fails or fires.")


def main():
    with (
        servers() as (stack, folder),
        stack.database() as url,
        Deployment(stack.kafka_bootstrap, url, folder) as deployment,
    ):
        ports = {"worker": free_port(), "notifier": free_port(), "api": deployment.port}
        for service, port in ports.items():
            deployment.start(service, "--port", port)
        with prometheus(ports, folder) as client:
            check(deployment, client)


if __name__ == "__main__":
    main()
