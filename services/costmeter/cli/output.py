"""How commands are declared, and how they print: as a table, JSON or CSV."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from costmeter import moments, money, spreadsheet


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
Rows = Sequence[Mapping[str, Any]]

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def command(summary: str | None = None) -> typer.Typer:
    """A command module's `app`. With a summary it is a group; without, it has one command."""
    return typer.Typer(
        help=summary,
        no_args_is_help=summary is not None,
        add_completion=False,
        context_settings={"help_option_names": ["--help", "-h"]},
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def show(
    rows: Rows,
    format: Format,
    *,
    document: object = None,
    empty: str = "Nothing to show.",
    next_cursor: str | None = None,
) -> None:
    """Print rows that share their keys. JSON prints `document` in their place, if there is one."""
    if format is Format.JSON:
        print(to_json(rows if document is None else document))
    elif format is Format.CSV:
        body = ([_cell(value) for value in row.values()] for row in rows)
        sys.stdout.write(spreadsheet.lines([rows[0], *body]) if rows else "")
    elif rows:
        _print_table(rows)
    else:
        print(empty)
    if next_cursor and format is not Format.JSON:
        print(f"There is more: add --cursor {printable(next_cursor)}", file=sys.stderr)


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def printable(value: object) -> str:
    """Users' text with its control characters shown, so that it cannot steer the terminal."""
    return str(value).translate(_CONTROLS)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return money.text(value)
    if isinstance(value, datetime):
        return moments.text(value)
    if isinstance(value, date):
        return value.isoformat()
    return value.model_dump(mode="json", by_alias=True)


def _cell(value: object) -> object:
    if isinstance(value, Decimal | date):
        return _plain(value)
    return to_json(value) if isinstance(value, dict | list | tuple | bool) else value


def _print_table(rows: Rows) -> None:
    from rich.cells import cell_len

    columns = []
    for name in rows[0]:
        values = [row[name] for row in rows]
        numeric = any(type(value) in (int, Decimal) for value in values)
        cells = [printable(name), *("-" if value is None else printable(_cell(value)) for value in values)]
        width = max(map(cell_len, cells))
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        columns.append([gap + cell if numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))
