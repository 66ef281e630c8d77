"""`costmeter up`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from costmeter import settings
from costmeter.cli.output import command
from costmeter.errors import InvalidInput

app = command()


@app.command()
def up(
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the data and logs go. [default: in your state folder]"),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the API and dashboard.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Add made-up history and live traffic.")] = False,
    only_infra: Annotated[
        bool, typer.Option("--only-infra", help="Run only Kafka and Postgres, migrated.")
    ] = False,
) -> None:
    """Run everything on this machine, on loopback: Kafka, Postgres, the worker, the API and the notifier."""
    if sys.platform == "win32":
        raise InvalidInput("`up` runs on Linux and macOS: on Windows, use WSL or Docker Compose")
    if not find_spec("rattler"):
        raise ModuleNotFoundError(name="rattler")
    if demo and only_infra:
        raise InvalidInput("--demo needs the services, so it cannot go with --only-infra")
    from costmeter.local.up import run

    run(data or settings.state_dir() / ("demo" if demo else "data"), None if only_infra else port, demo=demo)
