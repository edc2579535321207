"""One thread, and one of the system's file watchers, for the tracker files of every project."""

import os
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.worker.tracker_check import TrackerCheck

POLL_SECONDS = 2.0
QUIET_MS = 250  # A burst of edits is one sync. An idle watcher also wakes this often.

_Events = set[tuple[Any, str]]


class TrackerWatcher:
    """Its thread runs from construction until `close`."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._stopping, self._has_changed = threading.Event(), threading.Event()
        self._checks: set[TrackerCheck] = set()
        self._watched: dict[str, list[TrackerCheck]] = {}
        self._stream: Generator[_Events, None, None] | None = None
        self._is_outdated, self._next_look = False, 0.0
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._thread.start()

    @contextmanager
    def watching(self, project: Project) -> Iterator[None]:
        check = TrackerCheck(project, self._log)
        self._checks.add(check)
        self._has_changed.set()
        try:
            yield
        finally:
            self._checks.remove(check)
            self._has_changed.set()
            check.join()

    def close(self) -> None:
        self._stopping.set()
        self._has_changed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._step()
            except Exception as error:
                for check in self._checks.copy():
                    if check.places:
                        check.pause(error)
                    check.forget_places()  # Edits may be missed, so every page is checked again.
                self._stream, self._is_outdated = None, True
                self._stopping.wait(POLL_SECONDS)
        self._stream = None

    def _step(self) -> None:
        if self._has_changed.is_set() or time.monotonic() >= self._next_look:
            self._look()
        if self._is_outdated:
            self._watch_afresh()
        for check in self._checks.copy():
            if check.is_due:
                check.start()
        if self._stream:
            self._note(next(self._stream, set()))
        else:
            self._has_changed.wait(POLL_SECONDS)

    def _look(self) -> None:
        self._has_changed.clear()
        self._next_look = time.monotonic() + POLL_SECONDS
        checks = self._checks.copy()
        for check in checks:
            self._is_outdated |= check.look()
        self._is_outdated |= not all(map(checks.issuperset, self._watched.values()))

    def _watch_afresh(self) -> None:
        """A watch cannot be changed. The new one starts before the old ends, so no edit is lost."""
        watched: dict[str, list[TrackerCheck]] = {}
        for check in self._checks.copy():
            for place in check.places:
                watched.setdefault(place, []).append(check)
        stream = self._open(list(watched)) if watched else None
        try:
            events = next(stream, set()) if stream else set()
        except OSError as error:
            # A folder has just gone, or the system's limit is reached. The old watch carries on.
            for place in watched.keys() - self._watched.keys():
                for check in watched[place]:
                    check.pause(error)
                    check.forget_places()
            self._is_outdated = not self._stream
            if self._is_outdated:
                raise
            return
        if self._stream:
            events |= next(self._stream, set())
            self._stream.close()
        self._stream, self._watched, self._is_outdated = stream, watched, False
        self._note(events)

    def _open(self, places: list[str]) -> Generator[_Events, None, None]:
        import watchfiles

        return watchfiles.watch(
            *places,
            recursive=False,
            watch_filter=None,
            step=QUIET_MS,
            stop_event=self._stopping,
            rust_timeout=2 * QUIET_MS,
            yield_on_timeout=True,
        )

    def _note(self, events: _Events) -> None:
        for change, path in events:
            if change.name == "deleted":
                for check in self._watched.get(path, ()):
                    check.forget_places()
                    self._next_look = 0.0
            for check in self._watched.get(os.path.dirname(path), ()):
                check.note(path)
