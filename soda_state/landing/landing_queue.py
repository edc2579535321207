"""The landing queue: a folder for each caller that is landing, named by when it came.

A caller keeps its folder locked, which shows that it is alive, and touches it every second, which
shows that it is not suspended. Nobody ever waits for such a lock. The queue only saves checks from
being wasted: the writer moves a target by compare-and-swap, whatever the queue says.
"""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.commands.attempt_results import LandingState
from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.system import clock, files

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0
_ENTRY = "entry.json"


class QueueEntry(msgspec.Struct):
    """What a caller in the queue tells the others of its landing or revert."""

    kind: str
    task_id: str
    actor: str | None
    target: str
    claim_id: str | None
    queued_at: str = ""
    state: LandingState = "merging"
    base: str | None = None  # The commit that `state` and `candidate` rest on.
    candidate: str | None = None
    output_path: str | None = None


class Place:
    """This process's place in the queue."""

    def __init__(self, project: Project, entry: QueueEntry) -> None:
        self.entry = msgspec.structs.replace(entry, queued_at=clock.timestamp(time.time()))
        self._project = project
        _queue(project).mkdir(mode=0o700, exist_ok=True)
        self._folder = _queue(project) / f".{os.urandom(6).hex()}"
        self._folder.mkdir()
        self._lock = files.FileLock(self._folder)
        self._lock.acquire()
        self._write()
        name = f"{time.time_ns():020}{self._folder.name}"
        self._folder = self._folder.rename(self._folder.with_name(name))
        self._has_left = threading.Event()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def publish(self, **changes: object) -> None:
        entry = msgspec.structs.replace(self.entry, **changes)
        if entry != self.entry:
            self.entry = entry
            self._write()

    def others(self) -> tuple[list[QueueEntry], list[QueueEntry]]:
        """The entries ahead and those behind. A caller ahead that is dead or silent is evicted."""
        ahead: list[QueueEntry] = []
        behind: list[QueueEntry] = []
        for folder, entry in _read(self._project):
            if folder < self._folder and entry is None:
                shutil.rmtree(folder, ignore_errors=True)
            elif folder != self._folder and entry is not None:
                (ahead if folder < self._folder else behind).append(entry)
        if not (self._folder / _ENTRY).exists():
            raise _evicted()
        return ahead, behind

    def close(self) -> None:
        self._has_left.set()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.close()

    def _write(self) -> None:
        staged = self._folder / f"{_ENTRY}.new"
        try:
            staged.write_bytes(msgspec.json.encode(self.entry))
            staged.replace(self._folder / _ENTRY)
        except FileNotFoundError:
            raise _evicted() from None

    def _send_heartbeats(self) -> None:
        with suppress(OSError):
            while not self._has_left.wait(HEARTBEAT_SECONDS):
                os.utime(self._folder)


def entries(project: Project) -> list[QueueEntry]:
    """The entries of the callers that are alive, in the queue's order."""
    return [entry for _, entry in _read(project) if entry]


def base_behind(ahead: list[QueueEntry], target: str, tip: str) -> str | None:
    """The target's tip once those ahead have landed, or None while one of them is still merging.

    Read the tip after the entries, so that one that has landed meanwhile is seen to have.
    """
    ahead = [entry for entry in ahead if entry.target == target]
    landed = [number for number, entry in enumerate(ahead, 1) if entry.candidate == tip]
    base = tip
    for entry in ahead[max(landed, default=0) :]:
        if entry.base != base:
            return None
        if entry.candidate and entry.state != "failed":
            base = entry.candidate
    return base


def _queue(project: Project) -> Path:
    return project.runtime / "landing"


def _read(project: Project) -> Iterator[tuple[Path, QueueEntry | None]]:
    """Each place in order, with no entry if its caller is dead or silent."""
    for folder in sorted(_queue(project).glob("[0-9]*")):
        entry = None
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if time.time() - folder.stat().st_mtime < SILENCE_SECONDS and files.is_locked(folder):
                entry = msgspec.json.decode((folder / _ENTRY).read_bytes(), type=QueueEntry)
        yield folder, entry


def _evicted() -> Failed:
    return Failed(
        "abandoned",
        f"This process was silent for {SILENCE_SECONDS:g} s, so it lost its place in the landing "
        "queue. Nothing was landed. Try again.",
    )
