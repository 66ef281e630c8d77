"""OpenRouter's activity export: a row for each request."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from costmeter import money
from costmeter.errors import InvalidInput
from costmeter.reconcile.formats.document import counted
from costmeter.reconcile.formats.table import Layout, Row, Table
from costmeter.reconcile.invoice import Format, Line, Report

ACTIVITY = Format("OpenRouter activity", "openrouter", itemised=True)

_TOOL_COSTS = ("cost_web_search", "cost_file_processing")
_TOKENS = ("tokens_prompt", "tokens_cached", "tokens_completion")
_STAMPED_ID = re.compile(r"gen-(1\d{9})-")


def _read_export(name: str, table: Table) -> Report:
    return Report(name, ACTIVITY, [_request(row) for row in table])


def _request(row: Row) -> Line:
    day = _day(_created(row).date())
    prompt, cached, completion = [int(row.number(column) or 0) for column in _TOKENS]
    return Line(
        *day,
        row.amount("cost_total"),
        model=row.text("model_permaslug"),
        quantities=counted(input=prompt - cached, cache_read=cached, output=completion),
        requests=1,
        request_id=row.text("generation_id"),
        tool_amount=money.total(filter(None, map(row.number, _TOOL_COSTS))),
        upstream_amount=row.number("byok_usage_inference"),
    )


@lru_cache(maxsize=64)
def _day(day: date) -> tuple[datetime, datetime]:
    start = datetime.combine(day, time(), UTC)
    return start, start + timedelta(days=1)


def _created(row: Row) -> datetime:
    """A spreadsheet may leave only `14:02.1` of the time, or an ambiguous date. The id holds it too."""
    try:
        return row.time("created_at")
    except InvalidInput:
        if stamp := _STAMPED_ID.match(row.text("generation_id") or ""):
            return datetime.fromtimestamp(int(stamp[1]), UTC)
        raise


EXPORT = Layout(
    required=("generation_id", "created_at", "cost_total"),
    numbers=("cost_total", "byok_usage_inference", *_TOOL_COSTS, *_TOKENS),
    times=("created_at",),
    texts=("generation_id", "model_permaslug"),
    read=_read_export,
)
