"""The landing queue: a folder for each caller that is landing, named by when it came.

A caller keeps its folder locked, which shows that it is alive, and stamps a file there every
second, which shows that it is not suspended. Names and stamps come from the monotonic clock, which
all processes share and nobody can set. The queue only decides who checks what: the writer moves a
target by compare-and-swap, whatever the queue says.
"""

import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from soda_state.commands.attempt_results import LandingState
from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.system import clock, files
from soda_state.system.sockets import Listener, Sender

T = TypeVar("T")

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0
HEARTBEAT = "heartbeat"
_ENTRY, _CHANGE, _GROUP = "entry.json", "change.json", "group.json"
_EVICTED = ".evicted"


class QueueEntry(msgspec.Struct):
    """What a caller in the queue tells the others of its landing or revert."""

    kind: str
    task_id: str
    actor: str | None
    target: str
    claim_id: str | None
    id: str = ""  # Of its place.
    queued_at: str = ""
    state: LandingState = "waiting"
    batch: dict[str, str] = {}  # While it leads a batch, each member's candidate by its place.
    output_path: str | None = None


class Group(msgspec.Struct, frozen=True):
    """What is left of a batch that failed. Callers are batched only with those of their group."""

    id: str = ""
    is_suspect: bool = False  # Its changes failed together, so only a part is checked next.
    limit_seconds: float | None = None  # A shorter limit, since its batch ran out of time.


class Waiter(NamedTuple):
    """A caller that is alive and in the queue."""

    folder: Path
    entry: QueueEntry

    def change(self) -> bytes | None:
        """None if it has just left."""
        return files.read(self.folder / _CHANGE)

    def group(self) -> Group:
        return _load(self.folder / _GROUP, Group) or Group()

    def set_group(self, group: Group) -> None:
        with suppress(FileNotFoundError):
            _store(self.folder / _GROUP, group)


class Place:
    """This process's place in the queue. `change` is for whoever leads its batch."""

    def __init__(self, project: Project, entry: QueueEntry, change: bytes) -> None:
        self.id, self._project = os.urandom(6).hex(), project
        self.entry = msgspec.structs.replace(
            entry, id=self.id, queued_at=clock.timestamp(time.time())
        )
        self._folder = _queue(project) / f".{self.id}"
        _queue(project).mkdir(mode=0o700, exist_ok=True)
        self._folder.mkdir()
        self._lock = files.FileLock(self._folder)
        self._lock.acquire()
        self._listener = Listener(_sockets(project), self.id)
        (self._folder / _CHANGE).write_bytes(change)
        _store(self._folder / _ENTRY, self.entry)
        heartbeat = os.open(self._folder / HEARTBEAT, os.O_WRONLY | os.O_CREAT, 0o600)
        _stamp(heartbeat)
        self._has_left = threading.Event()
        threading.Thread(target=self._send_heartbeats, args=[heartbeat], daemon=True).start()
        self.go_to_the_back()

    @property
    def waiter(self) -> Waiter:
        return Waiter(self._folder, self.entry)

    def publish(self, **changes: object) -> None:
        entry = msgspec.structs.replace(self.entry, **changes)
        if entry != self.entry:
            self.entry = entry
            try:
                _store(self._folder / _ENTRY, entry)
            except FileNotFoundError:
                raise _evicted() from None

    def count_ahead(self) -> int:
        """0 if it is first for its target. Only the first that lives is read, and dead ones go."""
        folders = _folders(self._project)
        if self._folder not in folders:
            raise _evicted()
        ahead = folders[: folders.index(self._folder)]
        for number, folder in enumerate(ahead):
            if (entry := _read(folder)) is None:
                _evict(self._project, folder)
            elif entry.target == self.entry.target:
                return len(ahead) - number
        return 0

    def behind(self) -> list[Waiter]:
        """Those that wait for the same target."""
        return [*self._with_our_target(x for x in _folders(self._project) if x > self._folder)]

    def sleep(self, seconds: float) -> None:
        """Until another caller has news for this one. One that dies has none, hence the limit."""
        self._listener.wait(seconds)

    def wake(self, ids: Iterable[str]) -> None:
        sender = Sender(_sockets(self._project))
        for id in ids:
            sender.send(id)

    def go_to_the_back(self) -> None:
        name = f"{time.monotonic_ns():020}.{self.id}"
        try:
            self._folder = self._folder.rename(self._folder.with_name(name))
        except FileNotFoundError:
            raise _evicted() from None
        self._wake_the_first()

    def close(self) -> None:
        self._has_left.set()
        for folder in (self._folder, self._folder.with_name(f"{_EVICTED}.{self.id}")):
            shutil.rmtree(folder, ignore_errors=True)
        self._lock.close()
        self._listener.close()
        self._wake_the_first()

    def _wake_the_first(self) -> None:
        if first := next(self._with_our_target(_folders(self._project)), None):
            self.wake([first.entry.id])

    def _with_our_target(self, folders: Iterable[Path]) -> Iterator[Waiter]:
        for folder in folders:
            if (entry := _read(folder)) and entry.target == self.entry.target:
                yield Waiter(folder, entry)

    def _send_heartbeats(self, heartbeat: int) -> None:
        with suppress(OSError):
            while not self._has_left.wait(HEARTBEAT_SECONDS):
                _stamp(heartbeat)
        os.close(heartbeat)


def entries(project: Project) -> list[QueueEntry]:
    """The entries of the callers that are alive, in the queue's order."""
    return [waiter.entry for waiter in waiters(project)]


def waiters(project: Project) -> list[Waiter]:
    return [Waiter(folder, entry) for folder in _folders(project) if (entry := _read(folder))]


def waiting_ids(project: Project) -> set[str]:
    return {folder.suffix[1:] for folder in _folders(project) if _is_alive(folder)}


def count_suspended(project: Project) -> int:
    """How many callers were evicted for their silence, and have neither woken nor died since."""
    count = 0
    for folder in _queue(project).glob(f"{_EVICTED}.*"):
        if files.is_locked(folder):
            count += 1
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return count


def _queue(project: Project) -> Path:
    return project.runtime / "landing"


def _sockets(project: Project) -> Path:
    return project.runtime / "landers"


def _folders(project: Project) -> list[Path]:
    queue = _queue(project)
    with suppress(FileNotFoundError):
        return [queue / name for name in sorted(os.listdir(queue)) if not name.startswith(".")]
    return []


def _stamp(heartbeat: int) -> None:
    now = time.monotonic()
    os.utime(heartbeat, (now, now))


def _is_alive(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        silence = time.monotonic() - (folder / HEARTBEAT).stat().st_mtime
        return silence < SILENCE_SECONDS and files.is_locked(folder)
    return False


def _read(folder: Path) -> QueueEntry | None:
    """None if its caller is dead or silent."""
    return _load(folder / _ENTRY, QueueEntry) if _is_alive(folder) else None


def _evict(project: Project, folder: Path) -> None:
    """A suspended caller's folder is kept aside, since that caller may still hold a slot."""
    with suppress(FileNotFoundError):
        folder.rename(folder.with_name(f"{_EVICTED}{folder.suffix}"))
        (_sockets(project) / folder.suffix[1:]).unlink()
    count_suspended(project)


def _load(path: Path, shape: type[T]) -> T | None:
    content = files.read(path)
    return msgspec.json.decode(content, type=shape) if content else None


def _store(path: Path, value: object) -> None:
    """Nothing is synced, since no place outlives its process."""
    staged = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    staged.write_bytes(msgspec.json.encode(value))
    staged.replace(path)


def _evicted() -> Failed:
    return Failed(
        "abandoned",
        f"This process was silent for {SILENCE_SECONDS:g} s, so it lost its place in the landing "
        "queue. Nothing was landed. Try again.",
    )
