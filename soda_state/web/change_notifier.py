"""Waiting for a project to change, for any number of requests, with one thread between them."""

import asyncio
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from soda_state.project.folder import Project
from soda_state.queue.notifier import Notifier

_POLL_SECONDS = 1.0
_REST_SECONDS = 0.03  # A busy writer commits far more often than anybody needs to look.


class ChangeNotifier:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._notifier = Notifier(project)
        self._listeners: set[asyncio.Event] = set()
        self._watching: asyncio.Task[None] | None = None
        self._is_stopped = False

    async def beats(self, seconds: float = float("inf")) -> AsyncGenerator[None]:
        """At once, then after each commit, at least once a second, and when the time is up."""
        deadline = time.monotonic() + seconds
        changed = asyncio.Event()
        self._listeners.add(changed)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            yield
            while (remaining := deadline - time.monotonic()) > 0 and not self._is_stopped:
                timer = asyncio.get_running_loop().call_later(
                    min(remaining, _POLL_SECONDS), changed.set
                )
                await changed.wait()
                changed.clear()
                timer.cancel()
                if not self._project.folder.is_dir():  # Asking again would create it anew.
                    return
                yield
        finally:
            self._listeners.discard(changed)

    def stop(self) -> None:
        self._is_stopped = True
        self._notifier.notify_everyone()
        self._wake_listeners()

    async def _watch(self) -> None:
        """Only while somebody listens, since every mailbox costs the writer a little."""
        loop = asyncio.get_running_loop()
        with (
            closing(self._notifier.watcher_listener()) as listener,
            ThreadPoolExecutor(1) as thread,
        ):
            while self._listeners and not self._is_stopped:
                if await loop.run_in_executor(thread, listener.wait, _POLL_SECONDS):
                    self._wake_listeners()
                    await asyncio.sleep(_REST_SECONDS)

    def _wake_listeners(self) -> None:
        for changed in self._listeners:
            changed.set()
