"""Git's `index.lock`, which the writer takes to change a checkout or its tracker files.

Ours has a signature in it, so its owner is certain and a crash cannot strand it for good.
"""

import errno
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from soda_state.errors import Busy
from soda_state.git import plain_merge
from soda_state.project.folder import Project
from soda_state.system import faults, files
from soda_state.system.git_folders import abort_command, own_git_folder, rebase_or_merge

FOREIGN_LOCK_SECONDS = 9.0  # A caller waits as long as the writer retries.
_NOTE = "git-index-lock"  # In the runtime folder. It names the git folder that we have locked.


def held(lock: Path) -> Busy:
    return Busy(
        "locked",
        f"Another git process holds {lock}. Wait for it, or delete the file if none is running; "
        "then try again.",
    )


def take(project: Project, checkout: Path) -> None:
    """Call `release` afterwards, even if this raises."""
    _require_no_merge(checkout)
    git_folder = own_git_folder(checkout)
    lock = git_folder / "index.lock"
    if is_signed(lock, project):  # A power cut can keep the lock and lose the note.
        lock.unlink()
    signed = scratch(project, git_folder).with_suffix(".signature")
    if files.read(signed) != _signature(project):
        files.replace(signed, _signature(project))
    files.overwrite(project.runtime / _NOTE, os.fsencode(git_folder))
    try:
        _create_whole(lock, signed)
    except FileExistsError:
        raise held(lock) from None
    _require_no_merge(checkout)  # One may have begun since we looked.
    faults.point("git.index_locked")


def release(project: Project) -> None:
    note = project.runtime / _NOTE
    if noted := files.read(note):
        git_folder = Path(os.fsdecode(noted))
        shutil.rmtree(scratch(project, git_folder), ignore_errors=True)
        if is_signed(git_folder / "index.lock", project):
            (git_folder / "index.lock").unlink()
        files.overwrite(note, b"")
        faults.point("git.index_released")


def scratch(project: Project, git_folder: Path) -> Path:
    """A folder that goes with the lock. Two homes may serve one repository, so each has its own."""
    return git_folder / f"soda-state-{zlib.crc32(_signature(project)):08x}"


def is_signed(lock: Path, project: Project) -> bool:
    with suppress(OSError):
        return lock.read_bytes() == _signature(project)
    return False


def tracker_obstacle(project: Project, root: Path) -> Busy | None:
    """Why the tracker's files cannot be written now: git would overwrite or stash the change."""
    git_folder = own_git_folder(root)
    lock = git_folder / "index.lock"
    if os.path.lexists(lock) and not is_signed(lock, project) and os.path.lexists(lock):
        return held(lock)
    if verb := rebase_or_merge(git_folder):
        return Busy(
            "locked",
            f"A {verb} is under way in {root}, and could undo a change to the tasks. Finish it, or "
            f"run `{abort_command(git_folder, verb)}`; then try again.",
        )
    return None


def take_for_tracker(project: Project, root: Path) -> None:
    if own_git_folder(root).is_dir():
        take(project, root)
        if obstacle := tracker_obstacle(project, root):
            raise obstacle


@contextmanager
def held_for_tracker(project: Project, root: Path) -> Iterator[None]:
    """Within a git command of ours, the lock is held already."""
    if is_signed(own_git_folder(root) / "index.lock", project):
        yield
        return
    try:
        take_for_tracker(project, root)
        yield
    finally:
        release(project)


def _require_no_merge(checkout: Path) -> None:
    if plain_merge.is_running(checkout):
        raise Busy("locked", f"`git merge` is running in {checkout}. Try again when it has ended.")


def _signature(project: Project) -> bytes:
    return b"Held by the soda-state writer of " + os.fsencode(project.folder) + b"\n"


def _create_whole(lock: Path, signed: Path) -> None:
    """Create it by a hard link, which is atomic, so that no crash leaves the lock unsigned."""
    try:
        os.link(signed, lock)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # This disk has no hard links.
            raise
        with lock.open("xb") as file:
            file.write(signed.read_bytes())
