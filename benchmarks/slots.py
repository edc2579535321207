"""What `soda-state fleet` adds to the time that its agents take."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.fleet.projects import git, repository
from benchmarks.harness import SODA, Row, seconds
from soda_state import Client
from soda_state.commands import ChangeSetting, CreateTask, UseTracker

SLOTS, TASKS, AGENT_SECONDS = 8, 40, 5
_AGENT = ["sh", "-c", f'sleep {AGENT_SECONDS}; echo done > "$SODA_TASK_ID.txt"']
_BRANCH = "fleet/bench"
_TARGET = 1.3


def run() -> Iterator[Row]:
    alone, ours = _agents_alone(), _fleet()
    yield Row(
        f"{SLOTS} slots finish {TASKS} tasks, with agents that take {AGENT_SECONDS} s",
        f"{ours:.1f} s",
        f"{alone:.1f} s for the agents alone, {SLOTS} at a time",
        f"{ours / alone:.2f}",
        f"at most {_TARGET}",
        ours <= _TARGET * alone,
    )


def _agents_alone() -> float:
    with repository() as repo, ThreadPoolExecutor(SLOTS) as slots:

        def session(number: int) -> None:
            subprocess.run(["env", f"SODA_TASK_ID={number}", *_AGENT], cwd=repo, check=True)

        return seconds(lambda: list(slots.map(session, range(TASKS))))


def _fleet() -> float:
    """From the command's start to its exit, with no worker, and a check that passes at once."""
    with repository() as repo:
        with Client.open(repo) as soda:
            soda.call(UseTracker("sudocode"))
            soda.call(ChangeSetting("check_command", "true"))
            for number in range(TASKS):
                soda.call(CreateTask(f"Task {number}"))
        argv = [*SODA, "fleet", "-n", str(SLOTS), "--branch", _BRANCH, "--", *_AGENT]
        elapsed = seconds(lambda: subprocess.run(argv, cwd=repo, capture_output=True, check=True))
        landed = git(repo, "log", "--first-parent", "--format=%H", "--grep=^Task: ", _BRANCH)
        assert len(landed.split()) == TASKS, landed
    return elapsed
