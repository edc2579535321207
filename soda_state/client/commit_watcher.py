"""One thread that waits for a project's commits on behalf of any number of callers."""

import threading
from collections.abc import Callable
from contextlib import closing

from soda_state.project.folder import Project
from soda_state.queue.notifier import Notifier


class CommitWatcher(threading.Thread):
    """Calls `check` at the start, after each commit, and on `wake`.

    A notification can be lost, so `check` returns the seconds after which it is called anyway.
    """

    def __init__(self, project: Project, check: Callable[[], float]) -> None:
        super().__init__(name=f"commits-{project.id}", daemon=True)
        self._check = check
        self._listener = Notifier(project).watcher_listener()
        self._is_stopping = False

    def run(self) -> None:
        with closing(self._listener):
            while not self._is_stopping:
                self._listener.wait(self._check())

    def wake(self) -> None:
        self._listener.wake()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
