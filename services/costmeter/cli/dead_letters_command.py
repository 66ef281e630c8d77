"""`costmeter dead-letters`."""

import sys
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from costmeter import moments, settings
from costmeter.cli.connect import ACTOR, run
from costmeter.cli.output import Format, FormatOption, command, printable, show
from costmeter.errors import InvalidInput, TooLarge
from costmeter.ledger.dead_letters import DeadLetterKind
from costmeter.operations import dead_letters, paging
from costmeter.operations.ledger import Ledger

app = command("Inspect, replay and expire refused records.")
_Ids = Annotated[list[int] | None, typer.Argument(help="Dead letters' ids.")]
_Fixes = dict[int, bytes | None]
_NO_EVENT = msgspec.Raw()
_MAX_LINE = 4 << 20  # characters; well over a Kafka record in Base64


class _Exported(msgspec.Struct, omit_defaults=True):
    dead_letter_id: int
    reason: str = ""
    event: msgspec.Raw = _NO_EVENT  # the record, where it is JSON
    base64: bytes | None = None  # else its bytes


@app.command("list")
def list_dead_letters(
    kind: DeadLetterKind | None = None,
    limit: int = paging.DEFAULT_LIMIT,
    cursor: str | None = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """List dead letters, newest first."""
    page = run(lambda ledger: dead_letters.list_dead_letters(ledger, kind, limit, cursor))
    rows = [each.model_dump(exclude={"size_bytes", "expired_at"}) for each in page.dead_letters]
    show(rows, format, document=page, empty="No dead letters.", next_cursor=page.next_cursor)


@app.command("show")
def show_one(dead_letter_id: int, format: FormatOption = Format.TABLE) -> None:
    """Show one dead letter with its bytes."""
    found = run(lambda ledger: dead_letters.get_dead_letter(ledger, dead_letter_id))
    fields = found.model_dump(mode="json")
    if format is Format.TABLE:
        print("\n".join(f"{name:<16}{printable(value)}" for name, value in fields.items() if value))
    else:
        show([fields], format, document=found)


@app.command()
def export(kind: DeadLetterKind | None = None) -> None:
    """Print unexpired dead letters as JSON Lines. Edit each `event`, then `replay --file`."""

    async def write(ledger: Ledger) -> None:
        async for ids in dead_letters.unexpired_ids(ledger, kind):
            for letter, record in await dead_letters.read(ledger, ids):
                line = _Exported(letter.dead_letter_id, letter.reason)
                try:
                    line.event = msgspec.Raw(msgspec.json.format((record.value or b"").decode(), indent=-1))
                except (ValueError, RecursionError):
                    line.base64 = record.value
                sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")

    run(write)


@app.command()
def replay(
    ids: _Ids = None,
    every: Annotated[bool, typer.Option("--all", help="Every dead letter that has not expired.")] = False,
    file: Annotated[Path | None, typer.Option(help="An export whose events have been corrected.")] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Read dead letters again, as of their first arrival. Exits 1 if any is still refused."""
    if [bool(ids), every, bool(file)].count(True) != 1:
        raise InvalidInput("give one of: dead letters' ids, --all, or --file")
    zone_name = settings.load(settings.Settings).event_timezone
    zone = moments.zone(zone_name) if zone_name else None

    async def chunks(ledger: Ledger) -> AsyncIterator[_Fixes]:
        if every:
            async for found in dead_letters.unexpired_ids(ledger, None):
                yield dict.fromkeys(found)
        given = iter(_fixes(file) if file else dict.fromkeys(ids or ()).items())
        while chunk := dict(islice(given, dead_letters.CHUNK)):
            yield chunk

    async def work(ledger: Ledger) -> list[dead_letters.Replayed]:
        return [await dead_letters.replay(ledger, chunk, zone, ACTOR) async for chunk in chunks(ledger)]

    parts = run(work)
    counts = {name: sum(getattr(each, name) for each in parts) for name in ("rows", "replaced", "duplicates")}
    refused = {number: reason for each in parts for number, reason in each.still_refused.items()}
    show([counts | {"still_refused": len(refused)}], format, document={**counts, "still_refused": refused})
    for number, reason in islice(refused.items(), 20):
        print(f"{number}: {printable(reason)}", file=sys.stderr)
    raise typer.Exit(1 if refused else 0)


@app.command()
def expire(
    ids: _Ids = None,
    older_than_days: Annotated[
        float | None, typer.Option(min=0, max=36500, help="0 expires them all.")
    ] = None,
) -> None:
    """Drop dead letters' bytes now. Their times and reasons stay."""
    if not ids and older_than_days is None:
        raise InvalidInput("give dead letters' ids, or --older-than-days")
    age = timedelta(days=older_than_days or 0)
    print(f"Expired: {run(lambda ledger: dead_letters.expire(ledger, ids or None, age, ACTOR))}.")


def _fixes(path: Path) -> Iterator[tuple[int, bytes | None]]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(iter(partial(lines.readline, _MAX_LINE + 1), ""), 1):
            if len(line) > _MAX_LINE:
                raise TooLarge(f"{path}, line {number} is past the limit of {_MAX_LINE >> 20} MiB")
            if line.strip():
                yield _decoded(line, f"{path}, line {number}")


def _decoded(line: str, where: str) -> tuple[int, bytes | None]:
    try:
        fix = msgspec.json.decode(line, type=_Exported)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{where} is not a line of `dead-letters export`: {error}") from None
    return fix.dead_letter_id, bytes(fix.event) or fix.base64
