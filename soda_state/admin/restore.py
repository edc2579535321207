"""Putting a backup in place: check it, stop the writer, keep what is there, and only then swap."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from soda_state.admin import archive, databases, restore_attempts
from soda_state.admin.archive import MEMORY, OUTPUTS, SETTINGS
from soda_state.admin.databases import FORMATS
from soda_state.admin.restore_files import Swap
from soda_state.client.client import Client
from soda_state.commands.base import Result
from soda_state.db.connection import open_for_writing
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.project.checkouts import ID_FILE, locate, read_id
from soda_state.project.folder import Project
from soda_state.project.identity import adopt
from soda_state.queue.notifier import Notifier
from soda_state.settings import load as load_settings
from soda_state.system import files, sqlite
from soda_state.system.polling import poll


class Restored(Result):
    """`replaced` is a backup of the state that was there. `set_aside` lists commands' ids."""

    project: str
    backup_made_at: str
    replaced: str | None
    set_aside: list[str]
    warnings: list[str]

    def as_text(self) -> str:
        lines = [f"Restored the backup of {self.backup_made_at[:19]}Z, but not git or the tracker."]
        if self.replaced:
            lines.append(f"The state that it replaced is in {self.replaced}")
        if self.set_aside:
            lines.append(
                "Queued commands that may have changed git or the tracker already were marked "
                f"failed: {len(self.set_aside)}. See `soda-state queue failed`."
            )
        return "\n".join(lines)


def restore(folder: Path, checkout: Path, home: Path, timeout_seconds: float) -> Restored:
    folder = folder.resolve()
    with archive.explained("The restore"), ExitStack() as stack:
        manifest = archive.read_manifest(folder)
        project = Project(home, manifest.project)
        _check_belongs(project, checkout)
        archive.check_files(folder, manifest)
        staged = stack.enter_context(_staging_area(project))
        _stage(folder, manifest, staged)
        adopt(checkout, home, project.id)
        swap = Swap(project, staged, trusts_journal=not project.restore_marker.exists())
        updates = []
        with _writers_stopped(project, swap, timeout_seconds):
            swap.back_up_current_state()
            swap.run()
            with _warning_of_failure(swap), closing(open_for_writing(project.database)) as db:
                updates = restore_attempts.catch_up(project, db, manifest.created_at)
        if updates:
            with _warning_of_failure(swap), Client.open(checkout, home=home) as client:
                for update in updates:
                    client.call(update)
        replaced = str(swap.kept) if swap.kept else None
        return Restored(project.id, manifest.created_at, replaced, swap.set_aside, swap.warnings)


@contextmanager
def _warning_of_failure(swap: Swap) -> Iterator[None]:
    """The state is back even if git or the tracker cannot be read just now."""
    try:
        yield
    except SodaError as error:
        swap.warnings.append(f"Tasks may not show what has landed since the backup: {error}")


def _check_belongs(project: Project, checkout: Path) -> None:
    location, known = locate(checkout), project.roots()
    here, root = read_id(location.root), location.root
    if here in (None, project.id) and known and project.why_a_copy(location):
        raise Rejected(
            "conflict", f"This is a backup of the project in {known.root}. Restore it there."
        )
    if here not in (None, project.id):
        raise Rejected(
            "conflict",
            f"This is a backup of project {project.id}, and this folder is project {here}. To make "
            f"it the backup's project, delete {root / ID_FILE} and restore again.",
        )


@contextmanager
def _staging_area(project: Project) -> Iterator[Path]:
    project.create_folder()
    staged = project.runtime / "restore"
    with closing(files.FileLock(staged.with_suffix(".lock"))) as lock:
        if not lock.acquire(wait=False):
            raise Failed("locked", "Another restore of this project is under way. Let it finish.")
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def _stage(folder: Path, manifest: archive.Manifest, staged: Path) -> None:
    """Copy the backup and check the copy, since opening a database may change it."""
    for name in (MEMORY, SETTINGS, *FORMATS, *(f"{name}-wal" for name in FORMATS)):
        if name in manifest.sha256:
            shutil.copyfile(folder / name, staged / name)
    if (folder / OUTPUTS).is_dir():
        shutil.copytree(folder / OUTPUTS, staged / OUTPUTS, symlinks=True)
    (staged / OUTPUTS).mkdir(mode=0o700, exist_ok=True)
    load_settings(folder / SETTINGS, {})
    for name in FORMATS.keys() & manifest.sha256.keys():
        databases.verify(staged / name, name, shown_as=folder / name)
        try:
            with closing(sqlite.connect(staged / name)) as db:
                sqlite.use_wal(db, synchronous="FULL")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise sqlite.store_error(staged / name, error) from error


@contextmanager
def _writers_stopped(project: Project, swap: Swap, timeout_seconds: float) -> Iterator[None]:
    """The marker makes writers release the lock. After a partial restore it stays, to stop them."""
    marker, notifier = project.restore_marker, Notifier(project)
    was_whole = not marker.exists()
    with closing(files.FileLock(project.writer_lock)) as lock:
        try:
            files.replace(marker, b"")
            take_writer_lock(project, lock, timeout_seconds, "restored")
            yield
        except BaseException:
            if was_whole and not swap.has_begun:
                marker.unlink(missing_ok=True)
            raise
        marker.unlink()
        files.sync_folder(project.folder)
    notifier.wake_worker()
    notifier.notify_everyone()


def take_writer_lock(
    project: Project, lock: files.FileLock, timeout_seconds: float, verb: str
) -> None:
    """A worker lets go of the lock while the restore marker is there. The caller removes that."""

    def is_acquired() -> bool:
        if lock.acquire(wait=False):
            return True
        project.restore_marker.touch()
        Notifier(project).wake_worker()
        return False

    if not poll(is_acquired, timeout_seconds):
        raise Failed(
            "locked",
            f"The writer did not stop within {timeout_seconds:g} s, so nothing was {verb}. "
            "Stop the worker, or give a longer --timeout.",
        )
