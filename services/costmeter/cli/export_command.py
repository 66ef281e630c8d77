"""`costmeter export` and `export statement`."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from costmeter.cli.connect import run
from costmeter.cli.output import Format, command
from costmeter.cli.query_flags import Flags, note, query_flags, refuse_before_subcommand
from costmeter.cli.report_tables import note_gaps, period, print_table
from costmeter.errors import InvalidInput
from costmeter.operations.export import Export, exporting, statement
from costmeter.operations.ledger import Ledger
from costmeter.reports.exports import EXPORT_PARAMETERS, ExportQuery
from costmeter.reports.statement import STATEMENT_PARAMETERS, StatementQuery

app = command()

Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="The file to write. Its ending sets the format, unless --format does."
    ),
]
_ENDINGS = {
    ".focus.csv": "focus",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
}


@app.callback(invoke_without_command=True)
@query_flags(EXPORT_PARAMETERS)
def export(flags: Flags, context: typer.Context, output: Output = None) -> None:
    """Write cost rows to a file, or to standard output."""
    if context.invoked_subcommand:
        refuse_before_subcommand(flags, context.invoked_subcommand, output is not None)
        return
    if output and "format" not in dict(flags):
        implied = [name for ending, name in _ENDINGS.items() if output.name.lower().endswith(ending)]
        flags += [("format", name) for name in implied[:1]]
    query = ExportQuery.parse(flags, datetime.now(UTC))

    async def write(ledger: Ledger, file: BinaryIO) -> Export:
        async with exporting(ledger, query) as opened:
            async for chunk in opened.chunks:
                with _blaming(output):
                    file.write(chunk)
        return opened

    with _destination(output) as file:
        if query.format == "parquet" and file.isatty():
            raise InvalidInput("Parquet is not text: name a file with --output", "output")
        done = run(lambda ledger: write(ledger, file))
    left_out = done.total["events_without_cost"] if query.format == "focus" else 0
    if output and str(output) != "-":
        note(f"Events written to {output}: {done.total['events'] - left_out:,}.")
    note_gaps(done.heading, done.total["events_without_cost"])
    if left_out:
        note("FOCUS has no place for an event with no cost, so the file leaves those out.")


@app.command("statement")
@query_flags(STATEMENT_PARAMETERS)
def chargeback(
    flags: Flags,
    output: Output = None,
    format: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="How to print.")
    ] = None,
) -> None:
    """Draw up a chargeback statement, whose rounded lines add up to its rounded total."""
    query = StatementQuery.parse(flags, datetime.now(UTC))
    if output and format is Format.TABLE:
        raise InvalidInput("--format: a file is csv or json", "format")
    drawn = run(lambda ledger: statement(ledger, query))
    if format is None and output:
        format = Format.JSON if output.suffix.lower() == ".json" else Format.CSV
    if format in (Format.JSON, Format.CSV):
        with _destination(output) as file, _blaming(output):
            file.write((drawn.csv() if format is Format.CSV else drawn.model_dump_json() + "\n").encode())
    else:
        print(f"Statement, {period(query.start, query.end, query.zone)} ({query.timezone})\n")
        print_table([line | {"charge_usd": f"${line['charge_usd']}"} for line in drawn.table()], query.zone)
    note_gaps(drawn, drawn.total["events_without_cost"])


@contextmanager
def _destination(path: Path | None) -> Iterator[BinaryIO]:
    """A file takes its name only once it is whole, so a failure leaves the old one as it was."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with _blaming(path), partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _blaming(path: Path | None) -> Iterator[None]:
    """A full disk must not read as a lost connection to Postgres."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path or "standard output")) from None
