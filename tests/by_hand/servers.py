"""Kafka and Postgres for one check: those of COSTMETER_TEST_STACK, or new ones."""

import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from costmeter.local.servers import Servers
from tests.support.stacks import Stack


@contextmanager
def servers():
    """Yields the stack and a scratch folder."""
    with TemporaryDirectory(prefix="costmeter-check-") as name:
        if running := os.environ.get("COSTMETER_TEST_STACK"):
            yield Stack.running_in(running), Path(name)
        else:
            with Servers(Path(name)) as started:
                yield Stack.from_env(started.env), Path(name)
