import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from costmeter.errors import Unavailable
from costmeter.local.ending import naming_a_full_disk, until_signalled
from costmeter.local.files import write_private
from costmeter.local.servers import Servers


@pytest.fixture
def own_handlers():
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def test_a_signal_is_remembered_if_its_exception_is_dropped(own_handlers, capfd):
    with until_signalled() as signalled:
        assert not signalled()
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)
        assert signalled()
        print("cleaned up", flush=True)
    assert capfd.readouterr().out == "\nStopping\ncleaned up\nStopped. The data is kept.\n"


def test_ctrl_c_during_a_commands_imports_shows_no_traceback():
    program = """if True:
        from costmeter.cli import main
        def interrupted(name):
            raise KeyboardInterrupt
        main.import_module = interrupted
        main.main()
    """
    done = subprocess.run([sys.executable, "-c", program, "up"], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_failed_start_does_not_wait_for_kafka(tmp_path, monkeypatch):
    def refuse():
        raise Unavailable("postgres failed")

    servers = Servers(tmp_path)
    servers.kafka.data.mkdir()
    servers.kafka.process.command = [sys.executable, "-c", "import signal; signal.pause()"]  # never ready
    monkeypatch.setattr(servers.postgres, "start", refuse)
    with pytest.raises(Unavailable, match="postgres failed"), servers:
        pass
    assert servers.kafka.process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("free", "said"), [(7_000_000, "has only 7 MB free.*\nlost$"), (10**9, "^lost$")])
def test_a_full_disk_is_named_as_the_cause(tmp_path, monkeypatch, free, said):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(Unavailable, match=said), naming_a_full_disk(tmp_path):
        raise Unavailable("lost")


def test_a_failed_write_leaves_no_draft(tmp_path):
    (tmp_path / "env").mkdir()
    with pytest.raises(IsADirectoryError):
        write_private(tmp_path / "env", "secret")
    assert [path.name for path in tmp_path.iterdir()] == ["env"]
