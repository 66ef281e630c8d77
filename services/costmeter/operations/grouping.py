"""Concurrent requests that share one trip to Postgres."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Generic, TypeVar

from costmeter.ledger.database import OUTAGES, within
from costmeter.operations.ledger import Ledger

_Ask = TypeVar("_Ask")
_Answer = TypeVar("_Answer")

_PLENTY = 64
_LARGEST = 500
_DEADLINE_S = 10


class Grouped(Generic[_Ask, _Answer]):
    """A request that finds nothing under way goes at once. Those that come meanwhile go together, next."""

    def __init__(
        self, run: Callable[[Ledger, Sequence[_Ask]], Coroutine[Any, Any, Sequence[_Answer]]]
    ) -> None:
        self._run = run
        self._waiting: dict[Ledger, list[tuple[_Ask, asyncio.Future[_Answer]]]] = {}
        self._tasks: dict[Ledger, asyncio.Task[None]] = {}

    def __call__(self, ledger: Ledger, ask: _Ask) -> Awaitable[_Answer]:
        answer: asyncio.Future[_Answer] = asyncio.get_running_loop().create_future()
        if ledger not in self._waiting:
            self._waiting[ledger] = []
            self._tasks[ledger] = asyncio.create_task(self._serve(ledger))
        self._waiting[ledger].append((ask, answer))
        return answer

    async def _serve(self, ledger: Ledger) -> None:
        waiting = self._waiting[ledger]
        try:
            while waiting:
                # Half of a crowd goes next, so that Postgres and this process each have a half to work on.
                size = min(max(len(waiting) // 2, _PLENTY), _LARGEST)
                group = [each for each in waiting[:size] if not each[1].done()]
                del waiting[:size]
                if group:
                    await self._answer(ledger, group)
        finally:
            del self._waiting[ledger], self._tasks[ledger]

    async def _answer(self, ledger: Ledger, group: list[tuple[_Ask, asyncio.Future[_Answer]]]) -> None:
        try:
            results = await within(_DEADLINE_S, self._run(ledger, [ask for ask, _ in group]))
        except Exception as error:
            for ask, answer in group:
                if len(group) > 1 and not isinstance(error, OUTAGES):
                    await self._answer(ledger, [(ask, answer)])  # so that one request cannot fail the others
                elif not answer.done():
                    answer.set_exception(error)
        else:
            # A turn later, so that the next group's query is on its way before these answers are written.
            asyncio.get_running_loop().call_soon(_deliver, group, results)


def _deliver(group: list[tuple[_Ask, asyncio.Future[_Answer]]], results: Sequence[_Answer]) -> None:
    for (_, answer), result in zip(group, results, strict=True):
        if not answer.done():
            answer.set_result(result)
