"""What the client knows of the `costmeter up` that it finds when no variable names a server."""

import os
from contextlib import suppress

from costmeter.settings import running_stack_link

KIND_FILE = "costmeter.kind"
"""In the data folder, beside `env`. It says `real` or `demo`."""


def running_kind() -> str | None:
    """None if the environment names a server, so that no local stack is used."""
    if os.environ.get("COSTMETER_URL") or os.environ.get("COSTMETER_KAFKA_BOOTSTRAP"):
        return None
    with suppress(OSError):
        return running_stack_link().resolve().with_name(KIND_FILE).read_text().strip()
    return "real"
