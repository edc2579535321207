"""One worker with many projects, each with tracker files to watch, and nothing to do."""

import os
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.fleet.trials import Figures
from benchmarks.harness import scratch, worker
from soda_state import Client
from soda_state.commands import CreateTask, RecordOutput, ShowStatus, UseTracker

_SETTLE_SECONDS = 10


def idle(system: str, projects: int, duration: int) -> Figures:
    """Linux only."""
    with scratch() as repo:
        folders = [repo.parent / f"project-{number}" for number in range(projects)]
        for folder in folders:
            folder.mkdir()
            with Client.open(folder) as soda:
                soda.call(UseTracker("sudocode"))
                soda.call(CreateTask("Watched"))
        with worker(folders[-1]) as process:
            proc = Path(f"/proc/{process.pid}")
            time.sleep(_SETTLE_SECONDS)
            before = _cpu_seconds(proc)
            time.sleep(duration)
            figures = {
                "percent": (_cpu_seconds(proc) - before) / duration * 100,
                "threads": len(os.listdir(proc / "task")),
                "inotify": _inotify_instances(proc),
            }
            for folder in folders:
                with Client.open(folder) as soda:
                    serving = soda.call(ShowStatus()).worker
                    assert serving and serving.pid == process.pid, "a project was not served"
                    soda.call(RecordOutput("executor", "Still served"))
    return figures


def _cpu_seconds(proc: Path) -> float:
    """With that of threads which have ended."""
    user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _inotify_instances(proc: Path) -> int:
    found = 0
    for fd in (proc / "fd").iterdir():
        with suppress(FileNotFoundError):
            found += os.readlink(fd) == "anon_inode:inotify"
    return found
