"""Wake-ups over Unix datagram sockets. Any of them may be lost: every wait has a poll behind it."""

import errno
import os
import select
import socket
import stat
from contextlib import suppress
from pathlib import Path

from soda_state.system import files

MAX_DATAGRAM_BYTES = 2048  # The most that macOS carries in one datagram.
_MAX_FOLDER_BYTES = 75  # A socket's whole path may have 103, and our names have up to 24.
_LINKS_PREFIX = "/tmp/soda-state-"
_FULL = (errno.EAGAIN, errno.ENOBUFS)  # A listener has not read its datagrams: Linux, macOS.


class Listener:
    """A socket in `folder`. Where none can be made, it is merely a way to sleep."""

    def __init__(self, folder: Path, name: str | None = None) -> None:
        self.name = name or f"{os.getpid()}-{os.urandom(4).hex()}"
        self._path = f"{folder}/{self.name}"
        self._owner = os.getpid()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._poll = select.poll()
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            if name:
                Path(self._path).unlink(missing_ok=True)
            self._socket.bind(f"{_short(folder)}/{self.name}")
            self._poll.register(self._socket, select.POLLIN)
        self._inode = files.inode(self._path)

    def receive(self, timeout_seconds: float) -> bytes | None:
        if not self._poll.poll(max(timeout_seconds, 0) * 1000):
            return None
        return self._socket.recv(MAX_DATAGRAM_BYTES)

    def wait(self, timeout_seconds: float) -> bool:
        """Wait for a notification, and discard all those that came with it."""
        is_notified = False
        while self.receive(0 if is_notified else timeout_seconds) is not None:
            is_notified = True
        return is_notified

    def wake(self) -> None:
        """End another thread's `wait`."""
        with suppress(OSError):
            self._socket.sendto(b"!", self._socket.getsockname())

    def fileno(self) -> int:
        return self._socket.fileno()

    def is_stale(self) -> bool:
        return self._owner != os.getpid() or files.inode(self._path) != self._inode

    def close(self) -> None:
        if not self.is_stale():
            with suppress(OSError):
                os.unlink(self._path)
        self._socket.close()


class Sender:
    """Sends to the listeners in one folder, and never blocks."""

    def __init__(self, folder: Path, *, one_listener: bool = False) -> None:
        self._has_one_listener = one_listener
        self._folder = folder
        self._name = str(folder)
        self._prefix: str | None = None
        self._socket: socket.socket | None = None

    def send(self, name: str, datagram: bytes = b"!") -> bool:
        """Whether somebody listens there."""
        try:
            self._send(name, datagram)
        except OSError as error:
            if error.errno not in _FULL:
                return False
            # Unread datagrams count against their sender, so a stalled listener could block us.
            if not self._has_one_listener:
                self._socket = None
        return True

    def send_to_all(self) -> bool:
        """Notify every listener, and clear away those of dead processes."""
        try:
            names = os.listdir(self._name)
        except OSError:
            return False
        has_listener = False
        for name in names:
            if self.send(name):
                has_listener = True
            elif not _is_alive(name.partition("-")[0]):
                with suppress(OSError):
                    os.unlink(self._folder / name)
        return has_listener

    def _send(self, name: str, datagram: bytes) -> None:
        sender = self._socket = self._socket or _SharedSocket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._prefix = self._prefix or _short(self._folder)
        sender.sendto(datagram, socket.MSG_DONTWAIT, f"{self._prefix}/{name}")


class _SharedSocket(socket.socket):
    """Closed when its last user lets go, so that threads can share and replace it freely."""

    def __del__(self) -> None:
        self.close()


def _is_alive(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except (PermissionError, ValueError):
        pass
    return True


def _short(folder: Path) -> str:
    """A path to `folder` that leaves room for a socket's name: itself, or a private link to it."""
    if len(os.fsencode(folder)) <= _MAX_FOLDER_BYTES:
        return str(folder)
    import hashlib

    links = Path(f"{_LINKS_PREFIX}{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) != 0o700:
        raise PermissionError(f"{links} is not private")
    link = links / hashlib.sha256(os.fsencode(folder.parent)).hexdigest()[:24]
    with suppress(FileExistsError):
        link.symlink_to(folder.parent)
        if link.name.startswith("00"):  # One new link in 256, as this looks at all the others.
            for other in links.iterdir():
                if other != link and not other.exists():
                    other.unlink(missing_ok=True)
    return f"{link}/{folder.name}"
