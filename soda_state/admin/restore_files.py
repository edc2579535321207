"""Exchanging a project's files for those of a checked backup. Needs the writer's lock."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from soda_state.admin import archive, databases, restore_queue
from soda_state.admin.archive import MEMORY, OUTPUTS, SETTINGS
from soda_state.admin.databases import CHECKPOINTS, QUEUE, STATE
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.db import migrations, pending_files
from soda_state.db.connection import format_of, open_for_writing
from soda_state.errors import SodaError, StoreError
from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.queue.storage import QueueFile
from soda_state.system import faults, files, sqlite
from soda_state.trackers.sudocode.store import TABLES, Store, copy_tables
from soda_state.writer.stores import Stores


class Swap:
    """`trusts_journal` is false after a restore that was interrupted, which may have swapped it."""

    def __init__(self, project: Project, staged: Path, *, trusts_journal: bool) -> None:
        self.kept: Path | None = None
        self.has_begun = False
        self.set_aside: list[str] = []
        self.warnings: list[str] = []
        self._project, self._staged, self._trusts_journal = project, staged, trusts_journal
        self._old_checkpoints: Path | None = None

    def back_up_current_state(self) -> None:
        """Byte for byte, since it may be damaged."""
        project = self._project
        with suppress(StoreError), databases.reading(project.database) as db:
            pending_files.publish(db)  # The last writer may have died just after its commit.
        live = {STATE: project.database, MEMORY: project.memory, SETTINGS: project.settings_file}
        with suppress(SodaError):  # Broken settings cannot say where the checkpoints are.
            live[CHECKPOINTS] = self._old_checkpoints = checkpoints_path(project)
        for name, path in live.items():
            self._keep(path, name)
        with self._queue_locked():
            self._keep(project.queue, QUEUE)
        if any((project.folder / OUTPUTS).glob("*")):
            archive.copy_outputs(project.folder / OUTPUTS, self._kept_folder() / OUTPUTS)
        if self.kept:
            archive.write_manifest(self.kept, project)
        faults.point("restore.kept")

    def run(self) -> None:
        project, queue = self._project, self._staged / QUEUE
        self.has_begun = True
        self._drop_queue_if_unusable()
        with closing(QueueFile(project)) as live:  # While the journal can say which have run.
            preparations.hand_over_abandoned(project, live)
        in_doubt = restore_queue.in_doubt(project, queue, trusts_journal=self._trusts_journal)
        last_seq, last_ids = 0, []
        with suppress(StoreError), databases.reading(project.database) as db:
            last_seq = databases.last_seq(db)
            last_ids = db.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
        self._carry_tasks()
        self._install_files()
        try:
            with closing(Stores(project)) as stores:
                pending_files.store(stores.db, [])  # Their paths may be another machine's.
                _skip_ids(stores.db, last_ids)
                restore_queue.note_in_journal(stores, last_seq)
                self.set_aside = restore_queue.set_aside(stores, in_doubt)
        except sqlite3.Error as error:
            raise sqlite.store_error(project.database, error) from error
        faults.point("restore.journalled")
        with self._queue_locked():
            restore_queue.prepend_saved(project, queue)
        faults.point("restore.queued")

    def _drop_queue_if_unusable(self) -> None:
        queue = self._project.queue
        try:
            if queue.exists():
                databases.verify(queue, QUEUE)
        except StoreError as error:
            if error.code == "store_unavailable":
                raise
            with self._queue_locked():
                _remove(queue)
            self.warnings.append(
                f"{queue} could not be read, so whatever waited in it was not carried over. "
                f"The file is kept in {self.kept}."
            )

    def _carry_tasks(self) -> None:
        """Landed code stays on its branch, so the tasks must not go back either.

        The backup's own tasks are used only where the present ones cannot be read. The remote does
        not go back either, so what is known of it is added to the backup's.
        """
        live, staged = self._project.database, self._staged / STATE
        with suppress(StoreError), databases.reading(live) as present:
            if format_of(present, live) == migrations.latest():
                with closing(open_for_writing(staged)) as db, db:
                    db.execute("BEGIN")
                    if len(Store(present)):
                        copy_tables(present, db, (*TABLES, "tracker", "tracker_events"))
                    for table in ("forge_tasks", "merge_tasks", "publications"):
                        rows = present.execute(f"SELECT * FROM {table} ORDER BY rowid")
                        places = ", ".join("?" * len(rows.description))
                        db.executemany(f"REPLACE INTO {table} VALUES ({places})", rows)

    def _install_files(self) -> None:
        project, staged = self._project, self._staged
        _install(staged / SETTINGS, project.settings_file)
        _install(staged / MEMORY, project.memory)
        _install(staged / STATE, project.database)
        checkpoints = checkpoints_path(project)  # By the settings that we have just installed.
        if checkpoints != self._old_checkpoints and checkpoints.exists():
            self._keep(checkpoints, f"other-{CHECKPOINTS}")
            archive.sync_tree(self._kept_folder())
        _install(staged / CHECKPOINTS, checkpoints)
        # These are the agents' own, so those that are newer than the backup stay.
        for path in sorted((staged / OUTPUTS).rglob("*")):
            if path.is_symlink() or path.is_file():
                _move(path, project.folder / path.relative_to(staged))

    def _keep(self, path: Path, name: str) -> None:
        for suffix in ("", "-wal"):
            if os.path.exists(source := f"{path.resolve()}{suffix}"):
                shutil.copyfile(source, self._kept_folder() / f"{name}{suffix}")

    def _kept_folder(self) -> Path:
        if self.kept is None:
            self.kept = archive.new_folder(self._project, "-replaced")
            self.kept.mkdir(mode=0o700, parents=True)
        return self.kept

    @contextmanager
    def _queue_locked(self) -> Iterator[None]:
        with files.locked(self._project.runtime / "queue"):
            yield


def _skip_ids(db: sqlite3.Connection, last_ids: list[tuple[str, int]]) -> None:
    """An agent may yet acknowledge or answer a message that was undone, so no id is used again."""
    for table, last in last_ids:
        raise_it = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
        if not db.execute(raise_it, (last, table)).rowcount:
            db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))


def _install(staged: Path, target: Path) -> None:
    """A link stays a link. If the backup has no such file, neither will the project."""
    target = target.resolve()
    if not staged.exists() or staged.name in databases.FORMATS:
        _remove(target)  # First, or a reader could pair the new file with the old one's log.
    faults.point("restore.removed")
    if staged.exists():
        staged.chmod(0o600)
        _move(staged, target)


def _remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _move(source: Path, target: Path) -> None:
    """Move through the target's folder, which may be on another disk."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    beside = target.with_name(".soda-restored")
    shutil.move(source, beside)
    if not beside.is_symlink():
        with beside.open("rb") as file:
            files.sync(file.fileno())
    beside.replace(target)
    files.sync_folder(target.parent)
