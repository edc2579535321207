"""The mixed backlog and the agents' loop: the same steps for every system, and the same checks."""

import multiprocessing
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.fleet import by_hand
from benchmarks.fleet.projects import (
    ISSUES,
    TASKS,
    drain_seconds,
    read_tasks,
    repository,
    served,
    task_id,
    write_tasks,
)
from benchmarks.fleet.trials import FLOCK, HUEY, NEW, Figures
from benchmarks.harness import seconds
from soda_state import Client, commands

NOTE, COMMENT = "Something that was learnt.", "Something that was found."
_COMMANDS: dict[str, Callable[..., Any]] = {
    "claim": lambda actor: commands.ClaimTask(),
    "comment": commands.CommentOnTask,
    "close": commands.CloseTask,
    "append": commands.AppendMemory,
    "output": lambda: commands.RecordOutput("executor", peers.SUMMARY),
    "input": commands.AddInput,
}


def mixed(system: str, cycles: int) -> Figures:
    steps = [
        step
        for n in range(cycles)
        for step in (
            ("output",),
            ("append", NOTE),
            ("comment", task_id(n % TASKS), COMMENT),
            ("input", "Look at this."),
        )
    ]
    figures = Figures()
    with ExitStack() as stack:
        if system == FLOCK:
            repo = stack.enter_context(_plain_project())
            write = _writer(system, repo, "bench")
            elapsed = seconds(lambda: [write(*step) for step in steps])
        elif system == HUEY:
            repo = stack.enter_context(_plain_project())
            _, enqueue = by_hand.open_huey(repo)
            results = [enqueue(n == len(steps), *step) for n, step in enumerate(steps, 1)]
            with _huey_worker(repo):
                elapsed = seconds(lambda: peers.wait_for(results[-1]))
        else:
            repo, process = stack.enter_context(served())
            elapsed = drain_seconds(repo, process, [_COMMANDS[n](*args) for n, *args in steps])
        _check(system, repo, each=cycles, inputs=cycles, closed=0)
        if system == NEW:
            outputs = [_COMMANDS["output"]() for _ in steps]
            figures["outputs alone"] = len(steps) / drain_seconds(repo, process, outputs)
    return figures | {"rate": len(steps) / elapsed}


def agents(system: str, count: int, loops: int) -> Figures:
    """Each agent is a process that waits for every step."""
    processes = multiprocessing.get_context("fork")
    ready, done, opening = *(processes.Barrier(count + 1) for _ in range(2)), processes.Lock()

    def work(repo: Path, actor: str) -> None:
        try:
            with opening:
                write = _writer(system, repo, actor)
            ready.wait()
            for _ in range(loops):
                task = write("claim", actor)
                write("comment", task, COMMENT)
                write("output")
                write("append", NOTE)
                write("close", task)
            done.wait()
        except BaseException:
            ready.abort()
            done.abort()
            raise

    with ExitStack() as stack:
        is_peer = system in (FLOCK, HUEY)
        repo = (
            stack.enter_context(_plain_project()) if is_peer else stack.enter_context(served())[0]
        )
        if system == HUEY:
            stack.enter_context(_huey_worker(repo))
        crowd = [processes.Process(target=work, args=(repo, f"agent-{n}")) for n in range(count)]
        for process in crowd:
            process.start()
            stack.callback(process.join)
        ready.wait()
        elapsed = seconds(done.wait)
        _check(system, repo, each=count * loops, inputs=0, closed=count * loops)
    return {"rate": 5 * count * loops / elapsed}


def _writer(system: str, repo: Path, actor: str) -> Callable[..., Any]:
    """A function that makes one write, and returns when it is on disk."""
    if system == FLOCK:
        files = by_hand.Files(repo)
        return lambda name, *args: getattr(files, name)(*args)
    if system == HUEY:
        _, enqueue = by_hand.open_huey(repo)

        def through_huey(*step: str) -> Any:
            peers.wait_for(result := enqueue(True, *step))
            return result.get()

        return through_huey
    soda = Client.open(repo, actor=actor, timeout=600)
    soda.call(commands.ShowStatus())

    def through_soda(name: str, *args: str) -> Any:
        result = soda.call(_COMMANDS[name](*args))
        return result.task.id if name == "claim" else None

    return through_soda


def _check(system: str, repo: Path, *, each: int, inputs: int, closed: int) -> None:
    if system in (FLOCK, HUEY):
        files = by_hand.Files(repo)
        memory = files.memory.read_text()
        counts = "SELECT (SELECT count(*) FROM agent_outputs), (SELECT count(*) FROM inputs)"
        rows = files.db.execute(counts).fetchone()
    else:
        with Client.open(repo) as soda:
            soda.call(commands.SyncTracker())  # The files follow the tasks a moment later.
            memory = soda.call(commands.ReadMemory()).text
            outputs = soda.call(commands.ListOutputs()).outputs
            rows = len(outputs), len(soda.call(commands.ListInputs()).inputs)
    assert rows == (each, inputs), f"{system} stored {rows} outputs and inputs"
    assert memory.count(NOTE) == each, f"{system} lost an append"
    comments = (repo / ISSUES).read_text().count(COMMENT)
    assert comments == each, f"{system} stored {comments} of {each} comments"
    statuses = [task["status"] for task in read_tasks(repo)]
    assert statuses.count("closed") == closed, f"{system} closed the wrong number of tasks"


@contextmanager
def _plain_project() -> Iterator[Path]:
    with repository() as repo:
        write_tasks(repo, TASKS)
        yield repo


@contextmanager
def _huey_worker(repo: Path) -> Iterator[None]:
    argv = [sys.executable, "-m", by_hand.__name__, str(repo)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline(), "Huey's worker ended"
            yield
        finally:
            process.kill()
