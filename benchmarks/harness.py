"""What the suites share: scratch projects, real workers, interleaved rounds and result rows.

A suite is a module in this package with `def run() -> Iterator[Row]`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from soda_state import Client
from soda_state.commands import ShowStatus

SODA = [sys.executable, "-m", "soda_state"]


class Row(NamedTuple):
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty git repository, with `SODA_HOME` and `TRACE_HOME` pointing beside it."""
    with tempfile.TemporaryDirectory(prefix="soda-bench-") as folder:
        repo = Path(folder, "bench")
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", repo], check=True)
        homes = {"SODA_HOME": f"{folder}/home", "TRACE_HOME": f"{folder}/trace"}
        with mock.patch.dict(os.environ, homes):
            for name in ("SODA_BROKER_URL", "SODA_NOTIFY_URL", "SODA_PROJECT", "SODA_TRACKER"):
                os.environ.pop(name, None)
            yield repo


@contextmanager
def worker(repo: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """A worker that is serving `repo`, and logging to a file."""
    with Client.open(repo) as soda, (repo.parent / "worker.log").open("ab") as log:
        soda.call(ShowStatus())
        process = subprocess.Popen([*SODA, "worker"], stderr=log)
        try:
            while soda.send(ShowStatus()).result["worker"] is None:
                assert process.poll() is None, "the worker ended"
                time.sleep(0.01)
            soda.close()
            yield process
        finally:
            process.terminate()
            process.wait()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each contender's median, taking turns so that all meet the same weather."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}
