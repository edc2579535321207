"""Turning one project's edits in `.sudocode/` into queued commands."""

import os
import threading
import time
from contextlib import closing

from soda_state.client.client import Client
from soda_state.client.local import LocalTransport
from soda_state.commands.embedded import SyncTracker
from soda_state.core.context import QueryContext
from soda_state.core.error_mapping import explain
from soda_state.db.connection import NeedsMigration, Reader
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.message import seal
from soda_state.worker.stamps import Stamp, stamp

ACTOR = "watcher"
RETRY_SECONDS = 2.0


class TrackerCheck:
    """Driven by the watcher's thread. Reading files may be slow, so it has its own thread."""

    def __init__(self, project: Project, log: Log) -> None:
        self.places: list[str] = []  # The real paths of the folders to watch.
        self._prefixes: list[str] = []  # The name of each of those, within `.sudocode/`.
        self.is_due = False
        self._project, self._log = project, log
        self._state_folder, self._wal = str(project.folder), f"{project.database}-wal"
        self._folder = ""
        self._seen: tuple[Stamp, Stamp, Stamp] | None = None
        self._inodes: list[int] = []
        self._noted: set[str] = set()
        self._has_checked_all = False  # Any file may have been edited before watching began.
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
            self._has_checked_all = False
        noted, self._noted, self.is_due, self._is_new = self._noted, set(), False, False
        if self.places:
            args, name = (noted,), f"check-{self._project.id}"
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
        wanted = ("", "issues/", "specs/") if roots else ()
        self._prefixes = [name for name in wanted if os.path.isdir(f"{self._folder}/{name}")]
        self.places = [os.path.realpath(f"{self._folder}/{name}") for name in self._prefixes]
        for place in self.places:
            os.scandir(place).close()  # One unreadable folder would fail everybody's watch.
        self._inodes = [os.stat(place).st_ino for place in self.places]

    def _run(self, noted: set[str]) -> None:
        try:
            if self._check(noted):
                return
        except Exception as error:
            self.pause(error)
        self._has_checked_all = False
        self._retry_at, self.is_due = time.monotonic() + RETRY_SECONDS, True

    def _check(self, noted: set[str]) -> bool:
        """Whether nothing is left pending."""
        self._is_in_use = self._is_chosen()
        if not self._is_in_use:
            self._has_checked_all = False
            return True
        from soda_state.trackers.sudocode.watching import needs_sync

        folders = dict(zip(self.places, self._prefixes, strict=False))
        names = {folders.get(place, "") + name for place, name in map(os.path.split, noted)}
        with closing(Reader(self._project.database)) as reader:
            reader.db.execute("BEGIN")
            ctx = QueryContext(self._project, reader.db, seal(SyncTracker()))
            is_needed = needs_sync(ctx, names if self._has_checked_all else None)
        if is_needed:
            with Client(LocalTransport(self._project, None), ACTOR) as client:
                client.send(SyncTracker(quick=True), wait=False).raise_for_error()
        if is_needed is not None and not self._has_checked_all:
            self._log.info("watcher.started", project=self._project.id)
            self._has_checked_all = True
        return is_needed is not None

    def _is_chosen(self) -> bool:
        """The folder may be Sudocode's alone, until a task command chooses it."""
        try:
            with closing(Reader(self._project.database)) as reader:
                chosen = reader.db.execute("SELECT name FROM tracker").fetchone()
        except NeedsMigration:
            return False
        return bool(chosen and chosen[0] == "sudocode")
