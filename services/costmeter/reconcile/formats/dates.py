"""Times as providers and spreadsheets write them. One with no offset is in UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

_MONTHS = "january february march april may june july august september october november december"
_NUMERIC = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d\d)(?!\d)")
_DATES = (
    re.compile(r"(?P<year>\d{4})[./-](?P<month>\d{1,2})[./-](?P<day>\d{1,2})"),
    re.compile(r"(?P<day>\d{1,2})[ .-]{1,2}(?P<month>[A-Z]{3,9})[ .,-]{1,2}(?P<year>\d{4}|\d\d)(?![\d:])"),
    re.compile(r"(?P<month>[A-Z]{3,9})\.? (?P<day>\d{1,2})(?:ST|ND|RD|TH)?,? (?P<year>\d{4})"),
)
_WEEKDAY = re.compile(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ")
_CLOCK = re.compile(
    r"(?:[ ,T]{1,2}(\d{1,2}):(\d\d)(?::(\d\d))?(?:[.,]\d+)?\s?([AP]M)?)?\s?(?:Z|UTC|GMT)?([-+]\d\d:?\d\d)?"
)
_SERIAL = re.compile(r"\d{5}([.,]\d{1,20})?")
_SERIAL_ORIGIN = datetime(1899, 12, 30, tzinfo=UTC)
_NOT_A_DATE = "it is not a date; write it as 2027-01-31 or 2027-01-31T09:00:00Z"


def order_shown(values: Iterable[str]) -> str | None:
    """Day first or month first, if the values prove one: 31/10/2026 does, and so do points as separators."""
    shown = set()
    for match in filter(None, map(_NUMERIC.match, values)):
        if int(match[1]) > 12 or match[2] == ".":
            shown.add("dmy")
        if int(match[3]) > 12:
            shown.add("mdy")
    return shown.pop() if len(shown) == 1 else None


def read(value: str, order: str | None = None) -> datetime:
    try:
        moment = _moment(value.upper(), order)
        moment = moment.astimezone(UTC) if moment.tzinfo else datetime.combine(moment, moment.time(), UTC)
    except OverflowError:
        raise ValueError(_NOT_A_DATE) from None
    if not 2000 <= moment.year < 2200:
        raise ValueError("its year is not between 2000 and 2199")
    return moment


def _moment(value: str, order: str | None) -> datetime:
    if len(value) == 10 and value.isascii() and value.isdigit():
        return datetime.fromtimestamp(int(value), UTC)
    if _SERIAL.fullmatch(value):
        return _SERIAL_ORIGIN + timedelta(seconds=round(Decimal(value.replace(",", ".")) * 86400))
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        return _spelt_out(value, order)


def _spelt_out(value: str, order: str | None) -> datetime:
    year, month, day, rest = _date(_WEEKDAY.sub("", value), order)
    clock = _CLOCK.fullmatch(rest)
    if not clock:
        raise ValueError(_NOT_A_DATE)
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if clock[4]:
        hour = hour % 12 + (12 if clock[4] == "PM" else 0)
    year += 2000 if year < 100 else 0
    return datetime.fromisoformat(
        f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{clock[5] or ''}"
    )


def _date(value: str, order: str | None) -> tuple[int, int, int, str]:
    """The year, month and day, and the text after them."""
    if match := _NUMERIC.match(value):
        first, second = int(match[1]), int(match[3])
        if order is None and first != second:
            raise ValueError("either the day or the month may come first; pass --date-order dmy or mdy")
        month, day = (first, second) if order == "mdy" else (second, first)
        return int(match[4]), month, day, value[match.end() :]
    for pattern in _DATES:
        if match := pattern.match(value):
            return int(match["year"]), _month(match["month"]), int(match["day"]), value[match.end() :]
    raise ValueError(_NOT_A_DATE)


def _month(spelling: str) -> int:
    if spelling.isdigit():
        return int(spelling)
    for number, name in enumerate(_MONTHS.split(), 1):
        if name.startswith(spelling.lower()):
            return number
    raise ValueError(_NOT_A_DATE)
