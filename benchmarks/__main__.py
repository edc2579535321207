"""Run the named suites, or all of them, and print Markdown tables.

`fleet:mixed,cli` runs some of that suite's rows, and `fleet:quick` a small trial of them all.
"""

import compileall
import os
import platform
import sqlite3
import sys
from importlib import import_module

import soda_state
from benchmarks.harness import Row

SUITES = (
    "fleet",
    "landing",
    "writer",
    "footprint",
    "hooks",
    "tracker",
    "snapshot",
    "checkpoints",
    "relay",
)


def main() -> None:
    compileall.compile_dir(soda_state.__path__[0], quiet=1)  # As installing it does.
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    for choice in sys.argv[1:] or SUITES:
        suite, _, names = choice.partition(":")
        if suite not in SUITES or (names and suite != "fleet"):
            sys.exit(f"There is no suite {choice!r}. Choose from: {', '.join(SUITES)}.")
        run = import_module(f"benchmarks.{suite}").run
        print(f"\n## {suite}\n\n| Measure | soda-state | Peer | Ratio | Target | Met |")
        print("|---" * len(Row._fields) + "|")
        for row in run(names.split(",")) if names else run():
            met = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {' | '.join([*row[:-1], met])} |", flush=True)


if __name__ == "__main__":
    main()
