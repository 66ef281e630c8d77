"""The ready message of `costmeter up`."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from costmeter.local.folder import DataFolder

_DEMO_STEPS = ("report --group-by feature", "alerts list", "status")
_FIRST_STEPS = ("status", "emit FILE  # your usage events, as JSON Lines or CSV", "report --group-by model")
_SERVICES = ("worker", "api", "notifier")


def welcome(folder: DataFolder, env: Mapping[str, str], sign_in_link: str | None) -> str:
    """It holds no lasting secret: the link works once, and the key and the password stay in `env`."""
    what = (
        "The costmeter demo is"
        if folder.demo
        else "costmeter is"
        if sign_in_link
        else "Kafka and Postgres are"
    )
    facts = {
        "Dashboard": sign_in_link and f"{sign_in_link}  (signs you in, once)",
        "API": env.get("COSTMETER_URL"),
        "Kafka": env["COSTMETER_KAFKA_BOOTSTRAP"],
        "Key and URLs": folder.env_file,
        "Data and logs": folder.path,
    }
    steps = _DEMO_STEPS if folder.demo else _FIRST_STEPS if sign_in_link else _SERVICES
    commands = [f"{_command()} {step}" for step in steps]
    source = f"set -a; . {shlex.quote(str(folder.env_file))}; set +a"
    if not folder.advertise():
        commands.insert(0, f"{source}  # without this, commands do not find this stack")
    elif sign_in_link:
        commands.append(f"{source}  # for curl: $COSTMETER_URL and $COSTMETER_API_KEY")
    lines = [
        f"\n{what} ready.\n",
        *(f"  {name:<15}{value}" for name, value in facts.items() if value),
        "\nTry, in another terminal:\n",
        *(f"  {command}" for command in commands),
        "\nCtrl-C stops everything.",
    ]
    return "\n".join(lines)


def _command() -> str:
    """How to run this installation, whose environment may not be on the PATH."""
    script = Path(sys.executable).with_name("costmeter")
    found = shutil.which("costmeter")
    return (
        "costmeter" if not script.exists() or (found and script.samefile(found)) else shlex.quote(str(script))
    )
