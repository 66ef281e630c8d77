"""`costmeter notifier`."""

import asyncio
import logging
import signal
from contextlib import suppress
from typing import Annotated

import structlog
import typer
import uvloop

from costmeter import probes, settings, telemetry
from costmeter.cli.output import command
from costmeter.notifier.service import Notifier
from costmeter.notifier.settings import NotifierSettings
from costmeter.operations.ledger import open_ledger

app = command()


@app.command()
def notifier(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve metrics and probes here.")] = None,
    host: Annotated[str, typer.Option(help="The address to serve them on.")] = "127.0.0.1",
) -> None:
    """Deliver alerts, watch for a stalled pipeline, and expire dead letters."""
    config = settings.load(NotifierSettings)
    config.require_kafka_bootstrap()
    telemetry.configure_logging("notifier", config.log_level)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it repeats itself through an outage
    uvloop.run(_serve(config, host, port))


async def _serve(config: NotifierSettings, host: str, port: int | None) -> None:
    async with open_ledger(config.require_database_url(), connections=6) as ledger:
        service = Notifier(ledger, config)
        if port:
            probes.serve(host, port, lambda: service.turned.within(60), lambda: service.reached.within(10))
        running = asyncio.create_task(service.run())
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, running.cancel)
        structlog.get_logger(__name__).info("started")
        with suppress(asyncio.CancelledError):
            await running
