"""Running one measure in a process of its own, which imports this code or an earlier release."""

import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import soda_state

NEW, OLD, FLOCK, HUEY = "soda-state", "baseline", "flock", "Huey"
ROUNDS = 3
_CHECKOUT = Path(__file__).resolve().parents[2]

Figures = dict[str, float]
Measure = Callable[..., Figures]


class Trials:
    def __init__(self, folder: Path, baseline: Path | None, is_quick: bool) -> None:
        self.is_quick, self._folder, self._baseline = is_quick, folder, baseline
        self.releases = [NEW, OLD] if baseline else [NEW]

    def size(self, full: int, quick: int) -> int:
        return quick if self.is_quick else full

    def once(self, measure: Measure, system: str, *args: Any) -> Figures:
        code = self._baseline if system == OLD else _CHECKOUT
        call = json.dumps([str(code), measure.__module__, measure.__name__, [system, *args]])
        output = subprocess.check_output(
            [sys.executable, "-m", __name__, call],
            cwd=self._folder,
            env=os.environ | {"PYTHONPATH": f"{code}{os.pathsep}{_CHECKOUT}"},
        )
        figures: Figures = json.loads(output)
        return figures

    def in_turns(
        self, measure: Measure, systems: list[str], *args: Any, rounds: int = ROUNDS
    ) -> dict[str, Figures]:
        """Each system's median of each figure."""
        samples: dict[str, list[Figures]] = {system: [] for system in systems}
        for _ in range(self.size(rounds, 1)):
            for system in systems:
                samples[system].append(self.once(measure, system, *args))
        return {
            system: {name: statistics.median(run[name] for run in runs) for name in runs[0]}
            for system, runs in samples.items()
        }


@contextmanager
def open_trials(baseline: Path | None, *, is_quick: bool) -> Iterator[Trials]:
    """Measures run in an empty folder, so that they import only the code that is named."""
    with tempfile.TemporaryDirectory(prefix="soda-trials-") as folder:
        code = None
        if baseline:  # The copy leaves out that checkout's own benchmarks, which would hide ours.
            code = Path(folder, "baseline")
            shutil.copytree(baseline / "soda_state", code / "soda_state")
            compileall.compile_dir(code, quiet=1)
        yield Trials(Path(folder), code, is_quick)


if __name__ == "__main__":
    code, module, function, args = json.loads(sys.argv[1])
    assert Path(soda_state.__file__).parents[1].samefile(code), "the wrong code was imported"
    warnings.simplefilter("ignore", soda_state.SodaWarning)
    print(json.dumps(getattr(import_module(module), function)(*args)))
