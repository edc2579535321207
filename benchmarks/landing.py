"""Many landings at once, and what one costs beside the plain git that it replaces.

With `mergetrain` on PATH, its `validate` gets the same changes and the same check, with a local
remote. That tests the changes but lands none, which takes its `deploy` and a second check.
"""

import itertools
import json
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

import psutil

from benchmarks.fleet.projects import git, repository, served
from benchmarks.harness import Row, medians, seconds
from soda_state import Client
from soda_state.commands import BeginTask, ChangeSetting, LandTask

LANDINGS = 16
ROUNDS = 15
_TASKS = 100
_BAD = 4  # The fifth change is the bad one.
_STAGGER_SECONDS = 0.05  # Callers start this far apart, so that they come in order.
# The same work for each core, which takes about four seconds.
_BURN = "import hashlib; hashlib.pbkdf2_hmac('sha256', b'', b'', 12_000_000)"
_BUSY_CHECK = (
    f"for core in $(seq {os.cpu_count()}); do {shlex.join([sys.executable, '-c', _BURN])} & done; "
    "wait; test ! -e bad"
)


class _Crowd(NamedTuple):
    seconds: float
    checks: int
    cpu_seconds: float


def run() -> Iterator[Row]:
    one_check = seconds(lambda: subprocess.run(_BUSY_CHECK, shell=True, check=True))
    for has_bad_change in (False, True):
        yield from _against_one_check(one_check, has_bad_change)
    few, many = (
        _land_at_once(_names(count, False), "sleep 3").cpu_seconds / count for count in (8, 32)
    )
    yield Row(
        "CPU for each landing, with 32 waiting for a check that sleeps",
        f"{many * 1000:.0f} ms",
        f"{few * 1000:.0f} ms with 8",
        f"{many / few:.2f}",
        "at most 1.3",
        many <= 1.3 * few,
    )
    for what, has_moved in (("is where it began", False), ("has moved", True)):
        ours, plain = _one_landing(has_moved)
        yield Row(
            f"A landing with no check, when the target {what}",
            f"{ours * 1000:.0f} ms",
            f"{plain * 1000:.0f} ms for git add, commit and merge",
            f"{ours / plain:.1f}",
            "at most 3",
            ours <= 3 * plain,
        )


def _against_one_check(one_check: float, has_bad_change: bool) -> Iterator[Row]:
    names = _names(LANDINGS, has_bad_change)
    what = "the fifth is bad" if has_bad_change else "all good"
    measure = f"{LANDINGS} landings, a check that uses every core, {what}"
    ours = _land_at_once(names, _BUSY_CHECK)
    figure, ratio = f"{ours.seconds:.1f} s, {ours.checks} checks", ours.seconds / one_check
    target, is_met = "at most 3 checks, and 3.5", ours.checks <= 3 and ratio <= 3.5
    if has_bad_change:
        target, is_met = "at most 10 checks", ours.checks <= 10
    yield Row(measure, figure, f"{one_check:.1f} s for one check", f"{ratio:.1f}", target, is_met)
    if shutil.which("mergetrain"):
        theirs, checks = _mergetrain_validate(names)
        peer = f"{theirs:.1f} s, {checks} check{'s' * (checks != 1)} for `mergetrain validate`"
        row = Row(measure, figure, peer, f"{ours.seconds / theirs:.2f}")
        yield (
            row._replace(target="at most 1", met=ours.seconds <= theirs) if has_bad_change else row
        )


def _names(count: int, has_bad_change: bool) -> list[str]:
    return ["bad" if has_bad_change and n == _BAD else f"file-{n}" for n in range(count)]


def _counted(check: str, log: Path) -> str:
    return f"echo >> {shlex.quote(str(log))}; {check}"


def _land_at_once(names: list[str], check: str) -> _Crowd:
    """Each change has an agent process of its own, which has done its imports and its work."""
    spawn, count = multiprocessing.get_context("spawn"), len(names)
    with (
        served(_TASKS) as (repo, worker),
        Client.open(repo) as soda,
        spawn.Manager() as manager,
        ProcessPoolExecutor(count, spawn) as agents,
    ):
        log, ready = repo.parent / "checks", manager.Barrier(count + 1)
        soda.call(ChangeSetting("check_command", _counted(check, log)))
        landings = [agents.submit(_agent, repo, ready, *each) for each in enumerate(names)]
        ready.wait(timeout=600)
        started, worker_cpu = time.perf_counter(), _cpu_seconds(worker.pid)
        errors, cpu = zip(*(landing.result() for landing in landings), strict=True)
        elapsed, worker_cpu = time.perf_counter() - started, _cpu_seconds(worker.pid) - worker_cpu
        assert [*errors] == ["check_failed" if name == "bad" else None for name in names], errors
        assert set(git(repo, "ls-tree", "--name-only", "main").split()) == set(names) - {"bad"}
        return _Crowd(elapsed, log.read_text().count("\n"), sum(cpu) + worker_cpu)


def _agent(repo: Path, ready: Barrier, number: int, name: str) -> tuple[str | None, float]:
    """Gives the landing's error code, and the CPU time that it took."""
    with Client.open(repo, actor=f"agent-{number}") as soda:
        _write(soda.call(BeginTask()).path, name)
        ready.wait(timeout=600)
        time.sleep(number * _STAGGER_SECONDS)
        before = _cpu_seconds(os.getpid())
        error = soda.send(LandTask()).error
    return error.code if error else None, _cpu_seconds(os.getpid()) - before


def _cpu_seconds(pid: int) -> float:
    """With that of its children that have ended."""
    return float(sum(psutil.Process(pid).cpu_times()[:4]))


def _mergetrain_validate(names: list[str]) -> tuple[float, int]:
    """Gives its time, not counting `enqueue`, and how many checks it ran."""
    with repository() as repo:
        log, remote = repo.parent / "checks", repo.parent / "remote.git"
        gate = {"name": "check", "run": _counted(_BUSY_CHECK, log)}
        settings = {"version": 2, "project": {"name": "bench"}, "gates": [gate]}
        (repo / ".mergetrain.yaml").write_text(json.dumps(settings))
        git(repo, "add", ".mergetrain.yaml")
        git(repo, "commit", "--quiet", "--message=Settings")
        git(repo, "clone", "--quiet", "--bare", ".", str(remote))
        git(repo, "remote", "add", "origin", str(remote))
        git(repo, "fetch", "--quiet", "origin")

        def mergetrain(*args: str, check: bool = True) -> None:
            env = {**os.environ, "XDG_CONFIG_HOME": str(repo.parent)}
            argv = ["mergetrain", *args]
            subprocess.run(argv, cwd=repo, env=env, check=check, stdout=subprocess.DEVNULL)

        for name in names:
            tree = repo.parent / name
            git(repo, "worktree", "add", "--quiet", "-b", name, str(tree))
            git(tree, "add", _write(tree, name))
            git(tree, "commit", "--quiet", f"--message={name}")
            mergetrain("enqueue", f"--task={name}", f"--branch={name}", f"--worktree={tree}")
        elapsed = seconds(lambda: mergetrain("validate", "--json", check="bad" not in names))
        return elapsed, log.read_text().count("\n")


def _one_landing(has_moved: bool) -> tuple[float, float]:
    names = (f"file-{number}" for number in itertools.count())
    with served(_TASKS) as (repo, _), Client.open(repo, actor="agent") as soda:
        git(repo, "config", "--unset", "core.hooksPath")  # As in a repository with no hooks.
        tree = repo.parent / "plain"
        git(repo, "worktree", "add", "--quiet", "-b", "plain", str(tree))

        def move_the_target() -> None:
            if has_moved:
                git(repo, "add", _write(repo, next(names)))
                git(repo, "commit", "--quiet", "--message=Meanwhile")

        def ours() -> float:
            _write(soda.call(BeginTask()).path, next(names))
            move_the_target()
            # `call` would print the warning that nothing was checked.
            return seconds(lambda: soda.send(LandTask()).raise_for_error())

        def by_hand() -> None:
            git(tree, "add", "--all")
            git(tree, "commit", "--quiet", "--message=Work")
            git(repo, "merge", "--quiet", "--no-edit", "plain")

        def plain() -> float:
            git(tree, "reset", "--quiet", "--hard", "main")
            _write(tree, next(names))
            move_the_target()
            return seconds(by_hand)

        found = medians(ROUNDS, {"ours": ours, "plain": plain})
        assert len(list(repo.glob("file-*"))) == 2 * ROUNDS * (1 + has_moved)
    return found["ours"], found["plain"]


def _write(folder: Path | str | None, name: str) -> str:
    assert folder is not None
    Path(folder, name).write_text(f"{name}\n")
    return name
