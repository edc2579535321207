"""The files of the last batch, and how far each plugin's migrations have run."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database

from soda_state.system import files


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE pending_files (id INTEGER PRIMARY KEY CHECK (id = 1), files BLOB NOT NULL);
        CREATE TABLE plugin_versions (plugin TEXT PRIMARY KEY, version INTEGER NOT NULL);
        """
    )
    for (stored,) in db.execute("SELECT intent FROM intents WHERE command = x''").fetchall():
        _end_rewrite(db, **msgspec.msgpack.decode(stored))
    db.execute("DELETE FROM intents WHERE command = x''")


def _end_rewrite(db: Database, **intent: Any) -> None:
    """A writer of format 5 died in a batch that had stored its statements, to run after a rename.

    If the first file was replaced, the batch is finished. If not, its commands are still queued,
    and the writer deletes its staged files.
    """
    first, *others = intent["files"]
    if not _was_replaced(**first):
        return
    for file in others:
        path = Path(os.fsdecode(file["name"]))
        with suppress(OSError):
            if not _is_unchanged(path, file["before"]):
                _staged(path).replace(f"{path}.soda-unapplied")
            elif file["delete"]:
                path.unlink()
            else:
                _staged(path).replace(path)
            files.sync_folder(path.parent)
    for sql, parameters in intent["changes"]:
        db.execute(sql, parameters)


def _was_replaced(name: bytes, before: bytes | None, delete: bool) -> bool:
    path = Path(os.fsdecode(name))
    if not path.parent.is_dir():
        return False
    if delete:
        return not path.exists()
    return not _staged(path).exists() and not _is_unchanged(path, before)


def _is_unchanged(path: Path, digest: bytes | None) -> bool:
    content = files.read(path)
    return digest == (None if content is None else sha256(content).digest())


def _staged(path: Path) -> Path:
    return path.with_name(f".{path.name}.soda-new")
