"""Reading the issues without running `trc`, and without mistaking a truncated file for all."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from soda_state.core.context import QueryContext
from soda_state.db import receipts
from soda_state.project.folder import Project
from soda_state.system import files
from soda_state.trackers.base import TaskView
from soda_state.trackers.trace import database, records
from soda_state.trackers.trace.paths import FILE, TracePaths
from soda_state.trackers.trace.records import Record
from soda_state.trackers.trace.view import TraceView

# An older snapshot is ignored, so an abandoned command cannot hide later changes for ever.
SNAPSHOT_MAX_AGE_SECONDS = 600

# The tasks that a landing has closed, and that nobody has begun or claimed since.
_LANDED = """
    SELECT task_id, ended_at FROM attempts WHERE ending = 'landed' AND NOT needs_task_update
    AND id = (
        SELECT max(id) FROM attempts AS a WHERE a.task_id = attempts.task_id AND review_of IS NULL
    )
    AND task_id NOT IN (SELECT task_id FROM claims WHERE NOT lost)
"""


class IssuesContent(NamedTuple):
    whole: bytes
    is_truncated: bool  # The file holds only the start of `whole`.


def read_view(ctx: QueryContext, home: Path) -> TraceView:
    paths = TracePaths(ctx.root, home)
    content = _read_snapshot(ctx)
    if content is None:
        live = read_content(paths, ctx.project).whole
        content = _read_snapshot(ctx)  # A command may have begun while we waited for the lock.
        content = live if content is None else content
    view = TraceView(paths, content)
    for task_id, landed_at in _undone_landings(ctx, paths, view.records).items():
        view.close_landed(task_id, landed_at)
    return view


def vanished(ctx: QueryContext, home: Path, view: TaskView) -> list[str]:
    """The unclosed issues that the view lacks. Trace deletes none, so git has taken them out."""
    if _read_snapshot(ctx) is not None:
        return []  # The view is from before a command, which may have created issues since.
    paths = TracePaths(ctx.root, home)
    stored = _stored_here(paths)
    missing = [id for id in stored if stored[id].status != "closed" and view.task(id) is None]
    # An issue may also have been created since the view was read.
    present = records.parse(read_content(paths, ctx.project).whole, paths.file) if missing else {}
    return [id for id in missing if id not in present]


def snapshot_file(project: Project) -> Path:
    """A command's id on one line, then the issues as they were before it.

    Readers use this while the command is in flight, so they neither see half of it nor wait.
    """
    return project.folder / "trace-before.jsonl"


def read_content(paths: TracePaths, project: Project) -> IssuesContent:
    """A killed `trc` leaves the file truncated. The rest is then read from its database."""
    with paths.locked():
        content = files.read(paths.file) or b""
        last_id = database.last_id(paths)
        stored = (
            None
            if last_id is None or _ends_with(content, last_id)
            else database.stored_project(paths)
        )
    if stored and stored.checkout in (None, str(paths.root)):
        intended = records.encode(stored.records.values())
        if (
            intended != content
            and intended.startswith(content)
            and not _is_from_git(paths, project)
        ):
            return IssuesContent(intended, is_truncated=True)
    return IssuesContent(content, is_truncated=False)


def _undone_landings(
    ctx: QueryContext, paths: TracePaths, issues: dict[str, Record]
) -> dict[str, str]:
    """When each task landed that the file has as unclosed, although nobody has reopened it."""

    def is_reopened(record: Record | None, landed_at: str) -> bool:
        return record is not None and record.status != "closed" and record.updated_at > landed_at

    undone = {
        id: landed_at
        for id, landed_at in ctx.db.execute(_LANDED)
        if id in issues and issues[id].status != "closed" and not is_reopened(issues[id], landed_at)
    }
    if not undone:
        return {}
    # Git may have taken back a reopening too, which Trace's database or our journal then recalls.
    stored, reopened_at = _stored_here(paths), receipts.reopenings(ctx.db)
    return {
        id: landed_at
        for id, landed_at in undone.items()
        if not is_reopened(stored.get(id), landed_at) and reopened_at.get(id, "") < landed_at
    }


def _stored_here(paths: TracePaths) -> dict[str, Record]:
    """The issues in Trace's database, unless they were last written for another clone."""
    with paths.locked():
        stored = database.stored_project(paths)
    return stored.records if stored and stored.checkout == str(paths.root) else {}


def _read_snapshot(ctx: QueryContext) -> bytes | None:
    try:
        with snapshot_file(ctx.project).open("rb") as file:
            if time.time() - os.fstat(file.fileno()).st_mtime > SNAPSHOT_MAX_AGE_SECONDS:
                return None
            command_id, _, content = file.read().partition(b"\n")
    except FileNotFoundError:
        return None
    select = "SELECT 1 FROM receipts WHERE id = ?"
    return None if ctx.db.execute(select, (command_id.decode(),)).fetchone() else content


def _ends_with(content: bytes, issue_id: str) -> bool:
    last_line = content[content.rfind(b"\n", 0, -1) + 1 :]
    return last_line.startswith(f'{{"id": "{issue_id}"'.encode()) and last_line.endswith(b"\n")


def _is_from_git(paths: TracePaths, project: Project) -> bool:
    """Whether the file is untouched since git wrote it: a branch may just have fewer issues."""
    from soda_state.system import processes

    def succeeds(*args: str) -> bool:
        return not processes.run(
            ["git", *args, "--", FILE],
            cwd=paths.root,
            env={"GIT_OPTIONAL_LOCKS": "0"},
            timeout_seconds=project.settings().child_timeout_seconds,
        ).status

    return succeeds("diff-files", "--quiet") and succeeds("ls-files", "--error-unmatch")
