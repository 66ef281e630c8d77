"""The demo's past, loaded straight into the ledger."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from pathlib import Path

import msgspec

from costmeter.local.demo.budgets import BUDGETS
from costmeter.local.demo.rhythm import past_events
from costmeter.local.demo.visit import Event
from costmeter.local.files import write_private
from costmeter.operations import budgets
from costmeter.operations.ingest import Record, prepare, store_batch
from costmeter.operations.ledger import Ledger
from costmeter.operations.rollups import fold_all

_CHAT_UPGRADED_AGO = timedelta(days=6)
_BATCH = 5000
_COVERED = "demo.until"


async def load_history(ledger: Ledger, folder: Path) -> None:
    """The budgets and the history on the first start. Later, only the time for which the demo was off."""
    now = datetime.now(UTC)
    if (folder / _COVERED).exists():
        start = max(history_start(now), datetime.fromisoformat((folder / _COVERED).read_text()))
        await _store(ledger, past_events(start, now, upgraded_at=start - _CHAT_UPGRADED_AGO))
    else:
        await budgets.apply(ledger, BUDGETS, "demo")
        not_an_event = {
            "event_id": "demo-no-model",
            "timestamp": now - timedelta(hours=3),
            "provider": "openai",
        }
        await _store(
            ledger, chain(past_events(history_start(now), now, now - _CHAT_UPGRADED_AGO), [not_an_event])
        )
    await fold_all(ledger)
    mark_covered(folder, now)


def history_start(now: datetime) -> datetime:
    """All of last month, which reports and the dashboard compare with, and at least their 30 days."""
    last_month = now.replace(day=1, hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    return min(last_month.replace(day=1), now - timedelta(days=31))


def mark_covered(folder: Path, until: datetime) -> None:
    write_private(folder / _COVERED, until.isoformat())


async def _store(ledger: Ledger, events: Iterator[Event]) -> None:
    prices = (await ledger.current()).prices
    records = (Record(msgspec.json.encode(event), event["timestamp"], "demo") for event in events)
    while some := list(islice(records, _BATCH)):
        await store_batch(ledger, prepare(some, prices), alerting=False)
