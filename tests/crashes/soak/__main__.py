"""python -m tests.crashes.soak --kills 1000 --night-kills 200 --seed 1"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from soda_state.system.processes import GIT_LOCAL_VARIABLES
from tests.crashes.soak.night import Night
from tests.crashes.soak.supervisor import Soak
from tests.tasks.fixtures import install_trace_double


def isolate(folder):
    for name in list(os.environ):
        if name.startswith("SODA_") or name in (*GIT_LOCAL_VARIABLES, "XDG_CONFIG_HOME"):
            del os.environ[name]
    warnings.filterwarnings("ignore", "No worker is running")
    (folder / ".gitconfig").write_text("[user]\nname = Soak\nemail = soak@example.com\n")
    os.environ.update(
        HOME=str(folder),
        GIT_CONFIG_GLOBAL=str(folder / ".gitconfig"),
        GIT_CONFIG_NOSYSTEM="1",
        SODA_HOME=str(folder / "home"),
        TRACE_HOME=str(folder / "home" / "trace"),
        PATH=f"{install_trace_double(folder / 'bin')}{os.pathsep}{os.environ['PATH']}",
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--night-kills", type=int, default=20, help="those around a fleet")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder, started = Path(tempfile.mkdtemp(prefix="soak-")).resolve(), time.monotonic()
    print(f"Soaking in {folder}, which is kept if anything is wrong.", flush=True)
    isolate(folder)
    report = Soak(folder, options.seed).run(options.kills, with_plain_git=True)
    night = Night(folder, options.seed)
    try:
        report.faults += night.run(options.night_kills)
    finally:
        for fault in report.faults:
            print(*fault)
    found = Counter(fault.sort for fault in report.faults)
    kinds = {kind for _, kind in report.accepted}
    print(f"seed       {options.seed}, {time.monotonic() - started:.0f} s")
    print(f"kills      {report.kills.total()}: {dict(report.kills)}")
    print(f"night      {night.kills.total()} more: {dict(night.kills)}, {len(night.tasks)} tasks")
    print(f"accepted   {report.accepted.total()} commands of {len(kinds)} kinds")
    print(f"uncovered  {sorted(report.uncovered) or 0}")
    print(f"poison     {report.dead_lettered} dead-lettered")
    print(f"plain git  {report.refused_for_a_merge} refused during the person's merge")
    for sort in ("lost", "doubled", "reordered", "refused", "leftover", "unchecked", "unfenced"):
        print(f"{sort:10} {found[sort]}")
    has_failed = bool(found or report.uncovered)
    if not has_failed:
        shutil.rmtree(folder)
    return has_failed


sys.exit(main())
