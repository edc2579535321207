"""Git's locks on refs: waiting for other people's, and removing those that our killed git left.

A lock names no owner. It is taken to be ours only if all of these hold: our git was killed; it
needed that lock, which was free when it started; the lock dates from before its deadline and holds
what it would have written; and the lock stays as it is, while a live git holds one for an instant.
"""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from soda_state.errors import Busy
from soda_state.system import faults, files

Locks = Mapping[Path, str | None]
"""Lock files, each with the line that git will write to it, or None if that cannot be known."""

SETTLE_SECONDS = 0.5
_OVERRUN_SECONDS = 5  # How long a git that is being stopped may outlast its deadline.

# Empties the note if git ends by itself, even when the writer is no longer there to see it. If git
# is killed (129 is its own status for bad usage), its hooks go with it.
_WATCH = 'trap : TERM; "$@"; status=$?; [ $status -le 129 ] || kill -KILL 0; : > "$0"; exit $status'


class _Note(msgspec.Struct):
    deadline: float
    locks: dict[bytes, bytes | None]


def watch(argv: Sequence[str], locks: Locks, note: Path, timeout_seconds: float) -> list[str]:
    """Note the locks that git is about to take, and give the command line to start it with."""
    for lock in locks:
        if os.path.lexists(lock):
            raise held(lock)
    expected = {
        os.fsencode(lock): None if line is None else os.fsencode(f"{line}\n")
        for lock, line in locks.items()
    }
    deadline = time.time() + timeout_seconds + _OVERRUN_SECONDS
    files.replace(note, msgspec.msgpack.encode(_Note(deadline, expected)))
    return ["/bin/sh", "-c", _WATCH, str(note), *argv]


def clear_after_kill(note: Path) -> None:
    """Call it only while no child of ours runs."""
    if content := files.read(note):
        noted = msgspec.msgpack.decode(content, type=_Note)
        if suspects := _suspects(noted):
            time.sleep(SETTLE_SECONDS)
            for lock, _, _ in suspects & _suspects(noted):
                lock.unlink(missing_ok=True)
                faults.point("git.lock_removed")
    note.unlink(missing_ok=True)


def held(lock: Path) -> Busy:
    return Busy(
        "locked",
        f"Another git process holds {lock}. Wait for it, or delete the file if none is running; "
        "then try again.",
    )


def _suspects(note: _Note) -> set[tuple[Path, int, int]]:
    found = set()
    for name, line in note.locks.items():
        lock = Path(os.fsdecode(name))
        try:
            stat, content = lock.stat(), lock.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.st_mtime <= note.deadline and (line is None or line.startswith(content)):
            found.add((lock, stat.st_ino, stat.st_mtime_ns))
    return found
