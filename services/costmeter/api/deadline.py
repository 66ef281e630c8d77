"""One time limit for many requests. `asyncio.timeout` sets a timer for each, a tenth of a check's cost."""

import asyncio
from time import monotonic
from typing import Any


class Deadline:
    """`with deadline:` raises `TimeoutError` in a task that stays in the block for `limit_s`."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._due: dict[asyncio.Task[Any], float] = {}  # the first to enter is the first due
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task
        self._due[task] = monotonic() + self._limit_s
        self._timer = self._timer or task.get_loop().call_later(self._limit_s, self._cancel_overdue)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task = asyncio.current_task()
        assert task
        overdue = self._due.pop(task, None) is None
        if overdue and not task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError

    def _cancel_overdue(self) -> None:
        self._timer = None
        for task, due in list(self._due.items()):
            if (left_s := due - monotonic()) > 0:
                self._timer = task.get_loop().call_later(left_s, self._cancel_overdue)
                return
            del self._due[task]
            task.cancel()
