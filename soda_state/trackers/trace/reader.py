"""Reading the issues without running `trc`, and without ever getting a part for the whole."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from soda_state.core.context import QueryContext
from soda_state.project.folder import Project
from soda_state.system import files
from soda_state.trackers.trace import database, records
from soda_state.trackers.trace.paths import FILE, Place
from soda_state.trackers.trace.view import TraceView

# A command that no writer comes back to must not hide other programs' changes for good.
STAND_IN_SECONDS = 600


class Content(NamedTuple):
    whole: bytes
    is_cut: bool  # The file holds only the start of `whole`.


def read_view(ctx: QueryContext, home: Path) -> TraceView:
    place = Place(ctx.root, home)
    content = _stand_in(ctx)
    if content is None:
        live = read_content(place, ctx.project).whole
        content = _stand_in(ctx)  # A command may have begun while we waited for the lock.
        content = live if content is None else content
    return TraceView(place, content)


def stand_in_file(project: Project) -> Path:
    """A command's id on one line, then the issues as they were before it.

    Readers get this while the command is in hand, so they see neither half of it nor have to wait.
    """
    return project.folder / "trace-before.jsonl"


def read_content(place: Place, project: Project) -> Content:
    """A killed `trc` leaves the start of what it meant to write, which its database still has."""
    with place.locked():
        content = files.read(place.file) or b""
        last_id = database.last_id(place)
        held = None if last_id is None or _ends_with(content, last_id) else database.holdings(place)
    if held and held.checkout in (None, str(place.root)):
        meant = records.encode(held.records.values())
        if meant != content and meant.startswith(content) and not _is_from_git(place, project):
            return Content(meant, is_cut=True)
    return Content(content, is_cut=False)


def _stand_in(ctx: QueryContext) -> bytes | None:
    try:
        with stand_in_file(ctx.project).open("rb") as file:
            if time.time() - os.fstat(file.fileno()).st_mtime > STAND_IN_SECONDS:
                return None
            command_id, _, content = file.read().partition(b"\n")
    except FileNotFoundError:
        return None
    select = "SELECT 1 FROM receipts WHERE id = ?"
    return None if ctx.db.execute(select, (command_id.decode(),)).fetchone() else content


def _ends_with(content: bytes, issue_id: str) -> bool:
    last_line = content[content.rfind(b"\n", 0, -1) + 1 :]
    return last_line.startswith(f'{{"id": "{issue_id}"'.encode()) and last_line.endswith(b"\n")


def _is_from_git(place: Place, project: Project) -> bool:
    """Whether the file is untouched since git wrote it: a branch may just have fewer issues."""
    from soda_state.system import processes

    def succeeds(*args: str) -> bool:
        return not processes.run(
            ["git", *args, "--", FILE],
            cwd=place.root,
            env={"GIT_OPTIONAL_LOCKS": "0"},
            timeout_seconds=project.settings().child_timeout_seconds,
        ).status

    return succeeds("diff-files", "--quiet") and succeeds("ls-files", "--error-unmatch")
