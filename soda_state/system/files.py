"""Files that survive a crash: syncing, atomic replacement and locks."""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def sync_to_drive(fd: int) -> None:
    """On macOS a plain fsync stops at the drive's cache. Some file systems offer no more."""
    try:
        fcntl.fcntl(fd, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        os.fsync(fd)


if sys.platform == "darwin":
    sync: Callable[[int], None] = sync_to_drive
else:
    sync: Callable[[int], None] = os.fdatasync


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        sync(fd)
    finally:
        os.close(fd)


def read(path: Path) -> bytes | None:
    """The file's content, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def why_read_only(path: Path) -> str | None:
    """What to tell a process that may not write where `path` is, or would be."""
    folder = next(filter(os.path.isdir, (path, *path.parents)))
    if os.access(folder, os.W_OK):
        return None
    return (
        f"This process may not write to {folder}. If it is in an agent's sandbox, such as Codex's, "
        "use the soda-state MCP tools, which run outside it; `soda-state setup` adds them. "
        "Otherwise check the folder's permissions."
    )


def decode(data: bytes, errors: str = "strict") -> str:
    """The text of a file that a person saved, without its byte order mark."""
    return data.decode("utf-8-sig", errors)


def write_synced(path: Path, content: bytes, *, mode_from: Path) -> None:
    """Write a file meant to replace `mode_from`, with the same permissions."""
    try:
        with path.open("wb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(mode_from.stat().st_mode))
            file.write(content)
            file.flush()
            sync(file.fileno())
    except OSError as error:
        path.unlink(missing_ok=True)
        error.filename = str(mode_from)
        raise


def overwrite(path: Path, content: bytes) -> None:
    """In place and unsynced, which costs much less than a new file or one emptied first."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(content)
        file.truncate()


def replace(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, and a power cut leaves one of the two."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    write_synced(temporary, content, mode_from=path)
    temporary.replace(path)
    sync_folder(path.parent)


def replace_unsynced(path: Path, content: bytes) -> None:
    """Readers see the old content or the new. It is for files that a power cut may spoil."""
    temporary = path.with_suffix(f".{os.urandom(4).hex()}")
    overwrite(temporary, content)
    temporary.replace(path)


class Version(NamedTuple):
    """Differs whenever a file was written or replaced, without the cost of reading it."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def version(path: str | bytes | Path) -> Version | None:
    try:
        return version_of(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def version_of(found: os.stat_result) -> Version:
    return Version(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def inode(path: str | Path) -> int | None:
    """Tells whether the file that we hold open is still the one at this path."""
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_locked(path: Path) -> bool:
    """Whether somebody holds a `FileLock` on it. Unlike trying one, this creates no file."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


class FileLock:
    """An exclusive `flock` on a file or folder. The kernel frees it when its holder dies."""

    def __init__(self, path: Path) -> None:
        self.fd = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
        self._path, self._inode = str(path), os.fstat(self.fd).st_ino

    def acquire(self, *, wait: bool = True) -> bool:
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)

    def is_stale(self) -> bool:
        """Whether the file was deleted or replaced, so that holding it excludes nobody."""
        return inode(self._path) != self._inode

    def close(self) -> None:
        os.close(self.fd)

    def __enter__(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path) -> Iterator[FileLock]:
    """Wait for the lock on a file or folder, and hold it for the block."""
    with closing(FileLock(path)) as lock, lock:
        yield lock
