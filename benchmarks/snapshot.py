"""A snapshot at 100 and 5,000 tasks on both trackers, and search over a long history."""

import json
import os
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from benchmarks.harness import Row, medians, scratch, seconds, worker
from soda_state import Client
from soda_state.commands import (
    AppendMemory,
    BeginIteration,
    CommitFiles,
    ReadSnapshot,
    RecordOutput,
    SearchProject,
    StartRun,
    UpdateTask,
    UseTracker,
    WaitForQueue,
)
from soda_state.commands.task_results import TrackerName

TARGET_MS = {100: 100, 5000: 500}
OUTPUTS = 100_000
WHEN = "2026-01-01T00:00:00.000000Z"
DETAILS = "What is to be done, and how we will know that it is done. " * 5


def run() -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        for tracker in ("sudocode", "trace"):
            for count in TARGET_MS:
                yield _snapshot(tracker, count)
        yield from _search()


def _snapshot(tracker: TrackerName, count: int) -> Row:
    """Each read follows a change to a task, so that no cache can answer it."""
    with scratch() as repo, Client.open(repo) as soda:
        soda.call(UseTracker(tracker))
        path = repo / f".{tracker}" / "issues.jsonl"
        path.parent.mkdir(exist_ok=True)
        lines = [_LINE[tracker](number) for number in range(count + 1)]
        path.write_text("")
        _work_a_while(soda, repo)

        def write_file() -> None:
            path.write_text("".join(json.dumps(line) + "\n" for line in lines))

        def ours() -> float:
            lines[-1]["title"] = title = os.urandom(8).hex()
            if tracker == "trace":
                write_file()
            else:
                soda.call(UpdateTask(_id(count), title=title))
            return seconds(read)

        def read() -> None:
            snapshot = soda.call(ReadSnapshot(root=_id(0), max_bytes=16_000))
            work, left_out = snapshot.work, snapshot.work.left_out
            unlisted = left_out.get("open", 0) + left_out.get("closed", 0)
            assert len(work.open + work.closed) + unlisted == count, work.error
            assert work.comments and work.blocked and snapshot.code.commits

        def raw() -> None:
            for args in ("status --porcelain", "log HEAD~5..", "diff --numstat HEAD~5"):
                subprocess.run(["git", *args.split()], cwd=repo, check=True, capture_output=True)
            list(map(json.loads, path.read_bytes().splitlines()))

        write_file()
        took = medians(15, {"ours": ours, "raw": lambda: seconds(raw)})
    return Row(
        f"Snapshot with Markdown, {count:,} tasks, {'Trace' if tracker == 'trace' else 'embedded'}",
        f"{took['ours'] * 1000:.0f} ms",
        f"{took['raw'] * 1000:.0f} ms (git status, log and diff, and json.loads of the file)",
        f"{took['ours'] / took['raw']:.1f}x the time",
        f"under {TARGET_MS[count]} ms",
        took["ours"] * 1000 < TARGET_MS[count],
    )


def _work_a_while(soda: Client, repo: Path) -> None:
    for name, value in (("user.name", "Bench"), ("user.email", "bench@example.com")):
        subprocess.run(["git", "config", name, value], cwd=repo, check=True)
    for number in range(6):
        (repo / f"part_{number}.py").write_text("pass\n" * 100)
        soda.call(CommitFiles(f"Add part {number}", [f"part_{number}.py"]))
        if number == 0:
            soda.call(StartRun(DETAILS))
        soda.call(BeginIteration("Add a part"))
        soda.call(RecordOutput("executor", DETAILS))
        soda.call(AppendMemory(DETAILS))


def _id(number: int) -> str:
    return f"bench-{number:06}"


def _common(number: int) -> dict[str, Any]:
    """Task 0 is the root. Of the others a third are closed, and a third wait for a neighbour."""
    status = "closed" if number % 3 == 1 else "open"
    times = {"created_at": WHEN, "updated_at": WHEN}
    return {"id": _id(number), "title": f"Task {number}", "status": status, "priority": 2, **times}


def _trace_line(number: int) -> dict[str, Any]:
    links = [(0, "parent"), *[(number - 1, "blocks")] * (number % 3 == 0)] if number else []
    return _common(number) | {
        "description": DETAILS,
        "dependencies": [{"depends_on_id": _id(n), "type": type} for n, type in links],
        "comments": [{"content": "Half done.", "source": "agent", "created_at": WHEN}],
    }


def _sudocode_line(number: int) -> dict[str, Any]:
    own, uuid = _id(number), str(UUID(int=number))
    link = {"from": own, "from_type": "issue", "to": _id(number - 1), "to_type": "issue"}
    comment = {"id": uuid, "from_id": own, "to_id": own, "feedback_type": "comment"}
    return _common(number) | {
        "uuid": uuid,
        "content": DETAILS,
        "parent_id": _id(0) if number else None,
        "relationships": [link | {"type": "depends-on"}] if number and number % 3 == 0 else [],
        "feedback": [comment | {"content": "Half done.", "agent": "agent", "created_at": WHEN}],
    }


_LINE = {"trace": _trace_line, "sudocode": _sudocode_line}


def _search() -> Iterator[Row]:
    with scratch() as repo, worker(repo), Client.open(repo) as soda:
        for number in range(OUTPUTS):
            soda.submit(RecordOutput("executor", f"The tests of module{number % 1000} pass now"))
        soda.call(WaitForQueue())

        def search(text: str) -> float:
            return seconds(lambda: soda.call(SearchProject(text)).hits[0])

        first = search("module7")
        took = medians(9, {"rare": lambda: search("module7"), "common": lambda: search("tests")})
    yield Row(f"First search, which indexes {OUTPUTS:,} outputs", f"{first:.1f} s")
    yield Row("Search for a word that 100 of them have", f"{took['rare'] * 1000:.1f} ms")
    yield Row("Search for a word that all of them have", f"{took['common'] * 1000:.0f} ms")
