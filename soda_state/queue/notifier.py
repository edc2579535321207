"""Who listens where. Producers wake the worker; the writer answers callers and nudges watchers."""

from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.commands.receipt import Receipt
from soda_state.commands.status import WorkerInfo
from soda_state.project.folder import Project
from soda_state.system.sockets import MAX_DATAGRAM_BYTES, Listener, Sender

NOTIFICATION = b"!"
_LANE = "lane"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Receipt).decode


def worker_listener(home: Path) -> Listener:
    """Where a worker hears of a project that it does not serve yet."""
    return Listener(home / "workers")


def read_reply_datagram(letter: bytes | None) -> Receipt | None:
    return None if letter is None or letter == NOTIFICATION else _decode(letter)


class Notifier:
    def __init__(self, project: Project) -> None:
        self._runtime = project.runtime
        self._lane = Sender(self._runtime, one_listener=True)
        self._callers = Sender(self._runtime / "callers")
        self._watchers = Sender(self._runtime / "watchers")
        self._workers = Sender(project.home / "workers")

    def project_listener(self) -> Listener:
        return Listener(self._runtime, _LANE)

    def caller_listener(self) -> Listener:
        """For the receipt of one command at a time."""
        return Listener(self._runtime / "callers")

    def watcher_listener(self) -> Listener:
        """For a nudge after every commit."""
        return Listener(self._runtime / "watchers")

    def wake_worker(self) -> bool:
        """Whether there is one."""
        return self._lane.send(_LANE) or self._workers.send_to_all()

    def reply(self, listener: str, receipt: Receipt) -> None:
        if "/" not in listener and "\0" not in listener:
            letter = _encode(receipt)
            self._callers.send(
                listener, letter if len(letter) <= MAX_DATAGRAM_BYTES else NOTIFICATION
            )

    def notify_watchers(self) -> None:
        self._watchers.send_to_all()

    def notify_everyone(self) -> None:
        """The writer's lock is free, and somebody who waits should take it."""
        self._callers.send_to_all()
        self._watchers.send_to_all()

    def announce(self, worker: WorkerInfo) -> None:
        # Padded and written in place, so that it works on a full disk, when it matters most.
        path = self._runtime / "worker.json"
        with suppress(OSError), path.open("r+b" if path.exists() else "wb") as file:
            file.write(msgspec.json.encode(worker).ljust(4000))

    def worker(self) -> WorkerInfo | None:
        """The worker that serves this project now."""
        if self._lane.send(_LANE):
            with suppress(OSError, msgspec.DecodeError):
                note = (self._runtime / "worker.json").read_bytes()
                return msgspec.json.decode(note, type=WorkerInfo)
        return None
