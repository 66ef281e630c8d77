"""`costmeter up`: start the whole system, say so once, keep it running, and stop it in order."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from costmeter import settings
from costmeter.errors import Conflict
from costmeter.kafka.settings import KafkaSettings
from costmeter.kafka.topics import ensure_topics
from costmeter.local import demo as demonstration
from costmeter.local import ports
from costmeter.local.ending import naming_a_full_disk, until_signalled
from costmeter.local.files import write_private
from costmeter.local.folder import DataFolder, claim
from costmeter.local.process import Process
from costmeter.local.servers import Servers
from costmeter.local.services import Services
from costmeter.local.supervisor import Supervisor
from costmeter.local.welcome import welcome
from costmeter.operations import keys
from costmeter.operations.ledger import Ledger, open_ledger
from costmeter.operations.migrate import migrate_ledger

_PARTITIONS = "4"
_TEND_EVERY_S = 0.25


def run(path: Path, port: int | None, *, demo: bool) -> None:
    """Returns after Ctrl-C or SIGTERM. With no port, only Kafka and Postgres run."""
    _forget_other_servers()
    with (
        until_signalled() as signalled,
        naming_a_full_disk(path),
        claim(path, demo=demo) as folder,
        ExitStack() as running,
    ):
        if port:
            _require_free(port)
        servers = Servers(folder.path)
        config = _settings_for(servers)
        print(f"Starting costmeter in {folder.path}", flush=True)
        running.callback(servers.stop)
        with servers.starting():
            env = _variables(
                servers, config, port, asyncio.run(_prepare_ledger(folder, servers.postgres.url))
            )
        asyncio.run(ensure_topics(config))
        starters: dict[Process, Callable[[], None]] = {
            server.process: server.start for server in (servers.postgres, servers.kafka)
        }
        link = None
        if port:
            services = Services(folder.path, env, port)
            running.enter_context(services.running())
            starters |= {process: process.start for process in services.processes}
            link = asyncio.run(_sign_in_link_when_ready(services, env))
        if demo:
            running.enter_context(demonstration.live_traffic(config, folder.path))
        running.callback(folder.withdraw)
        folder.publish(env)
        print(welcome(folder, env, link), flush=True)
        _keep_running(folder, Supervisor(starters), signalled)


def _forget_other_servers() -> None:
    """Settings for the user's own Kafka and Postgres would only break the embedded ones."""
    kept = ("COSTMETER_KAFKA_PARTITIONS", "COSTMETER_KAFKA_RETENTION_DAYS")
    for name in list(os.environ):
        if name.upper().startswith(("PG", "COSTMETER_KAFKA_")) and name not in kept:
            del os.environ[name]


def _require_free(port: int) -> None:
    """The API of an `up` that was just killed takes a moment to let go."""
    deadline = time.monotonic() + 2
    while not ports.is_free(port):
        if time.monotonic() > deadline:
            state = "is already in use" if ports.is_listening(port) else "is not open to this user"
            raise Conflict(f"port {port} {state}: choose another with --port")
        time.sleep(0.1)


def _settings_for(servers: Servers) -> KafkaSettings:
    os.environ.update(servers.env)
    os.environ.setdefault("COSTMETER_KAFKA_PARTITIONS", _PARTITIONS)
    return settings.load(KafkaSettings)


def _variables(servers: Servers, config: KafkaSettings, port: int | None, api_key: str) -> dict[str, str]:
    env = {"COSTMETER_URL": f"http://{ports.HOST}:{port}"} if port else {}
    env |= {"COSTMETER_API_KEY": api_key, **servers.env}
    if "topic_prefix" in config.model_fields_set:
        env["COSTMETER_TOPIC_PREFIX"] = config.topic_prefix
    return env


async def _prepare_ledger(folder: DataFolder, url: str) -> str:
    """Returns the API key."""
    await migrate_ledger(url)
    async with open_ledger(url) as ledger:
        if folder.demo:
            print("Loading the demo's history", flush=True)
            await demonstration.load_history(ledger, folder.path)
        return await _api_key(ledger, folder)


async def _api_key(ledger: Ledger, folder: DataFolder) -> str:
    """The same key on every start, unless it was revoked."""
    path = folder.path / "api-key"
    if not path.exists() or not await keys.identify(ledger, path.read_text()):
        write_private(path, (await keys.create(ledger, "costmeter up", keys.SCOPES, actor="up")).secret)
    return path.read_text()


async def _sign_in_link_when_ready(services: Services, env: dict[str, str]) -> str:
    async with open_ledger(env["COSTMETER_DATABASE_URL"]) as ledger:
        await services.wait_until_ready(ledger)
        token = await keys.sign_in_token(ledger, env["COSTMETER_API_KEY"])
    return f"{env['COSTMETER_URL']}/login?token={token}"


def _keep_running(folder: DataFolder, supervisor: Supervisor, signalled: Callable[[], bool]) -> None:
    while not signalled():
        time.sleep(_TEND_EVERY_S)
        supervisor.tend(time.monotonic())
        folder.advertise()
