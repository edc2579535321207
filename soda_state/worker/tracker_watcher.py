"""Turning edits in `.sudocode/` into queued commands, for as long as a worker serves a project."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soda_state.client.client import Client
from soda_state.client.local import LocalTransport
from soda_state.commands.embedded import SyncTracker
from soda_state.core.error_mapping import explain
from soda_state.db.connection import Reader, Unprepared
from soda_state.log import Log
from soda_state.project.checkouts import locate
from soda_state.project.folder import Project
from soda_state.system import files

ACTOR = "watcher"
POLL_SECONDS = 2.0
QUIET_MS = 250  # A burst of edits is one sync. An idle watcher also wakes this often.

# While one of these exists, git is partway through changing the files.
_GIT_IN_PROGRESS = ("index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


@contextmanager
def watch_tracker_files(project: Project, log: Log) -> Iterator[None]:
    watcher = _Watcher(project, log)
    watcher.start()
    try:
        yield
    finally:
        watcher.stopping.set()
        watcher.join()


class _Watcher(threading.Thread):
    def __init__(self, project: Project, log: Log) -> None:
        super().__init__(name=f"watcher-{project.id}", daemon=True)
        self.stopping = threading.Event()
        self._project, self._log = project, log

    def run(self) -> None:
        logged = None
        while not self.stopping.is_set():
            try:
                folder = self._folder()
                if folder and self._is_in_use(folder):
                    self._watch(folder)
                    continue
            except Exception as error:
                reason = explain(error, self._project).message
                if reason != logged:
                    self._log.warning("watcher.paused", project=self._project.id, reason=reason)
                logged = reason
            self.stopping.wait(POLL_SECONDS)

    def _folder(self) -> Path | None:
        roots = self._project.roots()
        return Path(roots.root, ".sudocode") if roots else None

    def _is_in_use(self, folder: Path) -> bool:
        """The folder may be Sudocode's alone, until a task command chooses it."""
        if not folder.is_dir():
            return False
        try:
            with closing(Reader(self._project.database)) as reader:
                chosen = reader.db.execute("SELECT name FROM tracker").fetchone()
        except Unprepared:
            return False
        return bool(chosen and chosen[0] == "sudocode")

    def _watch(self, folder: Path) -> None:
        """Until we are stopped, or a folder comes, goes or moves."""
        import watchfiles

        from soda_state.trackers.sudocode.change_detection import ChangeDetector

        # Not recursively: Sudocode keeps whole worktrees in there.
        places = (folder, folder / "issues", folder / "specs")
        inodes = [files.inode(place) for place in places]
        changes, has_started = ChangeDetector(folder.parent), False
        for events in watchfiles.watch(
            *filter(Path.is_dir, places),
            recursive=False,
            watch_filter=None,
            step=QUIET_MS,
            stop_event=self.stopping,
            rust_timeout=int(POLL_SECONDS * 1000),
            yield_on_timeout=True,
        ):
            if [files.inode(place) for place in places] != inodes or self._folder() != folder:
                return
            changes.note(Path(path) for _, path in events)
            if changes.are_pending and not _is_git_in_progress(folder.parent):
                if not self._is_in_use(folder):
                    return
                with closing(Reader(self._project.database)) as reader:
                    needs_sync = changes.need_sync(reader.db)
                if needs_sync:
                    self._queue_sync()
            if not has_started:
                self._log.info("watcher.started", project=self._project.id)
                has_started = True

    def _queue_sync(self) -> None:
        with Client(LocalTransport(self._project, None), ACTOR) as client:
            client.send(SyncTracker(quick=True), wait=False).raise_for_error()


def _is_git_in_progress(root: Path) -> bool:
    git_folder = locate(root).git_folder
    return git_folder is not None and any((git_folder / name).exists() for name in _GIT_IN_PROGRESS)
