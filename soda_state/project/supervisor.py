"""The main loop of the worker and of the relay: one thread for each project in a home."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from soda_state.project.folder import Project, projects_in
from soda_state.system.sockets import Listener

T = TypeVar("T", bound=threading.Thread)


class Supervisor(Generic[T]):
    """SIGTERM and SIGINT set `stopping`, which `new_thread` passes on to each thread.

    It listens in the home's `socket_folder`, where clients and health checks look for the process.
    """

    def __init__(
        self, home: Path, socket_folder: str, new_thread: Callable[[Project, threading.Event], T]
    ) -> None:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.stopping = threading.Event()
        self.threads: dict[str, T] = {}
        self._home, self._new_thread = home, new_thread
        self._listener = Listener(home / socket_folder)
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)

    def scan(self, wait_seconds: float) -> None:
        """Start a thread for each project that has no live one, then wait for a notification."""
        live = {id for id, thread in self.threads.items() if thread.is_alive()}
        for project in projects_in(self._home, leave_out=live):
            self.threads[project.id] = self._new_thread(project, self.stopping)
            self.threads[project.id].start()
        self._listener.wait(wait_seconds)

    def close(self) -> None:
        """Stops listening. The caller joins the threads."""
        self._listener.close()

    def _stop(self, *_: object) -> None:
        self.stopping.set()
        self._listener.wake()
