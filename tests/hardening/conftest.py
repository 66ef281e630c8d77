import json
import socket
import sys

import pytest

from costmeter.cli import main
from tests.support.ledger import event


@pytest.fixture
def command(deployment, monkeypatch, capsys, caplog, tmp_path):
    """Runs a command in this process, and returns all that it printed and logged."""
    events = tmp_path / "events.jsonl"
    events.write_text(json.dumps(event()))

    def run(line, env=None):
        with monkeypatch.context() as patch:
            for name, value in (deployment.env | (env or {})).items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["costmeter", *line.format(events=events).split()])
            with pytest.raises(SystemExit):
                main.main()
        said = "".join(capsys.readouterr()) + caplog.text
        assert "Usage:" not in said
        return said

    return run


@pytest.fixture
def no_lookups(monkeypatch):
    """No name in a made-up URL is asked of DNS: only an address written in digits resolves."""
    resolve = socket.getaddrinfo

    def numeric_only(host, port, family=0, type=0, proto=0, flags=0):
        return resolve(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", numeric_only)
