"""`costmeter retention`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from costmeter import moments, settings
from costmeter.cli.connect import ACTOR, run
from costmeter.cli.output import Format, FormatOption, command, show
from costmeter.notifier.settings import NotifierSettings
from costmeter.operations import retention
from costmeter.operations.ledger import Ledger

app = command("Drop old months and prune bookkeeping.")
_DROPPED = "Dropped these months' rows. Their report totals stay."


@app.command("list")
def list_months(format: FormatOption = Format.TABLE) -> None:
    """List the ledger's months and their sizes."""
    show([each.model_dump() for each in run(retention.list_months)], format, empty="The ledger is empty.")


@app.command()
def drop(
    before: Annotated[str, typer.Option(help="The first month to keep, such as 2026-01.")],
    yes: Annotated[bool, typer.Option("--yes", help="Drop them. Without this, only list them.")] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Drop the cost rows of old months, for good. Their report totals stay."""
    first_kept = moments.parse(f"{before}-01" if len(before) == len("2026-01") else before, "--before")
    months = run(
        lambda ledger: retention.drop_months(ledger, first_kept, datetime.now(UTC), ACTOR, dry_run=not yes)
    )
    show([each.model_dump() for each in months], format, empty="No month is that old.")
    if months and format is Format.TABLE:
        print(_DROPPED if yes else "Nothing was dropped. Export these months first, then add --yes.")


@app.command()
def prune(format: FormatOption = Format.TABLE) -> None:
    """Delete old alerts, spent pots and ended holds now. The services also do so by themselves."""

    async def work(ledger: Ledger) -> dict[str, int]:
        await retention.prune_pots(ledger)
        return await retention.prune(ledger, timedelta(days=settings.load(NotifierSettings).alert_days))

    deleted = run(work)
    if format is Format.TABLE:
        print("Deleted old alerts: {alerts:,}. Forgot old response ids: {sightings:,}.".format_map(deleted))
    else:
        show([deleted], format, document=deleted)
