"""What single operations cost, as the store grows and on the command line."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import writer
from benchmarks.fleet.by_hand import rewrite
from benchmarks.fleet.projects import ISSUES, TASKS, drain_seconds, served, task_id
from benchmarks.fleet.trials import Figures
from benchmarks.harness import SODA, medians, seconds
from soda_state import Client
from soda_state.commands import (
    AppendMemory,
    CommentOnTask,
    ReadMemory,
    ShowStatus,
    ShowTask,
    SyncTracker,
)

TEXT = "Something that was found."
FLOOR = "Python with sqlite3 and json"


def task_write(system: str, tasks: int, rounds: int) -> Figures:
    """A comment on a different task each time, and then rewrites of a copy of the file."""
    with served(tasks) as (repo, _), Client.open(repo, actor="bench") as soda:
        comments = (CommentOnTask(task_id(number), TEXT) for number in range(rounds))
        writes = [seconds(partial(soda.call, comment)) for comment in comments]
        soda.call(SyncTracker())
        assert (repo / ISSUES).read_text().count(TEXT) == rounds
        copy = repo.parent / "copy.jsonl"
        copy.write_bytes((repo / ISSUES).read_bytes())
        bare = [seconds(lambda: rewrite(copy, copy.read_bytes())) for _ in range(5)]
    return {"write": median(writes), "longest": max(writes), "bare": median(bare)}


def comment(system: str, comments: int, rounds: int) -> Figures:
    """On a task that has so many already."""
    command = CommentOnTask(task_id(0), TEXT)
    with served() as (repo, process), Client.open(repo, actor="bench") as soda:
        drain_seconds(repo, process, [command] * comments)
        found = medians(rounds, {"seconds": lambda: seconds(lambda: soda.call(command))})
        assert len(soda.call(ShowTask(task_id(0))).comments) == comments + rounds
    return found


def append(system: str, memory_bytes: int, backlog: int) -> Figures:
    with served(1) as (repo, process), Client.open(repo) as soda:
        memory = Path(soda.call(ShowStatus()).state_folder, "memory.md")
        memory.write_text(("x" * 99 + "\n") * (memory_bytes // 100))
        soda.call(AppendMemory("Warm up"))
        elapsed = drain_seconds(repo, process, [AppendMemory(TEXT)] * backlog)
        text = soda.call(ReadMemory()).text
        assert text.count(TEXT) == backlog and len(text) > memory_bytes
    return {"seconds": elapsed / backlog}


def command_line(system: str, rounds: int) -> Figures:
    def run(repo: Path, argv: list[str], expected: str, times: int) -> None:
        printed = subprocess.check_output(argv, cwd=repo, text=True)
        assert printed.count(expected) >= times, f"{argv} printed too little"

    checks = {
        FLOOR: ([sys.executable, "-c", "import sqlite3, json; print('ready')"], "ready", 1),
        "task show": ([*SODA, "task", "show", task_id(350)], "what is to be done", 100),
        "task comment": ([*SODA, "task", "comment", task_id(1), TEXT], TEXT, 1),
        "output record": ([*SODA, "output", "record", "executor", TEXT], TEXT, 1),
        "task list": ([*SODA, "task", "list"], "Issue ", TASKS),
        "snapshot": ([*SODA, "snapshot"], f"{TASKS + 1} open", 1),
    }
    with served() as (repo, _):
        return medians(
            rounds, {name: partial(seconds, partial(run, repo, *c)) for name, c in checks.items()}
        )


def one_kind(system: str, backlog: int, milliseconds: int) -> Figures:
    """The `writer` suite's main measures, which check their own rows."""
    return {
        "drain": writer.drain(writer.Ours, backlog),
        "`submit`, 8 producers": writer.load(writer.Ours, 8, False, milliseconds / 1000).per_second,
        "`call`, 8 producers": writer.load(writer.Ours, 8, True, milliseconds / 1000).per_second,
        "`call`, one producer": 1000 / writer.round_trip_ms(writer.Ours),
    }
