"""Landings side by side, and what one costs beside the plain git that it replaces."""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.fleet.projects import git, served
from benchmarks.harness import Row, medians, seconds
from soda_state import Client
from soda_state.commands import BeginTask, ChangeSetting, LandTask, ShowLandingQueue

AGENTS = 8
CHECK_SECONDS = 5
ROUNDS = 15
_TASKS = 100


def run() -> Iterator[Row]:
    for what, has_bad_change, most in (("all good", False, 2.5), ("the first is bad", True, 4)):
        checks = _side_by_side(has_bad_change) / CHECK_SECONDS
        yield Row(
            f"{AGENTS} landings with a {CHECK_SECONDS} s check, {what}",
            f"{checks * CHECK_SECONDS:.1f} s",
            f"{CHECK_SECONDS} s for one check; one by one takes {AGENTS}",
            f"{checks:.1f}",
            f"at most {most}",
            checks <= most,
        )
    for what, has_moved in (("is where it began", False), ("has moved", True)):
        ours, plain = _one_landing(has_moved)
        yield Row(
            f"A landing with no check, when the target {what}",
            f"{ours * 1000:.0f} ms",
            f"{plain * 1000:.0f} ms for git add, commit and merge",
            f"{ours / plain:.1f}",
            "at most 2",
            ours <= 2 * plain,
        )


def _side_by_side(has_bad_change: bool) -> float:
    """A bad change at the head of the queue is the worst case: all the others are checked twice."""
    spawn = multiprocessing.get_context("spawn")
    with (
        served(_TASKS) as (repo, _),
        Client.open(repo) as soda,
        ProcessPoolExecutor(AGENTS, spawn) as agents,
    ):
        soda.call(ChangeSetting("check_command", f"sleep {CHECK_SECONDS}; test ! -e bad"))
        actors = [f"agent-{number}" for number in range(AGENTS)]
        names = ["bad", *actors[1:]] if has_bad_change else actors
        list(agents.map(_begin, [repo] * AGENTS, actors, names))
        started = time.perf_counter()
        first = agents.submit(_land, repo, actors[0])
        while not (soda.call(ShowLandingQueue()).landings or first.done()):
            time.sleep(0.005)
        others = [agents.submit(_land, repo, actor) for actor in actors[1:]]
        errors = [landing.result() for landing in (first, *others)]
        elapsed = time.perf_counter() - started
        assert errors == ["check_failed" if name == "bad" else None for name in names], errors
        assert set(git(repo, "ls-tree", "--name-only", "main").split()) == set(names) - {"bad"}
    return elapsed


def _begin(repo: Path, actor: str, name: str) -> None:
    with Client.open(repo, actor=actor) as soda:
        _write(soda.call(BeginTask()).path, name)


def _land(repo: Path, actor: str) -> str | None:
    with Client.open(repo, actor=actor) as soda:
        error = soda.send(LandTask()).error
    return error.code if error else None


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
            return seconds(lambda: soda.call(LandTask()))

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
