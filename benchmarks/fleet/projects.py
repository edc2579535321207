"""Scratch projects with tasks in them, and backlogs for their workers."""

import json
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness import scratch, worker
from soda_state import Client
from soda_state.commands import CreateTask, SyncTracker, UseTracker

TASKS = 700
ISSUES = ".sudocode/issues.jsonl"
_DESCRIPTION = "A line of what is to be done.\n" * 105  # Which makes a line of 3.5 KB.
_SETTLE_SECONDS, _IDLE_SECONDS = 1.0, 0.3


def task_id(number: int) -> str:
    return f"i-{number:05}"


def git(folder: Path, *args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=folder, text=True)


def write_tasks(repo: Path, count: int) -> None:
    issues = (
        {
            "id": task_id(number),
            "uuid": str(uuid.uuid4()),
            "title": f"Issue {number}",
            "content": _DESCRIPTION,
            "status": "open",
            "priority": number % 5,
            "created_at": "2025-10-24 04:10:21",
            "updated_at": "2025-10-24 04:10:21",
            "relationships": [],
            "tags": ["bench"],
        }
        for number in range(count)
    )
    (repo / ISSUES).parent.mkdir()
    (repo / ISSUES).write_text("".join(json.dumps(i, separators=(",", ":")) + "\n" for i in issues))


def read_tasks(repo: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (repo / ISSUES).read_bytes().splitlines()]


@contextmanager
def repository() -> Iterator[Path]:
    """With one commit."""
    with scratch() as repo:
        git(repo, "config", "user.name", "Bench")
        git(repo, "config", "user.email", "bench@example.com")
        git(repo, "config", "commit.gpgSign", "false")
        git(repo, "config", "core.hooksPath", str(repo / ".git/hooks"))
        git(repo, "commit", "--quiet", "--allow-empty", "--message=Start")
        yield repo


@contextmanager
def served(tasks: int = TASKS) -> Iterator[tuple[Path, "subprocess.Popen[bytes]"]]:
    """A project and its worker, which has made its first write. That adds one task."""
    with repository() as repo:
        write_tasks(repo, tasks)
        with Client.open(repo) as soda:
            soda.call(UseTracker("sudocode"))
            soda.call(SyncTracker())  # Gives each task its Markdown page.
        with worker(repo) as process:
            with Client.open(repo) as soda:
                soda.call(CreateTask("Warm up", priority=4))
            time.sleep(_SETTLE_SECONDS)
            yield repo, process


def drain_seconds(repo: Path, process: "subprocess.Popen[bytes]", backlog: Sequence[Any]) -> float:
    """The idle worker is stopped while the backlog is queued, so its start-up is not timed."""
    with Client.open(repo, actor="bench", timeout=600) as soda:
        time.sleep(_IDLE_SECONDS)  # A worker that is stopped with the queue's lock blocks us.
        process.send_signal(signal.SIGSTOP)
        try:
            tickets = [soda.submit(command) for command in backlog]
        finally:
            started = time.perf_counter()
            process.send_signal(signal.SIGCONT)
        tickets[-1].result()
        elapsed = time.perf_counter() - started
        for ticket in tickets:
            ticket.result()  # Raises unless it was applied.
    return elapsed
