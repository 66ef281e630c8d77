"""No secret reaches a log, an error, `status`, an audit entry or a metric, whatever goes wrong."""

import json
import logging
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx2
import pytest
from apprise.plugins import pagerduty, slack

from costmeter.alerts import Alert
from costmeter.api.server import ApiSettings
from costmeter.local.ports import HOST, free_port, is_listening
from costmeter.notifier.senders import Senders
from costmeter.notifier.settings import NotifierSettings
from costmeter.operations import channels
from costmeter.operations.channels import ChannelSpec
from costmeter.operations.reconcile_fetch import FetchSettings
from costmeter.worker.settings import WorkerSettings
from tests.notifier.receivers import MailServer
from tests.notifier.receivers import serving as running
from tests.support.ledger import event
from tests.support.waiting import eventually
from tests.support.web import serving

MARK = "hush4f9a"
SECRETS = {
    f"COSTMETER_{name}": f"{MARK}-{name}"
    for name in ("API_KEY", "KAFKA_PASSWORD", "KAFKA_KEY_PASSWORD", "OPENAI_ADMIN_KEY", "ANTHROPIC_ADMIN_KEY")
}
ALERT = Alert(alert_id="a", kind="budget", message="over", created_at=datetime.now(UTC))
PERIOD = "--from 2026-01-01 --to 2026-01-02"
COMMANDS = (
    "alerts list",
    "alerts channels list",
    "alerts deliveries",
    "audit",
    "budgets list",
    "dead-letters list",
    "detectors list",
    "erase --user nobody",
    "explain nothing",
    "export --format jsonl",
    "import {events}",
    "keys list",
    "migrate",
    "periods list",
    "prices missing",
    f"reconcile --total 1 {PERIOD}",
    "report",
    f"reprice {PERIOD} --dry-run",
    "retention list",
    "status",
    "verify",
    "void nothing --reason none",
)


def start_services(deployment, env):
    ports = {name: free_port() for name in ("worker", "notifier", "api")}
    return {name: (deployment.start(name, "--port", port, env=env), port) for name, port in ports.items()}


def logs_and_metrics(services):
    for process, port in services.values():
        yield process.log()
        if is_listening(port):
            yield httpx2.get(f"http://{HOST}:{port}/metrics").text


def wrong_password(url):
    return url.replace(urlsplit(url).password, MARK)


def test_every_secret_setting_is_marked_here():
    kinds = (ApiSettings, FetchSettings, NotifierSettings, WorkerSettings)
    fields = {name: field for kind in kinds for name, field in kind.model_fields.items()}
    secret = {
        f"COSTMETER_{name.upper()}" for name, field in fields.items() if "Secret" in str(field.annotation)
    }
    assert secret == {*SECRETS, "COSTMETER_DATABASE_URL"}


def test_at_work_with_a_receiver_and_a_provider_that_repeat_what_they_were_sent(deployment, command):
    with serving(lambda path, headers, _body: (401, f"{path} {headers}".encode())) as url:
        deployment.env |= {"COSTMETER_ALERT_NETWORKS": f"{HOST}/32", "COSTMETER_LOG_LEVEL": "debug"}
        hook = url.replace("//", f"//me:{MARK}@") + f"/{MARK}?token={MARK}"
        added = json.loads(command(f"alerts channels add hook {hook} --format json"))
        said = [command(f"alerts channels add mail mailto://me:{MARK}@{HOST}:{free_port()}?from=a@b.test")]
        said += [
            command(f"alerts channels add bad {each}") for each in (f"ftp://{MARK}", f"http://{HOST}:{MARK}")
        ]
        unused = {name: value for name, value in SECRETS.items() if "KAFKA" not in name}
        services = start_services(deployment, unused)
        deployment.publish([event(units={"unknown": 1}), b"no event"])
        tried = "SELECT count(DISTINCT channel) = 2 FROM costmeter.deliveries WHERE last_error IS NOT NULL"
        eventually(lambda: deployment.query(tried)[0][0])
        said += [command(each, unused) for each in (*COMMANDS, "emit {events}")]
        said += [command(f"alerts channels test {name}") for name in ("hook", "mail")]
        for provider in ("openai", "anthropic"):
            env = unused | {f"COSTMETER_{provider.upper()}_ADMIN_URL": url}
            said.append(command(f"reconcile --fetch --provider {provider} {PERIOD}", env))
            assert "401" in said[-1] or "refuse" in said[-1]
    with httpx2.Client(base_url=f"http://{HOST}:{services['api'][1]}") as api:
        for key in (f"cm_{MARK}", deployment.api_key):
            api.headers["Authorization"] = f"Bearer {key}"
            said += [api.get(f"/v1/{each}").text for each in ("status", "audit", "channels", "deliveries")]
            said.append(api.put("/v1/channels/long", json={"url": MARK * 1000}).text)
    text = "\n".join([*said, *logs_and_metrics(services)])
    assert "channels.put" in text
    for secret in (
        MARK,
        deployment.api_key,
        added["signing_secret"],
        urlsplit(deployment.database_url).password,
    ):
        assert secret not in text


def test_when_postgres_refuses_the_password(deployment, command):
    env = {"COSTMETER_DATABASE_URL": wrong_password(deployment.database_url), "COSTMETER_LOG_LEVEL": "debug"}
    worker = deployment.start("worker", env=env)
    said = [command(each, env) for each in COMMANDS]
    said += [deployment.run(service, env=env).stderr for service in ("api", "notifier")]
    eventually(lambda: "password" in worker.log())
    for text in (*said, worker.log()):
        assert "password authentication failed" in text
        assert MARK not in text


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{MARK}/x@SERVER/db",
        f"postgresql://me:{MARK}#x@SERVER/db",
        f"postgresql://me:[{MARK}]@SERVER/db",
        f"mysql://me:{MARK}@SERVER/db",
        f"host={HOST} password={MARK}",
        f"postgresql://me@SERVER/db?password={MARK}&sslmode=nonsense",
    ],
)
def test_when_the_database_url_is_miswritten(command, url):
    said = command("status", {"COSTMETER_DATABASE_URL": url.replace("SERVER", f"{HOST}:{free_port()}")})
    assert "costmeter: " in said
    assert MARK not in said


def test_when_kafka_refuses_the_sign_in(deployment, command):
    """This broker takes no SASL. tests/kafka has one that refuses wrong passwords."""
    env = {
        "COSTMETER_KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
        "COSTMETER_KAFKA_USERNAME": "me",
        "COSTMETER_KAFKA_PASSWORD": MARK,
        "COSTMETER_LOG_LEVEL": "debug",
    }
    command("import {events}")
    services = start_services(deployment, env)
    said = [command(each, env) for each in ("migrate", "status", "emit {events}")]
    with httpx2.Client(base_url=f"http://{HOST}:{services['api'][1]}", timeout=60) as api:
        api.headers["Authorization"] = f"Bearer {deployment.api_key}"
        said.append(api.get("/v1/status").text)
    eventually(lambda: "Kafka" in services["worker"][0].log())
    assert all("Kafka" in each for each in said)
    assert MARK not in "\n".join([*said, *logs_and_metrics(services)])


def test_when_a_key_file_cannot_be_opened(command, tmp_path):
    (tmp_path / "client.pem").write_text(MARK)
    said = command(
        "migrate",
        SECRETS
        | {"COSTMETER_KAFKA_USERNAME": "me", "COSTMETER_KAFKA_CERT_FILE": str(tmp_path / "client.pem")},
    )
    assert "costmeter: " in said
    assert MARK not in said


@pytest.mark.parametrize("status", [200, 401, 500, None], ids=["taken", "refused", "broken", "away"])
async def test_when_slack_pagerduty_or_mail_repeats_what_it_was_sent(ledger, monkeypatch, caplog, status):
    caplog.set_level(logging.WARNING)  # as `configure_logging` leaves libraries
    heard, settings = [], NotifierSettings(alert_networks=f"{HOST}/32")

    def repeat(path, headers, body):
        heard.append(f"{path} {headers} {body}")
        return status, heard[-1].encode()

    with serving(repeat) as url, running(MailServer(refusing=True)) as mail:
        url = url if status else f"http://{HOST}:{free_port()}"
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", url)
        monkeypatch.setattr(slack.NotifySlack, "api_url", url + "/{}")
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, url)
        senders, said = Senders(settings), []
        for target in (
            f"https://hooks.slack.com/services/T1/B1/{MARK}",
            f"slack://xoxb-1-{MARK}/#spend",
            f"pagerduty://{MARK}@{MARK}",
            f"mailto://me:{MARK}@{HOST}:{mail.server_address[1] if status else free_port()}?from=a@b.test",
        ):
            await channels.put(ledger, "team", ChannelSpec(url=target), settings.alert_networks, "test")
            said += await senders.send(await channels.get(ledger, "team"), [ALERT])
        await senders.close()
    assert [MARK in each for each in heard] == [True] * 3 * bool(status)
    assert said[-1] == "the mail service could not be reached, or refused the credentials"
    text = f"{said} {caplog.text}"
    assert MARK not in text
    assert b64encode(f"\0me\0{MARK}".encode()).decode() not in text


@pytest.mark.parametrize(
    "url",
    [
        f"slack://T1/B1/{MARK}!",
        f"slack://T1/{MARK}",
        f"slack://{MARK}",
        f"slack://T1/B1/{MARK}?mode={MARK}",
        f"https://hooks.slack.com/{MARK}",
        f"pagerduty://{MARK}",
        f"pagerduty://a@{MARK}?region={MARK}",
        f"mailto://me:{MARK}@",
        f"mailto://me:x@{MARK}/y@{HOST}",
        f"https://me:x@{MARK}/y@{HOST}",
        f"mailto://me:{MARK}@{HOST}:x",
        f"mailto://me:{MARK}@{HOST}?from={MARK}",
    ],
)
async def test_when_a_channels_url_is_miswritten(api, no_lookups, caplog, url):
    answer = await api.put("/v1/channels/team", json={"url": url})
    assert answer.status_code == 400
    assert MARK not in answer.text + caplog.text
