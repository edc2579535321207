"""The same writes as people would make them: a `flock` around a synced rewrite of each file.

Outputs and inputs are rows in SQLite. Only a claim parses every task, and only a changed line is
encoded again. Run as a module, this is the worker of a stock Huey whose task makes these writes.
"""

import fcntl
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from huey import SqliteHuey

from benchmarks import peers
from benchmarks.fleet.projects import ISSUES


def rewrite(path: Path, content: bytes) -> None:
    with path.with_suffix(".new").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    path.with_suffix(".new").replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


class Files:
    def __init__(self, repo: Path) -> None:
        self._issues, self.memory = repo / ISSUES, repo / "memory.md"
        self.memory.touch()
        with _locked(repo / "peer.db"):
            self.db = peers.open_database(repo)
            self.db.execute("CREATE TABLE IF NOT EXISTS inputs (id INTEGER PRIMARY KEY, content)")
        self._database = repo / "peer.db"

    def claim(self, actor: str) -> str:
        with _locked(self._issues):
            lines = self._issues.read_bytes().splitlines()
            tasks = [json.loads(line) for line in lines]
            _, index = min((t["priority"], i) for i, t in enumerate(tasks) if t["status"] == "open")
            self._save(lines, index, tasks[index] | {"status": "in_progress", "assignee": actor})
        return str(tasks[index]["id"])

    def comment(self, task_id: str, text: str) -> None:
        with self._editing(task_id) as task:
            task.setdefault("comments", []).append({"id": str(uuid.uuid4()), "content": text})

    def close(self, task_id: str) -> None:
        with self._editing(task_id) as task:
            task["status"] = "closed"

    def append(self, text: str) -> None:
        with _locked(self.memory):
            rewrite(self.memory, self.memory.read_bytes() + text.encode() + b"\n")

    def output(self) -> None:
        with _locked(self._database):
            peers.insert(self.db)

    def input(self, text: str) -> None:
        with _locked(self._database):
            self.db.execute("INSERT INTO inputs (content) VALUES (?)", (text,))

    @contextmanager
    def _editing(self, task_id: str) -> Iterator[dict[str, Any]]:
        start = f'{{"id":"{task_id}"'.encode()
        with _locked(self._issues):
            lines = self._issues.read_bytes().splitlines()
            index = next(i for i, line in enumerate(lines) if line.startswith(start))
            task = json.loads(lines[index])
            yield task
            self._save(lines, index, task)

    def _save(self, lines: list[bytes], index: int, task: dict[str, Any]) -> None:
        task["updated_at"] = datetime.now().isoformat()
        lines[index] = json.dumps(task, separators=(",", ":")).encode()
        rewrite(self._issues, b"\n".join([*lines, b""]))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def open_huey(repo: Path) -> tuple[Any, Any]:
    """Huey, and its task. A result is stored only when the caller will wait for it."""
    huey = SqliteHuey(filename=str(repo / "huey.db"), fsync=True, timeout=60)
    files = cache(lambda: Files(repo))

    def write(reply: bool, name: str, *args: str) -> object:
        result = getattr(files(), name)(*args)
        return (result or True) if reply else None

    return huey, huey.task(__module__="peer")(write)


if __name__ == "__main__":
    poll = peers.POLL_SECONDS
    consumer = open_huey(Path(sys.argv[1]))[0].create_consumer(
        workers=1, periodic=False, initial_delay=poll, max_delay=poll, backoff=1
    )
    print("ready", flush=True)
    consumer.run()
