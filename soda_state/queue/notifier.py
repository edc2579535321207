"""Who listens where. Producers wake the worker; the writer notifies callers and watchers."""

from contextlib import suppress

import msgspec

from soda_state.commands.receipt import Receipt, Stale
from soda_state.commands.status import WorkerInfo
from soda_state.project.folder import Project
from soda_state.system.sockets import MAX_DATAGRAM_BYTES, Listener, Sender

NOTIFICATION = b"!"
# A client finds an older worker by this name, so that it can report `worker_too_old`.
_PROJECT_SOCKET = "lane"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Receipt | Stale).decode


def read_reply_datagram(datagram: bytes | None) -> Receipt | Stale | None:
    return None if datagram is None or datagram == NOTIFICATION else _decode(datagram)


class Notifier:
    def __init__(self, project: Project) -> None:
        self._runtime = project.runtime
        self._project_thread = Sender(self._runtime, one_listener=True)
        self._callers = Sender(self._runtime / "callers")
        self._watchers = Sender(self._runtime / "watchers")
        self._workers = Sender(project.home / "workers")

    def project_listener(self) -> Listener:
        return Listener(self._runtime, _PROJECT_SOCKET)

    def caller_listener(self) -> Listener:
        """For the receipt of one command at a time."""
        return Listener(self._runtime / "callers")

    def watcher_listener(self) -> Listener:
        """For a notification after every commit."""
        return Listener(self._runtime / "watchers")

    def wake_worker(self) -> bool:
        """Whether there is one."""
        return self._project_thread.send(_PROJECT_SOCKET) or self._workers.send_to_all()

    def reply(self, listener: str, receipt: Receipt | Stale) -> None:
        if "/" not in listener and "\0" not in listener:
            try:
                reply = _encode(receipt)
            except OverflowError:  # The journal's JSON holds integers that MessagePack cannot.
                reply = NOTIFICATION
            self._callers.send(
                listener, reply if len(reply) <= MAX_DATAGRAM_BYTES else NOTIFICATION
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
        if self._project_thread.send(_PROJECT_SOCKET):
            with suppress(OSError, msgspec.DecodeError):
                note = (self._runtime / "worker.json").read_bytes()
                return msgspec.json.decode(note, type=WorkerInfo)
        return None
