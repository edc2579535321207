"""Git's `index.lock`, which the writer takes to change a checkout or its tracker files.

Ours has a signature in it, so its owner is certain and a crash cannot strand it for good.
"""

import errno
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from soda_state.errors import Busy
from soda_state.git import plain_merge
from soda_state.project.folder import Project
from soda_state.system import faults, files
from soda_state.system.git_folders import own_git_folder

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
