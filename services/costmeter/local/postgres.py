"""A real PostgreSQL server in a folder, on loopback, with a password."""

import os
import pwd
import secrets
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path

from costmeter.local import programs
from costmeter.local.files import write_private
from costmeter.local.ports import HOST, remembered_port
from costmeter.local.process import Process, helper

_VERSION = 18
_USER = "costmeter"
_TUNING = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
    # An error's detail and statement can quote users' events.
    "log_error_verbosity": "terse",
    "log_min_error_statement": "panic",
    "shared_buffers": "512MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "128MB",
    "max_wal_size": "4GB",
    "checkpoint_timeout": "15min",
    "random_page_cost": "1.1",
    "jit": "off",
    # Containers give /dev/shm 64 MB, which one parallel query can fill.
    "dynamic_shared_memory_type": "sysv",
}


def postgres_programs(version: int = _VERSION) -> Path:
    return programs.install(f"postgresql {version}.*") / "bin"


class Postgres:
    """`config` overrides server parameters. It may be stopped or killed, and started again on its port."""

    def __init__(self, folder: Path, *, version: int = _VERSION, config: Mapping[str, object] = {}) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.data = self.folder / "postgres"
        compression = "lz4" if version >= _VERSION else "pglz"  # conda-forge's older builds may lack LZ4
        self.config = {**_TUNING, "wal_compression": compression, **config}
        self.bin = postgres_programs(version)
        self.port = remembered_port(self.folder / "postgres.port")
        self._password_file = self.folder / "postgres.password"
        if not self._password_file.exists():
            write_private(self._password_file, secrets.token_hex(24))
        # SIGINT is Postgres's fast shutdown. SIGTERM would wait for every client.
        self.process = Process("postgres", [], self.folder, _environment(), signal.SIGINT)

    @property
    def url(self) -> str:
        return f"postgresql://{_USER}:{self._password_file.read_text()}@{HOST}:{self.port}/postgres"

    def start(self) -> None:
        if not self.data.exists():
            self._initialise()
        options = (f"--{name}={value}" for name, value in {**self.config, "port": self.port}.items())
        self.process.command = self._command("postgres", self.data, *options)
        # After a crash the id in this file may be a stranger's, and Postgres would refuse to start.
        self.process.start(when_alone=lambda: (self.data / "postmaster.pid").unlink(missing_ok=True))
        self.process.wait_until(self._accepts_connections, timeout_s=600)

    def stop(self) -> None:
        self.process.stop(timeout_s=120)

    def kill(self) -> None:
        """A crash: every process ends at once, with no checkpoint, and the next start recovers."""
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(10)
        self.process.kill()

    def _initialise(self) -> None:
        """In another folder first, so that an interrupted start leaves no half-made cluster."""
        fresh = self.folder / "postgres.new"
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir(mode=0o700)
        options = [f"--username={_USER}", f"--pwfile={self._password_file}", "--auth=scram-sha-256"]
        options += ["--encoding=UTF8", "--locale=C", *["--no-sync"] * (self.config.get("fsync") == "off")]
        Process("initdb", self._command("initdb", fresh, *options), self.folder, _environment()).run()
        fresh.rename(self.data)

    def _command(self, program: str, data: Path, *options: str) -> list[str | Path]:
        unroot: list[str | Path] = [*helper("unroot"), data] if _refuses_this_user() else []
        return [*unroot, self.bin / program, "-D", data, *options]

    def _accepts_connections(self) -> bool:
        try:
            return (self.data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
        except FileNotFoundError:
            return False


def _refuses_this_user() -> bool:
    try:
        return pwd.getpwuid(os.geteuid()).pw_uid == 0
    except KeyError:
        return True


def _environment() -> dict[str, str]:
    """None of the user's `PG*` variables, and a locale that every system has."""
    return {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}
