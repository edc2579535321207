"""The embedded tracker, through a running worker, beside a bare rewrite of the same file."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Row, medians, scratch, seconds, worker
from soda_state import Client
from soda_state.commands import CreateTask, UseTracker

ROUNDS = 31
QUEUED = 1000
LINE_BYTES = 3700  # The mean in Sudocode's own repository.


def run() -> Iterator[Row]:
    small, small_peer = _create_seconds(700)
    yield _beside_peer(700, small, small_peer)._replace(target="at most 30 ms", met=small <= 0.03)
    large, large_peer = _create_seconds(7000)
    yield _beside_peer(7000, large, large_peer)._replace(
        target=f"at most 1.5 times that at 700 (it is {large / small:.1f})",
        met=large <= 1.5 * small,
    )
    with _project(700) as (repo, soda):
        with worker(repo):
            soda.call(CreateTask("Reads the file for the first time"))
            started = time.perf_counter()
            tickets = [soda.submit(CreateTask(f"Queued {n}")) for n in range(QUEUED)]
            tickets[-1].result()
            took = time.perf_counter() - started
        assert len({ticket.result().id for ticket in tickets}) == QUEUED
    yield Row(
        f"{QUEUED:,} queued creates, from 700 issues",
        f"{took:.2f} s",
        f"{QUEUED * small:.1f} s one by one",
        f"{took / (QUEUED * small):.2f}",
        "at most 3 s",
        took <= 3,
    )


def _beside_peer(issues: int, ours: float, peer: float) -> Row:
    return Row(
        f"task.create at {issues:,} issues",
        f"{ours * 1000:.1f} ms",
        f"{peer * 1000:.1f} ms to read, sync and replace the file",
        f"{ours / peer:.1f}",
    )


def _create_seconds(issues: int) -> tuple[float, float]:
    with _project(issues) as (repo, soda), worker(repo):
        soda.call(CreateTask("Reads the file for the first time"))
        copy = repo.parent / "peer.jsonl"
        copy.write_bytes((repo / ".sudocode/issues.jsonl").read_bytes())
        times = medians(
            ROUNDS,
            {
                "ours": lambda: seconds(lambda: soda.call(CreateTask("One more"))),
                "peer": lambda: seconds(lambda: _rewrite(copy)),
            },
        )
    return times["ours"], times["peer"]


def _rewrite(path: Path) -> None:
    with path.with_suffix(".new").open("wb") as file:
        file.write(path.read_bytes())
        file.flush()
        os.fsync(file.fileno())
    path.with_suffix(".new").replace(path)


@contextmanager
def _project(issues: int) -> Iterator[tuple[Path, Client]]:
    with scratch() as repo, Client.open(repo, actor="bench") as soda:
        (repo / ".sudocode").mkdir()
        (repo / ".sudocode/issues.jsonl").write_text("".join(map(_line, range(issues))))
        soda.call(UseTracker("sudocode"))
        yield repo, soda


def _line(number: int) -> str:
    id, blocker = f"i-{number:05}", f"i-{number - 1:05}"
    edge = {"from": id, "from_type": "issue", "to": blocker, "to_type": "issue"}
    issue = {
        "id": id,
        "uuid": str(uuid.uuid4()),
        "title": f"Issue {number}",
        "content": "A line of what is to be done.\n" * ((LINE_BYTES - 400) // 31),
        "status": "open" if number % 10 == 0 else "closed",
        "priority": number % 5,
        "created_at": "2025-10-24 04:10:21",
        "updated_at": "2025-10-24 04:10:21",
        "relationships": [{**edge, "type": "depends-on"}] if number else [],
        "tags": ["bench"],
    }
    return json.dumps(issue, separators=(",", ":")) + "\n"
