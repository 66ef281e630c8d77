import asyncio
import email
import email.policy
import json
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import pytest
from aiokafka import AIOKafkaConsumer
from apprise.plugins import pagerduty, slack
from standardwebhooks import Webhook

from costmeter.alerts import Alert
from costmeter.ledger import alerts as outbox
from costmeter.ledger import deliveries
from costmeter.notifier.outbox import retry_delay
from costmeter.notifier.senders import Senders
from costmeter.notifier.service import Notifier
from costmeter.notifier.settings import NotifierSettings
from costmeter.notifier.watch import Watch
from costmeter.operations import alerts, channels
from tests.notifier.receivers import MailServer, Receiver, serving
from tests.support.waiting import eventually

LOOPBACK = "127.0.0.1/32"


@pytest.fixture
def receiver():
    with ExitStack() as servers:
        yield lambda kind=Receiver: servers.enter_context(serving(kind()))


@asynccontextmanager
async def notifying(ledger, deployment, **changes):
    settings = deployment.settings_as(NotifierSettings, **{"alert_networks": LOOPBACK, **changes})
    task = asyncio.create_task(Notifier(ledger, settings).run())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def add_channel(ledger, name, url, **routing):
    return await channels.put(
        ledger, name, channels.ChannelSpec(url=url, **routing), [ip_network(LOOPBACK)], "test"
    )


async def raise_alerts(ledger, *ids, kind="budget", budget="daily", message="over"):
    made = [
        Alert(alert_id=each, kind=kind, budget=budget, message=message, created_at=datetime.now(UTC))
        for each in ids
    ]
    async with ledger.pool.acquire() as conn:
        await outbox.add(conn, made)


async def until(check):
    async def asked():
        return check()

    return await eventually(asked)


def ids(server):
    return sorted(each["alert_id"] for each in server.accepted)


async def failing(ledger):
    return (await alerts.list_deliveries(ledger, failing=True)).deliveries


async def test_alerts_reach_the_topic_and_signed_webhooks_by_kind_and_budget(
    ledger, deployment, api, receiver
):
    everything, abuse, daily, hanging = (receiver() for _ in range(4))
    hanging.answering.clear()
    await add_channel(ledger, "a-hanging", hanging.url)
    secret = (await add_channel(ledger, "all", everything.url)).signing_secret
    await add_channel(ledger, "abuse", abuse.url, kinds=["abuse"])
    await add_channel(ledger, "daily", daily.url, budgets=["daily"])
    async with notifying(ledger, deployment):
        await raise_alerts(ledger, "a1")
        await until(lambda: hanging.requests)
        await raise_alerts(ledger, "a1", "a2", kind="abuse", budget="spike")
        await raise_alerts(ledger, "a3", kind="unpriced", budget=None)
        await until(lambda: (ids(everything), ids(abuse), ids(daily)) == (["a1", "a2", "a3"], ["a2"], ["a1"]))
        assert await failing(ledger) == []  # so they did not wait for the hanging one to time out
        settings = deployment.settings
        async with AIOKafkaConsumer(
            settings.alerts_topic, bootstrap_servers=settings.kafka_bootstrap, auto_offset_reset="earliest"
        ) as consumer:
            on_topic = [json.loads((await consumer.getone()).value) for _ in range(3)]
    hanging.answering.set()
    listed = (await api.get("/v1/alerts")).json()["alerts"][::-1]
    assert sorted(on_topic, key=lambda each: each["alert_id"]) == listed
    assert all(Webhook(secret).verify(body, headers) in listed for _, headers, body in everything.requests)
    assert secret not in (await api.get("/v1/channels")).text + (await api.get("/v1/audit")).text


async def test_a_waiting_poll_sees_a_new_alert_and_two_notifiers_queue_it_once(ledger):
    async with ledger.pool.acquire() as one, ledger.pool.acquire() as other:
        assert not (await deliveries.waiting(one, timedelta())).unrouted
        poll = asyncio.create_task(deliveries.waiting(one, timedelta(minutes=1)))
        asleep = "SELECT true FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'PgSleep'"
        await eventually(lambda: other.fetchval(asleep, one.get_server_pid()))
        await raise_alerts(ledger, "a1", "a2")
        assert (await poll).unrouted
        first, second = [position for position, _ in await deliveries.unrouted(one, 10)]
        for conn in (one, other):
            await deliveries.route(conn, [first, second], [(first, "kafka", timedelta())])
        assert await deliveries.unrouted(one, 10) == []
        assert [each[0] for each in await one.fetch("SELECT position FROM costmeter.deliveries")] == [first]


async def test_a_failed_delivery_can_be_seen_and_sent_again(ledger, deployment, api, receiver):
    server = receiver()
    server.status = 307
    await add_channel(ledger, "hook", server.url)
    async with notifying(ledger, deployment, retry_for_s=0.5):
        await raise_alerts(ledger, "a1")
        await eventually(
            lambda: ledger.pool.fetchval("SELECT true FROM costmeter.deliveries WHERE state = 'failed'")
        )
        [failed] = (await api.get("/v1/deliveries", params={"failed": True})).json()["deliveries"]
        assert "redirects are not followed" in failed["last_error"]
        assert {path for path, _, _ in server.requests} == {"/hook"}
        server.status = 200
        assert (await api.post("/v1/deliveries/resend")).json() == {"queued": 1}
        await until(lambda: ids(server) == ["a1"])


async def test_a_target_is_checked_again_when_an_alert_is_sent(ledger, deployment, receiver):
    server = receiver()
    await add_channel(ledger, "hook", server.url)
    async with notifying(ledger, deployment, alert_networks=[]):
        await raise_alerts(ledger, "a1")
        [refused] = await eventually(lambda: failing(ledger))
    assert "COSTMETER_ALERT_NETWORKS" in refused.last_error
    assert server.requests == []


async def test_a_burst_to_people_is_one_summary_and_users_text_stays_text(
    ledger, deployment, receiver, monkeypatch
):
    chat, pager, mail = receiver(), receiver(), receiver(MailServer)
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", chat.url)
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, pager.url)
    await add_channel(ledger, "chat", "slack://T1234/B1234/abcd1234")
    await add_channel(ledger, "pager", "pagerduty://routing@key")
    await add_channel(
        ledger, "mail", f"mailto://127.0.0.1:{mail.server_address[1]}?from=a@example.com&to=b@example.com"
    )
    hostile = "<!channel> <img src=x> [a](http://127.0.0.1/x)\r\nBcc: c@example.com"
    await raise_alerts(ledger, *(f"a{n}" for n in range(50)), message=hostile)
    async with notifying(ledger, deployment):
        delivered = "SELECT count(*) = 200 FROM costmeter.deliveries WHERE state = 'delivered'"
        await eventually(lambda: ledger.pool.fetchval(delivered))
    [posted], [paged], [mailed] = chat.accepted, pager.accepted, mail.mails
    letter = email.message_from_bytes(mailed, policy=email.policy.default)
    assert (letter["Subject"], letter["Bcc"]) == ("costmeter: 50 alerts", None)
    for text in (
        posted["attachments"][0]["text"],
        paged["payload"]["summary"],
        letter.get_body().get_content(),
    ):
        assert "daily:" in text
        assert not any(markup in text for markup in ("<!channel", "<img", "](http", "http://127"))


async def test_every_alert_arrives_under_one_id_after_a_kill_mid_delivery(ledger, deployment, receiver):
    server = receiver()
    server.answering.clear()
    server.status = 500
    await add_channel(ledger, "hook", server.url)
    await raise_alerts(ledger, *(f"a{n:02}" for n in range(40)))
    deployment.env["COSTMETER_ALERT_NETWORKS"] = LOOPBACK
    first = deployment.start("notifier")
    await until(lambda: server.requests)
    first.kill()
    server.answering.set()
    async with notifying(ledger, deployment):
        await eventually(lambda: failing(ledger))
        server.status = 200
        await until(lambda: set(ids(server)) == {f"a{n:02}" for n in range(40)})
    assert all(json.loads(body)["alert_id"] == headers["webhook-id"] for _, headers, body in server.requests)
    assert "/hook" not in first.log()


async def test_a_stall_is_one_alert_and_a_lost_postgres_is_told_without_it(ledger, deployment, receiver):
    server = receiver()
    await add_channel(ledger, "hook", server.url)
    senders = Senders(deployment.settings_as(NotifierSettings, alert_networks=LOOPBACK))
    watch = Watch(ledger, senders, stall_after_s=1e-6)
    for step in (*[watch.look] * 4, *[watch.lost_postgres] * 2, watch.look):
        await step()
    await senders.close()
    assert [each["subject"] for each in server.accepted] == [{"cause": "postgres"}]
    raised = (await alerts.list_alerts(ledger, kind="pipeline")).alerts
    assert [each.subject["cause"] for each in raised] == ["postgres", "stalled"]
    assert raised[0].alert_id == server.accepted[0]["alert_id"]


@pytest.mark.parametrize(
    ("attempts", "age_s", "delay_s"), [(1, 0, 1), (3, 3, 4), (9, 100, 10), (50, 1200, 60), (500, 80_000, 600)]
)
def test_retries_back_off(attempts, age_s, delay_s):
    assert retry_delay(attempts, timedelta(seconds=age_s)) == timedelta(seconds=delay_s)
