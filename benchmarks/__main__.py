"""Run the named suites, or all of them, and print Markdown tables.

`fleet:mixed,cli` runs some of that suite's rows, and `fleet:quick` a small trial of them all.
"""

import argparse
import compileall
import os
import platform
import sqlite3
import sys
from importlib import import_module
from pathlib import Path

import soda_state
from benchmarks.harness import Row

SUITES = (
    "fleet",
    "landing",
    "slots",
    "writer",
    "footprint",
    "hooks",
    "tracker",
    "snapshot",
    "checkpoints",
    "relay",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, metavar="SUITE")
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="FOLDER",
        help="A checkout of an earlier release, which the fleet suite then measures too.",
    )
    options = parser.parse_args()
    if options.baseline and not (options.baseline / "soda_state").is_dir():
        parser.error(f"{options.baseline} has no soda_state/ folder.")
    compileall.compile_dir(soda_state.__path__[0], quiet=1)  # As installing it does.
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    for choice in options.suites:
        suite, _, names = choice.partition(":")
        if suite not in SUITES or (names and suite != "fleet"):
            sys.exit(f"There is no suite {choice!r}. Choose from: {', '.join(SUITES)}.")
        run = import_module(f"benchmarks.{suite}").run
        print(f"\n## {suite}\n\n| Measure | soda-state | Peer | Ratio | Target | Met |")
        print("|---" * len(Row._fields) + "|")
        groups = names.split(",") if names else []
        for row in run(groups, options.baseline) if suite == "fleet" else run():
            met = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {' | '.join([*row[:-1], met])} |", flush=True)


if __name__ == "__main__":
    main()
