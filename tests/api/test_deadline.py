import asyncio

import pytest

from costmeter.api.deadline import Deadline


async def wait_under(deadline, event):
    with deadline:
        await event.wait()
    return "in time"


async def test_each_task_has_its_own_time():
    deadline, never, at_once = Deadline(0.05), asyncio.Event(), asyncio.Event()
    clock = asyncio.get_running_loop().time
    at_once.set()
    assert await wait_under(deadline, at_once) == "in time"

    for _ in range(2):
        await asyncio.sleep(0.02)
        started = clock()
        with pytest.raises(TimeoutError):
            await wait_under(deadline, never)
        assert clock() - started >= 0.05
        assert not asyncio.current_task().cancelling()


async def test_a_cancel_from_outside_stays_a_cancel():
    task = asyncio.create_task(wait_under(Deadline(60), asyncio.Event()))
    await asyncio.sleep(0)
    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
