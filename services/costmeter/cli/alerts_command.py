"""`costmeter alerts`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer
from pydantic import ValidationError

from costmeter import errors, settings
from costmeter.alerts import Alert, AlertKind, alert_id
from costmeter.cli.connect import ACTOR, run
from costmeter.cli.output import Format, FormatOption, command, printable, show
from costmeter.operations import alerts, channels, paging
from costmeter.operations.ledger import Ledger

app = command("List alerts, and manage their channels and deliveries.")
channel_app = command("Manage where alerts go.")
app.add_typer(channel_app, name="channels")


@app.command("list")
def list_alerts(
    kind: AlertKind | None = None,
    budget: Annotated[str | None, typer.Option(help="A budget's or detector's name.")] = None,
    limit: int = paging.DEFAULT_LIMIT,
    cursor: str | None = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """List alerts, newest first."""
    page = run(
        lambda ledger: alerts.list_alerts(ledger, kind=kind, budget=budget, limit=limit, cursor=cursor)
    )
    rows = [
        {name: getattr(each, name) for name in ("created_at", "alert_id", "kind", "message")}
        for each in page.alerts
    ]
    show(rows, format, document=page, empty="No alerts.", next_cursor=page.next_cursor)


@app.command()
def deliveries(
    failed: Annotated[bool, typer.Option("--failed", help="Only those given up or being retried.")] = False,
    limit: int = paging.DEFAULT_LIMIT,
    cursor: str | None = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """List each alert's delivery to each channel."""
    page = run(lambda ledger: alerts.list_deliveries(ledger, failing=failed, limit=limit, cursor=cursor))
    rows = [each.model_dump(exclude={"position"}) for each in page.deliveries]
    show(rows, format, document=page, empty="No deliveries.", next_cursor=page.next_cursor)


@app.command()
def resend(
    alert: Annotated[str | None, typer.Argument(help="An alert's id. Without one: all that failed.")] = None,
    channel: Annotated[str | None, typer.Option(help="Only to this channel.")] = None,
) -> None:
    """Send alerts again, under the same ids."""
    print(f"Deliveries queued: {run(lambda ledger: alerts.resend(ledger, alert, channel, ACTOR))}.")


@channel_app.command()
def add(
    name: str,
    url: Annotated[
        str, typer.Argument(help="A webhook, or a slack, pagerduty or mailto(s) URL; - reads it in.")
    ],
    kind: Annotated[list[str] | None, typer.Option(help="Only this kind of alert. Repeat for more.")] = None,
    budget: Annotated[
        list[str] | None, typer.Option(help="Only this budget or detector. Repeat for more.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Add a channel, or change one. A new webhook's signing secret is printed once."""
    if url == "-":
        url = sys.stdin.readline(2 * channels.MAX_URL_LENGTH).removeprefix("\ufeff").rstrip("\r\n")
    given = {"url": url, "kinds": kind or [], "budgets": budget or []}
    try:
        spec = channels.ChannelSpec.model_validate(given)
    except ValidationError as error:
        raise errors.invalid(error.errors()) from None
    allowed = settings.load(settings.Settings).alert_networks
    saved = run(lambda ledger: channels.put(ledger, name, spec, allowed, ACTOR))
    show([saved.model_dump()], format, document=saved)


@channel_app.command("list")
def list_channels(format: FormatOption = Format.TABLE) -> None:
    """List channels, without their URLs."""
    show([each.model_dump() for each in run(channels.every)], format)


@channel_app.command()
def remove(name: str) -> None:
    """Remove a channel, with whatever is still waiting for it."""
    run(lambda ledger: channels.remove(ledger, name, ACTOR))
    print(f"Removed {name}.")


@channel_app.command()
def test(name: str) -> None:
    """Send a test alert from here. Exits 1 if it does not arrive."""
    from costmeter.notifier.senders import Senders
    from costmeter.notifier.settings import NotifierSettings

    async def send(ledger: Ledger) -> str | None:
        channel, now = await channels.get(ledger, name), datetime.now(UTC)
        message = "This is a test of the channel. Nothing is wrong."
        alert = Alert(
            alert_id=alert_id("test", now),
            kind="pipeline",
            subject={"cause": "test"},
            message=message,
            created_at=now,
        )
        senders = Senders(settings.load(NotifierSettings))
        try:
            return (await senders.send(channel, [alert]))[0]
        finally:
            await senders.close()

    error = run(send)
    print(f"Not delivered: {printable(error)}" if error else "Delivered.")
    raise typer.Exit(1 if error else 0)
