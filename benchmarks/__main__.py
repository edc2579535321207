"""Run the named suites, or all of them, and print Markdown tables."""

import compileall
import os
import platform
import sqlite3
import sys
from importlib import import_module

import soda_state
from benchmarks.harness import Row

SUITES = ("writer", "footprint", "tracker", "snapshot", "checkpoints", "relay")


def main() -> None:
    compileall.compile_dir(soda_state.__path__[0], quiet=1)  # As installing it does.
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    for suite in sys.argv[1:] or SUITES:
        print(f"\n## {suite}\n\n| Measure | soda-state | Peer | Ratio | Target | Met |")
        print("|---" * len(Row._fields) + "|")
        for row in import_module(f"benchmarks.{suite}").run():
            met = {True: "yes", False: "**no**", None: ""}[row.met]
            print(f"| {' | '.join([*row[:-1], met])} |", flush=True)


if __name__ == "__main__":
    main()
