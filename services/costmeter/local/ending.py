"""How `costmeter up` ends: on a signal, or on a failure that a full disk explains."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from costmeter.errors import CostmeterError, Unavailable

_NEARLY_FULL_MB = 100


@contextmanager
def until_signalled() -> Iterator[Callable[[], bool]]:
    """The first signal ends the block. Later ones must not cut the clean-up short.

    Python drops an exception that lands in a finaliser, so the block also gets a way to ask if one came.
    """
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    signalled = False

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal signalled
        if not signalled:
            signalled = True
            _say("\nStopping")
            raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
    with suppress(KeyboardInterrupt):
        yield lambda: signalled
    _say("Stopped. The data is kept.")


def _say(line: str) -> None:
    """Not with `print`, which a signal may have interrupted."""
    with suppress(OSError):  # The terminal may be gone.
        os.write(1, f"{line}\n".encode())


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Servers that run out of room fail in many ways, and often cannot log why."""
    try:
        yield
    except (CostmeterError, OSError) as error:
        folder = folder.expanduser().absolute()
        if not os.access(folder, os.W_OK):
            raise
        if (free_mb := shutil.disk_usage(folder).free // 1_000_000) >= _NEARLY_FULL_MB:
            raise
        raise Unavailable(
            f"the disk of {folder} has only {free_mb} MB free: make room, or choose another --data\n{error}"
        ) from None
