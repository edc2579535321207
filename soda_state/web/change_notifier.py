"""Waiting for a project to change, for any number of requests, with one thread between them."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from soda_state.client.commit_watcher import CommitWatcher
from soda_state.project.folder import Project
from soda_state.queue.notifier import Notifier

_POLL_SECONDS = 1.0
_THROTTLE_SECONDS = 0.03  # A busy writer commits far more often than anybody needs to look.


class ChangeNotifier:
    """It watches only while it has subscribers, since every socket costs the writer a little."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._subscribers: set[asyncio.Event] = set()
        self._watcher: CommitWatcher | None = None
        self._is_stopped = False

    async def changes(self, seconds: float = float("inf")) -> AsyncGenerator[None]:
        """Yields at once, after each commit, about once a second, and when the time is up."""
        loop = asyncio.get_running_loop()
        deadline = time.monotonic() + seconds
        changed = asyncio.Event()
        if self._watcher is None:
            self._watcher = CommitWatcher(self._project, partial(self._on_commit, loop))
            self._watcher.start()
        self._subscribers.add(changed)
        try:
            yield
            while (remaining := deadline - time.monotonic()) > 0 and not self._is_stopped:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), remaining)
                changed.clear()
                if not self._project.folder.is_dir():  # Asking again would create it anew.
                    return
                yield
        finally:
            self._subscribers.discard(changed)
            if not self._subscribers and self._watcher:
                self._watcher.stop()
                self._watcher = None

    def stop(self) -> None:
        self._is_stopped = True
        Notifier(self._project).notify_everyone()
        self._wake_subscribers()

    def _on_commit(self, loop: asyncio.AbstractEventLoop) -> float:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._wake_subscribers)
        time.sleep(_THROTTLE_SECONDS)
        return _POLL_SECONDS

    def _wake_subscribers(self) -> None:
        for changed in self._subscribers:
            changed.set()
