"""Runs the benchmarks, each in a process of its own, and prints one table.

One that fails is reported, the rest still run, and the exit status is 1. A missed target is no failure.
"""

import argparse
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import journal, machine
from costmeter.local.programs import cache_dir

ALL = (
    *("throughput", "pipeline", "quota", "pricing", "client", "proxy", "http_ingest"),
    *("large", "wide", "growth", "reprice", "startup", "reconcile", "detectors"),
)
PARTS_OF_LARGE = ("reports", "dashboard")


def main() -> int:
    options = _options()
    if options.show:
        return journal.show(options.show)
    path = options.output or cache_dir() / "benchmarks" / f"{datetime.now(UTC):%Y%m%dT%H%M%S}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Results go to {path}", file=sys.stderr)
    journal.append(path, machine=machine.describe(), quick=options.quick)
    try:
        for name in options.names or ALL:
            _run(name, path, options)
    except KeyboardInterrupt:
        journal.show(path)
        return 130
    return journal.show(path)


def _run(name: str, path: Path, options: argparse.Namespace) -> None:
    print(f"Running {name}", file=sys.stderr)
    journal.append(path, started=name)
    command = [sys.executable, "-m", "benchmarks.journal", path, name, "quick" if options.quick else "full"]
    command += [str(options.rows)] if name == "large" and options.rows else []
    started = time.monotonic()
    with subprocess.Popen(command, stdout=sys.stderr) as child:
        try:
            status = child.wait(options.timeout_minutes * 60)
            failure = f"exit status {status}" if status else None
        except subprocess.TimeoutExpired:
            failure = f"stopped after {options.timeout_minutes:g} minutes"
            child.send_signal(signal.SIGINT)  # so that it stops its servers and deletes their data
            with suppress(subprocess.TimeoutExpired):
                child.wait(60)
            child.kill()
    journal.append(path, ended=name, seconds=time.monotonic() - started, failure=failure)


def _options() -> argparse.Namespace:
    known = (*ALL, *PARTS_OF_LARGE)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(ALL)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that they work")
    parser.add_argument("--rows", type=int, help="the size of the ledger that `large` fills")
    parser.add_argument("--output", type=Path, help="the JSON Lines file to append results to")
    parser.add_argument("--show", type=Path, metavar="FILE", help="run nothing; print such a file's table")
    parser.add_argument("--timeout-minutes", type=float, default=45, help="for each benchmark")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(known)}")
    if options.rows is not None and options.rows < 20_000:
        parser.error("--rows must be at least 20000")
    if options.show and not options.show.is_file():
        parser.error(f"there is no file {options.show}")
    return options


if __name__ == "__main__":
    sys.exit(main())
