"""The data folder of `costmeter up`: one owner at a time, real or demo for good, and its `env` file."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from costmeter import settings
from costmeter.client.local_stack import KIND_FILE
from costmeter.errors import Conflict
from costmeter.local.files import take_lock, write_pairs, write_private

_LOCK = "up.lock"
_OUR_NAMES = ("env", "api-key", "postgres", "postgres.new", "kafka", "kafka.new", "kafka.properties")


@contextmanager
def claim(path: Path, *, demo: bool) -> Iterator["DataFolder"]:
    path = path.expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise Conflict(f"{path} is a file: give --data a folder")
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
    _refuse_a_strangers(path)
    if not (lock := take_lock(path / _LOCK, wait_s=1)):
        raise Conflict(
            f"another `costmeter up` is already running on {path}: stop it, or choose another --data"
        )
    with lock:
        _settle_kind(path, "demo" if demo else "real")
        folder = DataFolder(path, demo)
        folder.withdraw()
        # If this process is killed, the pipe closes, and no command goes on trusting the ports in `env`.
        janitor = ["/bin/sh", "-c", 'read -r _; command -p rm -f -- "$0"', str(folder.env_file)]
        with subprocess.Popen(
            janitor, stdin=subprocess.PIPE, pass_fds=[lock.fileno()], start_new_session=True
        ):
            try:
                yield folder
            finally:
                folder.withdraw()


def _refuse_a_strangers(path: Path) -> None:
    taken = [name for name in _OUR_NAMES if os.path.lexists(path / name)]
    if taken and not (path / KIND_FILE).exists():
        raise Conflict(f"{path} holds `{taken[0]}`, which costmeter did not make: choose another --data")


def _settle_kind(path: Path, kind: str) -> None:
    if not (path / KIND_FILE).exists():
        write_private(path / KIND_FILE, kind)
    if (found := (path / KIND_FILE).read_text().strip()) != kind:
        cure = "add --demo" if found == "demo" else "leave out --demo"
        raise Conflict(
            f"{path} holds {found} data, and demo data never mixes with real: {cure}, or change --data"
        )


class DataFolder:
    def __init__(self, path: Path, demo: bool) -> None:
        self.path = path
        self.demo = demo
        self.env_file = path / "env"
        self._link = settings.running_stack_link()

    def publish(self, env: Mapping[str, str]) -> None:
        self.advertise()
        write_pairs(self.env_file, env)

    def advertise(self) -> bool:
        """Let commands find this stack, unless they already find another. Returns whether they do."""
        with suppress(OSError):  # With no home folder to write in, `env` still serves.
            if self._linked() != self.env_file and not self._yields_to(self._linked()):
                self._link.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                fresh = self._link.with_suffix(f".{os.getpid()}")
                fresh.symlink_to(self.env_file)
                fresh.replace(self._link)
        return self._linked() == self.env_file

    def withdraw(self) -> None:
        self.env_file.unlink(missing_ok=True)
        if self._linked() == self.env_file:
            self._link.unlink(missing_ok=True)

    def _linked(self) -> Path | None:
        try:
            return self._link.readlink()
        except OSError:
            return None

    def _yields_to(self, other_env: Path | None) -> bool:
        """The first stack keeps the link, except that real events must not flow into a demo."""
        if other_env is None or not other_env.with_name(KIND_FILE).exists():
            return False
        if lock := take_lock(other_env.with_name(_LOCK), wait_s=0):
            lock.close()
            return False
        return self.demo or other_env.with_name(KIND_FILE).read_text().strip() == "real"
