"""The demo's traffic now, through Kafka, with one user who runs away."""

import asyncio
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from random import Random

import msgspec

from costmeter.errors import Unavailable
from costmeter.kafka.producer import Producer
from costmeter.kafka.settings import KafkaSettings
from costmeter.local.demo import features
from costmeter.local.demo.history import mark_covered
from costmeter.local.demo.visit import Event, Visit, some_user, user

_TICK_S = 0.25
_RUNAWAY_TICKS, _RUNAWAY_STEPS_A_TICK = 20, 3
# Lively at first, then near the history's pace, so that a demo left running does not dwarf its own month.
_FIRST_PER_S, _LASTING_PER_S, _CALMS_OVER_S = 1.5, 0.015, 120


def ticks(random: Random, start: datetime) -> Iterator[list[Event]]:
    """The events of each tick, without end. The runaway is new each time, so each start has its alerts."""
    runaway = Visit(random, start, user(random.randrange(1000, 10_000), "free"))
    visits = (Visit(random, start, some_user(random)) for _ in count())
    ordinary = chain.from_iterable(map(features.some_feature, visits))
    for tick in count():
        per_s = _LASTING_PER_S + _FIRST_PER_S * math.exp(-tick * _TICK_S / _CALMS_OVER_S)
        events = [next(ordinary)] if random.random() < per_s * _TICK_S else []
        if tick < _RUNAWAY_TICKS:
            steps = range(tick * _RUNAWAY_STEPS_A_TICK, (tick + 1) * _RUNAWAY_STEPS_A_TICK)
            events += [features.looping_agent(runaway, step) for step in steps]
        yield events


@contextmanager
def live_traffic(settings: KafkaSettings, folder: Path) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[_publish(settings, folder, stop)], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)


async def _publish(settings: KafkaSettings, folder: Path, stop: threading.Event) -> None:
    producer = Producer(settings)
    for events in ticks(Random(), datetime.now(UTC)):
        if stop.is_set():
            break
        if events:
            now = datetime.now(UTC)
            messages = [(None, msgspec.json.encode(event | {"timestamp": now})) for event in events]
            with suppress(Unavailable, OSError):  # The supervisor reports a lost Kafka or a full disk.
                await producer.publish(settings.usage_topic, messages, timeout_s=2)
                mark_covered(folder, now)
        await asyncio.sleep(_TICK_S)
    await producer.close()
