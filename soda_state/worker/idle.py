"""An idle project's thread does not poll. The worker's main thread looks at its files instead."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.system.sockets import Listener
from soda_state.worker.stamps import Stamp, stamp


class IdleWait:
    """`check` and `interrupt` are for other threads, and never block."""

    def __init__(self, project: Project) -> None:
        # A folder's stamp changes when a store, lock, socket or marker in it comes or goes.
        paths = project.folder, project.runtime, preparations.folder_of(project)
        self._paths = [*map(str, paths), f"{project.queue}-wal"]
        self._stamps: list[Stamp] | None = None
        self._lock = threading.Lock()
        self._interrupter: socket.socket | None = None

    def reset(self) -> None:
        self._stamps = None

    def is_unchanged(self) -> bool:
        """Since the last call. One look is not enough, as a commit may be halfway through."""
        before, self._stamps = self._stamps, self._look()
        return before == self._stamps

    def wait(self, listener: Listener, seconds: float, is_stopping: Callable[[], bool]) -> None:
        """Until a notification or an interruption. The listener's socket may have been deleted."""
        interrupted, interrupter = socket.socketpair()
        with interrupted, interrupter:
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            poll.register(interrupted, select.POLLIN)
            self._interrupter = interrupter
            try:
                if not is_stopping():
                    poll.poll(max(seconds, 0) * 1000)
            finally:
                with self._lock:
                    self._interrupter = None

    def check(self) -> None:
        if self._interrupter and self._look() != self._stamps:
            self.interrupt()

    def interrupt(self) -> None:
        with self._lock, suppress(OSError):
            if self._interrupter:
                self._interrupter.send(b"!", socket.MSG_DONTWAIT)

    def _look(self) -> list[Stamp]:
        return [stamp(path) for path in self._paths]
