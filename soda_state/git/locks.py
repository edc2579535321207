"""Git's lock files: waiting for other processes' locks, and removing only our own stale ones.

Unlike `index.lock`, which we create and sign ourselves, the locks on refs are created by git and
name no owner. One counts as ours only if all of this holds: our git was
killed; it needed that lock, which was free when it started; the lock dates from before its deadline
and holds what it would have written; and the lock stays unchanged for a while, whereas a running
git holds one only briefly.
"""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.core.preparation import PreparationContext, wait_is_over
from soda_state.git import index_lock
from soda_state.git.index_lock import held as held
from soda_state.project.folder import Project
from soda_state.system import files
from soda_state.system.polling import poll

Locks = Mapping[Path, str | None]
"""Lock files, each with the line that git will write to it, or None if that cannot be known."""

SETTLE_SECONDS = 0.5
_OVERRUN_SECONDS = 10  # How long a git that is being stopped may outlast its deadline.
_REF_LOCK_RECORD = "git-ref-locks"

# Empties the note if git ends by itself, even when the writer is no longer there to see it. If git
# is killed (129 is its own status for bad usage), so is the shell, and the note stays.
_WATCH = (
    'trap : INT TERM; "$@"; status=$?; [ $status -le 129 ] || kill -KILL $$; : > "$0"; exit $status'
)


class _RefLockRecord(msgspec.Struct):
    deadline: float
    locks: dict[bytes, bytes | None]


def is_foreign(lock: Path, project: Project) -> bool:
    """Whether it exists, and is not one that our writer holds or would clear."""
    if not os.path.lexists(lock) or index_lock.is_signed(lock, project):
        return False
    content = files.read(project.runtime / _REF_LOCK_RECORD)
    noted = msgspec.msgpack.decode(content, type=_RefLockRecord).locks if content else {}
    return os.fsencode(lock) not in noted and os.path.lexists(lock)


def wait_for(ctx: PreparationContext, paths: Sequence[Path]) -> None:
    """Until another program holds none of these locks."""

    def foreign() -> Path | None:
        return next((path for path in paths if is_foreign(path, ctx.project)), None)

    if lock := foreign():
        ctx.report(f"Waiting for another git process to release {lock}")
        seconds = min(index_lock.FOREIGN_LOCK_SECONDS, ctx.seconds_left)
        if not poll(lambda: foreign() is None, seconds):
            raise held(foreign() or lock) if ctx.seconds_left else wait_is_over()


def clear_left_behind(project: Project) -> None:
    """Free a dead writer's locks, whose command may be dropped or dead-lettered, and never run."""
    with suppress(OSError):  # This writer may not be allowed to. A later one will try.
        clear_ref_locks(project)
        index_lock.release(project)


def watch(argv: Sequence[str], locks: Locks, project: Project, timeout_seconds: float) -> list[str]:
    """Note the locks that git is about to take, and give the command line to start it with."""
    for lock in locks:
        if os.path.lexists(lock):
            raise held(lock)
    expected = {
        os.fsencode(lock): None if line is None else os.fsencode(f"{line}\n")
        for lock, line in locks.items()
    }
    note, deadline = (
        project.runtime / _REF_LOCK_RECORD,
        time.time() + timeout_seconds + _OVERRUN_SECONDS,
    )
    files.replace(note, msgspec.msgpack.encode(_RefLockRecord(deadline, expected)))
    return ["/bin/sh", "-c", _WATCH, str(note), *argv]


def clear_ref_locks(project: Project) -> None:
    """Remove what a killed git left. Call it only while no child of ours runs."""
    note = project.runtime / _REF_LOCK_RECORD
    if content := files.read(note):
        noted = msgspec.msgpack.decode(content, type=_RefLockRecord)
        if candidates := _stale_candidates(noted):
            time.sleep(SETTLE_SECONDS)
            for lock, _, _ in candidates & _stale_candidates(noted):
                lock.unlink(missing_ok=True)
    note.unlink(missing_ok=True)


def _stale_candidates(note: _RefLockRecord) -> set[tuple[Path, int, int]]:
    found = set()
    for name, line in note.locks.items():
        lock = Path(os.fsdecode(name))
        with suppress(FileNotFoundError, NotADirectoryError):
            stat, content = lock.stat(), lock.read_bytes()
            if stat.st_mtime <= note.deadline and (line is None or line.startswith(content)):
                found.add((lock, stat.st_ino, stat.st_mtime_ns))
    return found
