"""The `costmeter` command. A subcommand's module is imported only when it runs, which keeps start-up fast."""

import gc
import sys
from importlib import import_module
from types import ModuleType

from costmeter.errors import CostmeterError

COMMANDS = {
    "up": "Run everything on this machine: Kafka, Postgres and the services.",
    "price": "Price a file of events, with no server.",
    "emit": "Publish a file of events to Kafka.",
    "import": "Load past events or batch results straight into the ledger.",
    "report": "Show spend by any dimension and period, or why it changed.",
    "explain": "Show how one event was priced.",
    "export": "Write cost rows or a chargeback statement to a file.",
    "reconcile": "Compare the ledger with an invoice and explain the gap.",
    "periods": "Close and reopen accounting periods.",
    "prices": "Apply, inspect and update price cards.",
    "reprice": "Price a period again.",
    "void": "Cancel a cost row.",
    "budgets": "Apply, inspect and simulate budgets, and manage one subject's.",
    "detectors": "List and tune the abuse detectors.",
    "alerts": "List alerts, and manage their channels and deliveries.",
    "dead-letters": "Inspect, replay and expire refused records.",
    "keys": "Create, list and revoke API keys.",
    "audit": "List changes to the configuration.",
    "retention": "Drop old months and prune bookkeeping.",
    "erase": "Remove a person's identifiers and keep the totals.",
    "status": "Show health and lag.",
    "verify": "Check pots and report totals against the cost rows.",
    "worker": "Run a worker on your own Kafka and Postgres.",
    "api": "Run the HTTP API and the dashboard.",
    "notifier": "Run alert delivery.",
    "migrate": "Create or upgrade the schema and the topics.",
}
_HELP = ("--help", "-h", "help")


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    try:
        _run(name, arguments)
    except CostmeterError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.stdout = None
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if not error.name or error.name.startswith("costmeter"):
            raise
        extra = "local" if name == "up" else "server"
        _fail(f"`{name}` needs {error.name}, which is missing: install costmeter again with [{extra}]")


def _run(name: str, arguments: list[str]) -> None:
    if name in COMMANDS:
        _load(name).app(arguments, prog_name=f"costmeter {name}")
    elif name in _HELP and arguments:
        _run(arguments[0], [*arguments[1:], "--help"] if arguments[0] in COMMANDS else [])
    elif name in _HELP:
        print("Usage: costmeter COMMAND [--help]\n")
        print("\n".join(f"  {command:<14}{summary}" for command, summary in COMMANDS.items()))
    elif name == "--version":
        from importlib.metadata import version

        print(f"costmeter {version('costmeter')}")
    else:
        from difflib import get_close_matches

        hint = "".join(f"did you mean `{near}`? " for near in get_close_matches(name, COMMANDS, 1))
        _fail(f"there is no command {name!r}; {hint}`costmeter --help` lists them")


def _load(name: str) -> ModuleType:
    """Imports make much that lasts and little garbage. Walking it is a fifth of a command's time."""
    gc.disable()
    try:
        return import_module(f"costmeter.cli.{name.replace('-', '_')}_command")
    finally:
        gc.freeze()
        gc.enable()


def _fail(message: str) -> None:
    print(f"costmeter: {message}", file=sys.stderr)
    sys.exit(2)
