"""The search index: a separate SQLite file of derived data, rebuilt if it is unusable."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.search.text import TOKENIZER
from soda_state.system import files, sqlite
from soda_state.system.polling import poll

T = TypeVar("T")

FORMAT = 2  # Raise it with any change to the tables, or to how text is prepared for them.
LOCK_TIMEOUT_SECONDS = 120.0
_SEARCHED = "context, summary, body"


class Document(NamedTuple):
    source: str
    id: int
    actor: str | None
    created_at: str | None
    context: str  # Searched, but counts for little: an agent's type, a note's heading.
    summary: str
    body: str
    task_id: str = ""


class Outdated(Exception):
    """The index cannot be brought up to date, only built again."""


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def add(self, documents: Iterable[Document]) -> int:
        (last,) = self.db.execute("SELECT coalesce(max(rowid), 0) FROM documents").fetchone()
        self.db.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", documents)
        # In one statement: under a trigger, FTS5 would write a segment for every row.
        return self.db.execute(
            f"INSERT INTO documents_fts (rowid, {_SEARCHED}) "
            f"SELECT rowid, {_SEARCHED} FROM documents WHERE rowid > ?",
            (last,),
        ).rowcount

    def remove(self, where: str, *values: object) -> None:
        self.db.execute(
            f"INSERT INTO documents_fts (documents_fts, rowid, {_SEARCHED}) "
            f"SELECT 'delete', rowid, {_SEARCHED} FROM documents WHERE {where} ORDER BY rowid",
            values,
        )
        self.db.execute(f"DELETE FROM documents WHERE {where}", values)

    def newest(self, source: str) -> Document | None:
        select = "SELECT * FROM documents WHERE source = ? ORDER BY id DESC LIMIT 1"
        row = self.db.execute(select, (source,)).fetchone()
        return Document(*row) if row else None

    def position(self, name: str) -> str | None:
        row = self.db.execute("SELECT value FROM bookmarks WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_position(self, name: str, value: str) -> None:
        self.db.execute("REPLACE INTO bookmarks VALUES (?, ?)", (name, value))


def path_of(project: Project) -> Path:
    return project.runtime / "search.db"


def with_index(project: Project, work: Callable[[Index], T]) -> T:
    """Run `work` with the index locked. If the index is unusable, rebuild it and try once more."""
    path = path_of(project)
    with closing(files.FileLock(path.with_suffix(".lock"))) as lock:
        _acquire(lock, path)
        try:
            return _attempt(path, work)
        except (Outdated, sqlite3.Error):
            for suffix in ("-journal", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
        try:
            return _attempt(path, work)
        except sqlite3.Error as error:
            raise Failed(
                "io_error",
                f"The search index {path} cannot be built: {error}. "
                "Check the disk's free space and the folder's permissions.",
            ) from error


def _acquire(lock: files.FileLock, path: Path) -> None:
    if not poll(lambda: lock.acquire(wait=False), LOCK_TIMEOUT_SECONDS):
        raise Failed("locked", f"Another search holds {path}, perhaps to build it. Try again.")


def _attempt(path: Path, work: Callable[[Index], T]) -> T:
    is_new = not path.exists()
    with closing(sqlite.connect(path)) as db:
        if is_new:
            _create(db)
        elif db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
            raise Outdated
        return work(Index(db))


def _create(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database

    db = Database(connection, execute_plugins=False)
    with db.atomic():
        db.table("bookmarks").create({"name": str, "value": str}, pk="name")
        columns = dict.fromkeys(Document._fields, str) | {"id": int}
        documents = db.table("documents").create(columns, pk=("source", "id", "task_id"))
        documents.enable_fts(_SEARCHED.split(", "), tokenize=TOKENIZER)
        db.execute(f"PRAGMA user_version = {FORMAT}")
