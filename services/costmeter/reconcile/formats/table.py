"""A CSV file, also as a spreadsheet saves it, as rows whose cells are found by column name."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import TypeVar

from costmeter import money
from costmeter.errors import InvalidInput, TooLarge
from costmeter.reconcile.formats import dates, numbers
from costmeter.reconcile.invoice import Report, Spelling

MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 30
_BLANK = frozenset({"", "-", "--", "null", "n/a"})
_TOTAL = re.compile(r"\b((sub)?totals?|sum|summe)\b", re.IGNORECASE)
_Value = TypeVar("_Value")
_Cells = tuple[str | None, ...]


@dataclass(frozen=True)
class Layout:
    """The columns that a format's reader uses. Letter case, spaces and underscores in them do not matter."""

    required: tuple[str, ...]
    numbers: tuple[str, ...]  # the amount first
    times: tuple[str, ...]  # first the one that every row has
    texts: tuple[str, ...]
    read: Callable[[str, "Table"], Report]


class Row:
    __slots__ = ("_cells", "_table", "line")

    def __init__(self, table: "Table", line: int, cells: _Cells) -> None:
        self._table, self.line, self._cells = table, line, cells

    def text(self, column: str) -> str | None:
        return self._cells[self._table.places[column]]

    def number(self, column: str) -> Decimal | None:
        is_empty = self._cells[self._table.places[column]] is None
        return None if is_empty else self._read(column, self._table.read_number)

    def amount(self, column: str) -> Decimal:
        return self._read(column, self._table.read_number)

    def time(self, column: str) -> datetime:
        return self._read(column, self._table.read_time)

    def fault(self, column: str, cause: str) -> InvalidInput:
        return InvalidInput(f"line {self.line}: {column} is {self.text(column) or ''!r:.60}: {cause}")

    def _read(self, column: str, read: Callable[[str], _Value]) -> _Value:
        value = self._cells[self._table.places[column]]
        if value is None:
            raise InvalidInput(f"line {self.line}: {column} is empty; fill it in, or remove the line")
        try:
            return read(value)
        except ValueError as error:
            raise self.fault(column, str(error)) from None


class Table:
    """The rows under a header. The whole file decides how its numbers and dates are read."""

    def __init__(self, data: bytes, layouts: Sequence[Layout], spelling: Spelling) -> None:
        self.layout, delimiter, header_line, header = _find_header(data, layouts)
        columns = (*self.layout.numbers, *self.layout.times, *self.layout.texts)
        self.places = {column: place for place, column in enumerate(columns)}
        self._rows = list(self._body(_records(data, delimiter), header_line, header))
        mark = spelling.decimal_mark or self._decimal_mark(delimiter)
        order = spelling.date_order or dates.order_shown(self._values(self.layout.times))
        self.read_number = cache(lambda value: numbers.read(value, mark))
        self.read_time = cache(lambda value: dates.read(value, order))

    def __iter__(self) -> Iterator[Row]:
        """Rows with no time are passed over if they are notes, or hold the sum of the rows above."""
        amount_column, time_column = self.layout.numbers[0], self.layout.times[0]
        running = money.ZERO
        for line, cells in self._rows:
            row = Row(self, line, cells)
            time, amount = row.text(time_column), row.number(amount_column)
            if time:
                running = money.add(running, amount or 0)
                yield row
            elif amount and money.rounded(running, 2) != money.rounded(amount, 2):
                raise row.fault(amount_column, f"it has no {time_column}, and is not the total either")

    def _body(
        self, records: Iterator[tuple[int, list[str]]], after: int, header: list[str]
    ) -> Iterator[tuple[int, _Cells]]:
        """Plain tuples, which the garbage collector soon leaves alone."""
        sources = [_place(header, column) for column in self.places]
        time_place = header.index(_key(self.layout.times[0]))
        width = max(place for place, name in enumerate(header) if name) + 1
        for count, (line, cells) in enumerate(record for record in records if record[0] > after):
            if count >= MAX_ROWS:
                raise TooLarge(f"it has over {MAX_ROWS:,} rows; export a shorter period or fewer services")
            if _is_aside(cells, header, time_place):
                continue
            if len(cells) < width or any(map(str.strip, cells[len(header) :])):
                raise InvalidInput(
                    f"line {line}: it has {len(cells)} cells and the header has {len(header)}; "
                    "the file is cut short, or a separator inside a value lacks its quotes"
                )
            yield line, tuple([None if place is None else _cell(cells[place]) for place in sources])

    def _values(self, columns: tuple[str, ...]) -> set[str]:
        places = [self.places[column] for column in columns]
        return {value for place in places for _, cells in self._rows if (value := cells[place])}

    def _decimal_mark(self, delimiter: str) -> str | None:
        values = self._values(self.layout.numbers)
        if delimiter == "," and not any("," in value for value in values):
            return "point"  # as the provider wrote it
        return numbers.mark_shown(values)


def _records(data: bytes, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise InvalidInput(f"line {reader.line_num}: it is not CSV ({error})") from None
    except UnicodeDecodeError:
        raise InvalidInput("it is not UTF-8 text; save it as CSV UTF-8") from None


def _find_header(data: bytes, layouts: Sequence[Layout]) -> tuple[Layout, str, int, list[str]]:
    nearest: list[str] = []
    for delimiter in ",;\t|":
        for line, cells in islice(_records(data, delimiter, strict=False), MAX_TITLE_ROWS + 1):
            header = [_key(cell) for cell in cells[:1000]]
            for layout in layouts:
                missing = [column for column in layout.required if _key(column) not in header]
                if not missing:
                    return layout, delimiter, line, header
                nearest = missing if len(missing) < len(layout.required) - 1 else nearest
    if nearest:
        raise InvalidInput(f"it has no column {' or '.join(nearest)}; export it again with every column")
    raise InvalidInput(
        "it is no known invoice: those are OpenAI's and Anthropic's cost and usage reports, OpenRouter's "
        "activity export and FOCUS. For any other, pass its sum as --total"
    )


def _place(header: list[str], column: str) -> int | None:
    if header.count(_key(column)) > 1:
        raise InvalidInput(f"it has two columns named {column}; remove one")
    return header.index(_key(column)) if _key(column) in header else None


def _is_aside(cells: list[str], header: list[str], time_place: int) -> bool:
    """A blank line, a total, a repeated header or a footnote.

    A row with a time is a charge, even for an account named Total.
    """
    time = cells[time_place].strip() if time_place < len(cells) else ""
    if time[:1].isdigit():
        return bool(_TOTAL.search(time))
    if any(map(_TOTAL.search, [time] if time else cells)):
        return True
    filled = list(islice(filter(str.strip, cells), 2))
    return (
        not filled or _is_header(cells, header) or (len(filled) == 1 and not filled[0].strip()[0].isdigit())
    )


def _is_header(cells: list[str], header: list[str]) -> bool:
    return _key(cells[0]) == header[0] and [_key(cell) for cell in cells] == header


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _cell(value: str) -> str | None:
    value = value.replace("\xa0", " ").strip()
    return None if len(value) < 5 and value.lower() in _BLANK else value
