"""The checkpoint store: a separate SQLite file, whose errors do not stop other commands."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from soda_state.core.context import CommandContext
from soda_state.errors import Busy, Failed
from soda_state.project.folder import Project
from soda_state.system import faults, files, sqlite

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"soda")

# `seq`, the order of arrival, decides which checkpoint is the latest. Ids follow callers' clocks.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE checkpoints (
        seq INTEGER PRIMARY KEY,
        thread TEXT NOT NULL,
        namespace TEXT NOT NULL,
        id TEXT NOT NULL,
        parent_id TEXT,
        run_id TEXT,
        saved_at TEXT NOT NULL,
        metadata TEXT NOT NULL,
        content BLOB NOT NULL,
        UNIQUE (thread, namespace, id)
    );
    CREATE INDEX checkpoints_in_order ON checkpoints (thread, namespace);
    CREATE INDEX checkpoints_by_run ON checkpoints (run_id) WHERE run_id IS NOT NULL;
    CREATE TABLE writes (
        checkpoint INTEGER NOT NULL,
        task_id TEXT NOT NULL,
        position INTEGER NOT NULL,
        task_path TEXT NOT NULL,
        channel TEXT NOT NULL,
        value BLOB NOT NULL,
        UNIQUE (checkpoint, task_id, position)
    );
    CREATE TABLE pieces (
        thread TEXT NOT NULL,
        digest BLOB NOT NULL,
        data BLOB NOT NULL,
        UNIQUE (thread, digest)
    );
    CREATE TABLE dead_ends (
        thread_digest BLOB NOT NULL,
        checkpoint_id TEXT NOT NULL,
        PRIMARY KEY (thread_digest, checkpoint_id)
    ) WITHOUT ROWID;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class CorruptStore(Exception):
    """SQLite can read the file, but what it holds is not what we stored."""


class NoStore(Exception):
    """Nothing was ever saved."""


def checkpoints_path(project: Project) -> Path:
    """Where the store is, or will be once something is saved."""
    chosen = project.settings().checkpoints_path
    if not chosen:
        return project.folder / "data" / "checkpoints.sqlite"
    path = Path(os.path.expanduser(chosen))
    return path if path.is_absolute() else project.locate(None).root / path


class CheckpointStore:
    """One connection. Use it under `explained`, or its errors are taken for `soda.db`'s."""

    def __init__(self, project: Project, *, read_only: bool) -> None:
        self._settings = str(project.settings_file)
        self._settings_version = files.version(self._settings)
        self.path = checkpoints_path(project)
        with self.explained(), ExitStack() as undo:
            if not read_only:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            elif files.inode(self.path) is None:
                raise NoStore
            self.db = undo.enter_context(closing(sqlite.connect(self.path, read_only=read_only)))
            self._inode = files.inode(self.path)
            is_empty = self._is_empty()
            if not read_only:
                self._prepare(is_empty)
            elif is_empty:
                raise NoStore
            undo.pop_all()

    def is_stale(self) -> bool:
        may_have_moved = files.version(self._settings) != self._settings_version
        return may_have_moved or files.inode(self.path) != self._inode

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, CorruptStore) as error:
            raise self._explain(error) from error

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self.explained(), self.db:
            self.db.execute("BEGIN")
            yield self.db

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.explained(), self.db:
            self.db.execute("BEGIN IMMEDIATE")
            yield self.db
            faults.point("thread.before_commit")
        faults.point("thread.committed")

    def _is_empty(self) -> bool:
        application, version, tables = self.db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise Failed(
                "bad_file",
                f"{self.path} is another program's database, and was left as it is. If it is "
                "LangGraph's, move it away and run `soda-state thread import` on it.",
            )
        if version > FORMAT:
            error = sqlite.too_new(self.path, version, FORMAT)
            raise Failed(error.code, error.message)
        return not tables

    def _prepare(self, is_empty: bool) -> None:
        if is_empty:
            self.path.chmod(0o600)  # It may lie outside the state folder, which is private.
            self.db.execute("PRAGMA auto_vacuum = FULL")
        sqlite.use_wal(self.db, synchronous="FULL")
        self.db.executescript(
            """
            PRAGMA temp_store = FILE;  -- A rewrite of the store need not fit in memory.
            PRAGMA busy_timeout = 1000;  -- The writer tries again by itself.
            PRAGMA wal_autocheckpoint = 250;
            """
        )
        if is_empty:
            self.db.executescript(_SCHEMA)
            files.sync_folder(self.path.parent)
            files.sync_folder(self.path.parent.parent)

    def _explain(self, error: Exception) -> Failed:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return Busy("locked", f"Another program holds a lock on {self.path}. Close it.")
        found = sqlite.store_error(self.path, error)
        if isinstance(error, OSError) or (
            sqlite.is_store_error(error) and found.code != "store_damaged"
        ):
            return Failed(found.code, found.message)
        return Failed(
            "store_damaged",
            f"{self.path} is damaged ({error}) and was left as it is. Restore a backup, or move "
            "the file away to start afresh.",
        )


def writable(ctx: CommandContext) -> CheckpointStore:
    return ctx.resource("checkpoints", lambda: CheckpointStore(ctx.project, read_only=False))
