"""Turning one project's edits in `.sudocode/` into queued commands."""

import os
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from soda_state.client.client import Client
from soda_state.client.local import LocalTransport
from soda_state.commands.embedded import SyncTracker
from soda_state.core.error_mapping import explain
from soda_state.db.connection import NeedsMigration, Reader
from soda_state.log import Log
from soda_state.project.checkouts import locate
from soda_state.project.folder import Project
from soda_state.worker.stamps import Stamp, stamp

if TYPE_CHECKING:
    from soda_state.trackers.sudocode.change_detection import ChangeDetector

ACTOR = "watcher"
RETRY_SECONDS = 2.0

# While one of these exists, git is partway through changing the files.
_GIT_IN_PROGRESS = ("index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


class TrackerCheck:
    """Driven by the watcher's thread. Reading files may be slow, so it has its own thread."""

    def __init__(self, project: Project, log: Log) -> None:
        self.places: list[str] = []  # The real paths of the folders to watch.
        self.is_due = False
        self._project, self._log = project, log
        self._state_folder, self._wal = str(project.folder), f"{project.database}-wal"
        self._folder = ""
        self._seen: tuple[Stamp, Stamp, Stamp] | None = None
        self._inodes: list[int] = []
        self._noted: set[str] = set()
        self._changes: ChangeDetector | None = None
        self._thread: threading.Thread | None = None
        self._is_in_use = self._is_new = False
        self._retry_at, self._paused = 0.0, ""

    def look(self) -> bool:
        """Whether a folder has come, gone or moved, so that `places` must be watched afresh."""
        # The state folder changes with the record of the root, and the log with the tracker chosen.
        wal = None if self._is_in_use or not self.places else stamp(self._wal)
        seen = stamp(self._state_folder), stamp(self._folder), wal
        if seen == self._seen:
            return False
        self._seen, before = seen, (self.places, self._inodes)
        try:
            self._find_places()
        except Exception as error:
            self.pause(error)
            self.places, self._inodes, self._seen = [], [], None
        has_moved = (self.places, self._inodes) != before
        self._is_new |= has_moved
        self.is_due |= has_moved or not self._is_in_use
        return has_moved

    def note(self, path: str) -> None:
        self._noted.add(path)
        self.is_due = True

    def forget_places(self) -> None:
        """One was deleted, and a new one of that name may have been given the same inode."""
        self._seen, self._inodes = None, []

    def start(self) -> None:
        """Check what was noted, unless the last check is still running."""
        if (self._thread and self._thread.is_alive()) or time.monotonic() < self._retry_at:
            return
        if self._is_new:
            self._changes = None
        noted, self._noted, self.is_due, self._is_new = self._noted, set(), False, False
        if self.places:
            args, name = (Path(self._folder).parent, noted), f"check-{self._project.id}"
            thread = threading.Thread(target=self._run, args=args, name=name, daemon=True)
            thread.start()
            self._thread = thread

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def pause(self, error: Exception) -> None:
        reason = explain(error, self._project).message
        if reason != self._paused:
            self._log.warning("watcher.paused", project=self._project.id, reason=reason)
        self._paused = reason

    def _find_places(self) -> None:
        roots = self._project.roots()
        self._folder = os.path.join(roots.root, ".sudocode") if roots else ""
        # Not recursively: Sudocode keeps whole worktrees in there.
        wanted = [os.path.join(self._folder, name) for name in ("", "issues", "specs") if roots]
        self.places = [os.path.realpath(place) for place in wanted if os.path.isdir(place)]
        for place in self.places:
            os.scandir(place).close()  # One unreadable folder would fail everybody's watch.
        self._inodes = [os.stat(place).st_ino for place in self.places]

    def _run(self, root: Path, noted: set[str]) -> None:
        try:
            if self._check(root, noted):
                return
        except Exception as error:
            self.pause(error)
            self._changes = None
        self._retry_at, self.is_due = time.monotonic() + RETRY_SECONDS, True

    def _check(self, root: Path, noted: set[str]) -> bool:
        """Whether nothing is left pending."""
        self._is_in_use = self._is_chosen()
        if not self._is_in_use:
            self._changes = None
            return True
        from soda_state.trackers.sudocode.change_detection import ChangeDetector

        is_first = self._changes is None
        changes = self._changes = self._changes or ChangeDetector(root)
        changes.note(map(Path, noted))
        if changes.are_pending and not _is_git_in_progress(root):
            with closing(Reader(self._project.database)) as reader:
                needs_sync = changes.need_sync(reader.db)
            if needs_sync:
                with Client(LocalTransport(self._project, None), ACTOR) as client:
                    client.send(SyncTracker(quick=True), wait=False).raise_for_error()
        if is_first:
            self._log.info("watcher.started", project=self._project.id)
        return not changes.are_pending

    def _is_chosen(self) -> bool:
        """The folder may be Sudocode's alone, until a task command chooses it."""
        try:
            with closing(Reader(self._project.database)) as reader:
                chosen = reader.db.execute("SELECT name FROM tracker").fetchone()
        except NeedsMigration:
            return False
        return bool(chosen and chosen[0] == "sudocode")


def _is_git_in_progress(root: Path) -> bool:
    git_folder = locate(root).git_folder
    return git_folder is not None and any((git_folder / name).exists() for name in _GIT_IN_PROGRESS)
