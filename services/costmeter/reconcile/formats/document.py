"""A JSON report, read so that a wrong value is named by its path."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from costmeter import money
from costmeter.errors import InvalidInput
from costmeter.reconcile.formats import dates


class Node:
    """One object of the document."""

    def __init__(self, fields: Any, path: str = "") -> None:
        if not isinstance(fields, dict):
            raise InvalidInput(f"{path.rstrip('.') or 'the JSON'} must be an object")
        self.fields: dict[str, Any] = fields
        self._path = path

    def child(self, name: str) -> "Node":
        """An absent object reads as an empty one."""
        value = self.fields.get(name)
        return Node({} if value is None else value, f"{self._path}{name}.")

    def children(self, name: str) -> Iterator["Node"]:
        values = self.fields.get(name)
        if not isinstance(values, list):
            raise self._fault(name, "it must be a list")
        return (Node(value, f"{self._path}{name}[{index}].") for index, value in enumerate(values))

    def text(self, name: str) -> str | None:
        value = self.fields.get(name)
        return None if value is None else str(value).strip() or None

    def amount(self, name: str) -> Decimal:
        try:
            return money.parse(self.fields.get(name))
        except ValueError as error:
            raise self._fault(name, str(error)) from None

    def number(self, name: str) -> Decimal | None:
        return None if self.fields.get(name) is None else self.amount(name)

    def count(self, name: str) -> int:
        count = self.number(name) or 0
        if count < 0:
            raise self._fault(name, "a count cannot be negative")
        return int(count)

    def span(self, start: str, end: str) -> tuple[datetime, datetime]:
        span = self._time(start), self._time(end)
        if span[1] <= span[0]:
            raise self._fault(end, f"it must come after {start}")
        return span

    def _time(self, name: str) -> datetime:
        try:
            return dates.read(self.text(name) or "")
        except ValueError as error:
            raise self._fault(name, str(error)) from None

    def _fault(self, name: str, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._path}{name}: {cause}")


def counted(**quantities: int) -> tuple[tuple[str, Decimal], ...]:
    return tuple([(unit, Decimal(quantity)) for unit, quantity in quantities.items() if quantity > 0])
