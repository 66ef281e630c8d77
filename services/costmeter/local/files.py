"""Private files: locks, logs, and small ones that are never seen half written."""

import fcntl
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

LEFTOVER_WAIT_S = 20
"""How long the children of a killed `up` get to stop."""


def write_private(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_pairs(path: Path, pairs: Mapping[str, object]) -> None:
    """`NAME=value` lines: an env file, or Java properties."""
    write_private(path, "".join(f"{name}={value}\n" for name, value in pairs.items()))


def read_pairs(path: Path) -> dict[str, str]:
    return dict(line.split("=", 1) for line in path.read_text().splitlines() if "=" in line)


def open_private(path: Path) -> BinaryIO:
    """Open to append."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def take_lock(path: Path, wait_s: float) -> BinaryIO | None:
    """The lock lasts while this file is open, here or in a child that inherits it. None if another has it."""
    lock = open_private(path)
    deadline = time.monotonic() + wait_s
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            if time.monotonic() >= deadline:
                lock.close()
                return None
            time.sleep(0.05)
