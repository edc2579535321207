"""An online backup, which blocks no writer.

We open a snapshot of every store, then check that `soda.db` saw no commit meanwhile. The snapshots
are then what a crash at that moment would have left, which the writer can recover from.
"""

import shutil
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from soda_state.admin import archive, databases, worktree_files
from soda_state.admin.databases import FORMATS, STATE
from soda_state.client.upgrading import too_old
from soda_state.commands.base import Result
from soda_state.commands.tasks import ListTasks
from soda_state.core.context import QueryContext
from soda_state.db import pending_files
from soda_state.db.connection import NeedsMigration, Reader
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.git.checkout import Checkout
from soda_state.project.checkouts import locate, read_id
from soda_state.project.folder import Project
from soda_state.queue.message import seal
from soda_state.queue.notifier import Notifier
from soda_state.system import faults, files, sqlite
from soda_state.writer.inline import InlineWriter

Snapshots = dict[str, sqlite3.Connection | BinaryIO]


class Backup(Result):
    path: str
    last_seq: int
    size_bytes: int
    warnings: list[str] = []


def back_up(checkout: Path, home: Path, folder: Path | None, timeout_seconds: float) -> Backup:
    with archive.explained("The backup"), ExitStack() as undo:
        project = project_at(checkout, home)
        folder = archive.new_folder(project) if folder is None else folder.resolve()
        _create_destination(folder, project, undo)
        with ExitStack() as held:
            for name, source in _wait_for_snapshots(project, held, timeout_seconds).items():
                _copy(source, folder / name, archive.live_files(project)[name])
        archive.copy_outputs(project.folder / archive.OUTPUTS, folder / archive.OUTPUTS)
        with databases.reading(folder / STATE) as db:
            last_seq = databases.last_seq(db)
            warnings = _copy_work(QueryContext(project, db, seal(ListTasks())), folder)
        faults.point("backup.copied")
        archive.write_manifest(folder, project)
        undo.pop_all()
        size_bytes = sum(path.lstat().st_size for path in folder.rglob("*"))
        return Backup(str(folder), last_seq, size_bytes, warnings)


def project_at(checkout: Path, home: Path) -> Project:
    """Never creates a project: its empty backup could be mistaken for the latest."""
    project = Project(home, read_id(locate(checkout).root) or "")
    if not project.id or not (project.database.exists() or project.queue.exists()):
        raise Rejected(
            "not_found", f"{checkout} has no state in {home}. Check the folder and SODA_HOME."
        )
    if error := too_old(Notifier(project).worker()):
        raise error  # That worker would keep soda.db from being migrated.
    return project


def _copy_work(ctx: QueryContext, folder: Path) -> list[str]:
    """Gives warnings, since the state is worth a backup even if git cannot be read."""
    worktrees = []
    try:
        if ctx.location.git_folder:
            main = Checkout(ctx, ctx.root)
            worktrees = worktree_files.worked_in(main, worktree_files.own_worktrees(main))
    except SodaError as error:
        ctx.warn(f"The backup lacks the worktrees' uncommitted files: {error}")
    for worktree in worktrees:
        try:
            worktree_files.copy_uncommitted(worktree, folder)
        except (SodaError, PermissionError) as error:
            ctx.warn(f"The backup lacks uncommitted files of {worktree.path}: {error}")
    return ctx.warnings


def _create_destination(folder: Path, project: Project, undo: ExitStack) -> None:
    if folder.is_relative_to(project.folder.resolve()):
        raise Rejected("invalid", f"{folder} is inside the state folder. Choose another place.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Rejected("conflict", f"{folder} is in use. Name a new or an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    undo.callback(shutil.rmtree, folder, ignore_errors=True)
    with suppress(PermissionError):  # Some disks have no modes.
        folder.chmod(0o700)


def _wait_for_snapshots(project: Project, held: ExitStack, timeout_seconds: float) -> Snapshots:
    deadline = time.monotonic() + timeout_seconds
    while True:
        project.refuse_while_restoring()
        with ExitStack() as attempt:
            if snapshots := _try_snapshots(project, attempt):
                held.enter_context(attempt.pop_all())
                return snapshots
        # If no writer is running, recover what a crashed one left unfinished.
        with closing(InlineWriter(project)) as inline, inline.hold_lock():
            pass
        if time.monotonic() > deadline:
            raise Failed(
                "time_limit",
                f"No consistent snapshot of the stores could be taken in {timeout_seconds:g} s. "
                "Run `soda-state doctor`, or give a longer --timeout.",
            )
        time.sleep(0.001)


def _try_snapshots(project: Project, held: ExitStack) -> Snapshots | None:
    def databases_now() -> dict[str, tuple[Path, int | None]]:
        paths = archive.live_files(project)
        return {name: (paths[name], files.inode(paths[name])) for name in FORMATS}

    found = databases_now()
    try:
        monitor = held.enter_context(closing(Reader(project.database))).db
    except NeedsMigration:
        return None
    # The queue last, so that it holds every command that the checkpoints know and soda.db does not.
    in_order = sorted(found.items(), key=lambda item: item[0] == databases.QUEUE)
    opened = {name: _open(path, held) for name, (path, inode) in in_order if inode}
    snapshots: Snapshots = dict(opened)
    try:
        commits = monitor.execute("PRAGMA data_version").fetchone()
        is_in_place = pending_files.publish(monitor)
        for name, db in opened.items():
            db.execute("BEGIN")
            db.execute("PRAGMA user_version").fetchone()
            faults.point(f"backup.holds_{name}")
        for path in (project.memory, project.settings_file):
            with suppress(FileNotFoundError):
                snapshots[path.name] = held.enter_context(path.open("rb"))
        is_unchanged = commits == monitor.execute("PRAGMA data_version").fetchone()
    except sqlite3.Error as error:
        raise sqlite.store_error(project.database, error) from error
    is_same = databases_now() == found and not project.restore_marker.exists()
    return snapshots if is_unchanged and is_in_place and is_same else None


def _open(path: Path, held: ExitStack) -> sqlite3.Connection:
    """The first read is slow, so do it here, before the snapshots are taken."""
    try:
        db = held.enter_context(closing(sqlite.connect(path, read_only=True)))
        db.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise sqlite.store_error(path, error) from error
    return db


def _copy(source: sqlite3.Connection | BinaryIO, target: Path, original: Path) -> None:
    if not isinstance(source, sqlite3.Connection):
        target.write_bytes(source.read())
        return
    try:
        with closing(sqlite.connect(target)) as copy, closing(source):
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # One file, readable anywhere.
    except sqlite3.Error as error:
        at_fault = original if sqlite.store_error(target, error).code == "store_damaged" else target
        raise sqlite.store_error(at_fault, error) from error
    databases.verify(target, target.name, shown_as=original)
