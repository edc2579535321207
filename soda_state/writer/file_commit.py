"""Replacing files and committing a batch as one step.

The new content is synced beside each file. The batch's changes to `soda.db` are then rolled back
and stored as an intent, the files are renamed into place, and the changes are redone. After a
crash, the first staged file tells which side of the rename we died on: if it is still there,
nothing happened, and the commands simply run again on the world as it is now.
"""

import os
import sqlite3
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from soda_state.core.staged_files import Rewrite
from soda_state.errors import Busy
from soda_state.system import faults, files
from soda_state.writer.connection import Connection, Statement

_STAGED = ".soda-new"
_STAGING_NOTE = "staging"
_THIS_BATCH = "command = x'' AND step = 'rewrite'"


class _File(msgspec.Struct):
    name: bytes
    before: bytes | None  # A digest.
    delete: bool

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.name))

    @property
    def staged(self) -> Path:
        return self.path.with_name(f".{self.path.name}{_STAGED}")

    def is_unchanged(self) -> bool:
        return _digest(files.read(self.path)) == self.before

    def was_replaced(self) -> bool:
        if self.delete:
            return not self.path.exists()
        return not self.staged.exists() and not self.is_unchanged()


class _Intent(msgspec.Struct):
    files: list[_File]
    changes: list[Statement]


def commit_with_files(db: Connection, rewrites: list[Rewrite], runtime: Path) -> list[str]:
    """Commit the open transaction and replace the files, or do neither. Gives warnings."""
    intent = _Intent([_describe(rewrite) for rewrite in rewrites], db.changes)
    db.rollback()
    try:
        # Until the intent commits, only this note lets the next writer clear away staged files.
        (runtime / _STAGING_NOTE).write_bytes(b"\0".join(bytes(f.staged) for f in intent.files))
        for file, rewrite in zip(intent.files, rewrites, strict=True):
            if rewrite.after is not None:
                file.path.parent.mkdir(parents=True, exist_ok=True)
                files.write_synced(file.staged, rewrite.after, mode_from=file.path)
        _sync_folders(intent)
        faults.point("rewrite.staged")
        db.control(
            "INSERT INTO intents VALUES (x'', 'rewrite', ?)", (msgspec.msgpack.encode(intent),)
        )
        faults.point("rewrite.intended")
        warnings = _replace(intent.files[0], rewrites[0].before)
    except (OSError, Busy, sqlite3.Error):
        _abandon(db, intent)
        raise
    finally:
        with suppress(OSError):
            (runtime / _STAGING_NOTE).unlink()
    faults.point("rewrite.renamed")
    return warnings + _finish(db, intent)


def recover(db: Connection, runtime: Path) -> list[str]:
    """Finish or forget the rewrite that a dead writer left. Gives warnings."""
    row = db.control(f"SELECT intent FROM intents WHERE {_THIS_BATCH}").fetchone()
    if os.access(f"{runtime}/{_STAGING_NOTE}", os.F_OK):
        note = (runtime / _STAGING_NOTE).read_bytes()
        for staged in note.split(b"\0") if row is None else ():
            if staged.endswith(_STAGED.encode()):
                with suppress(OSError):
                    os.unlink(staged)
        (runtime / _STAGING_NOTE).unlink()
    if row is None:
        return []
    intent = msgspec.msgpack.decode(row[0], type=_Intent)
    if intent.files[0].path.parent.is_dir() and intent.files[0].was_replaced():
        return _finish(db, intent)
    _abandon(db, intent)
    return []


def _describe(rewrite: Rewrite) -> _File:
    # A link is followed, so that it stays a link.
    path = rewrite.path if rewrite.after is None else rewrite.path.resolve()
    return _File(os.fsencode(path), _digest(rewrite.before), rewrite.after is None)


def _replace(file: _File, before: bytes | None) -> list[str]:
    """Put the staged file in place, unless somebody has changed the old one."""
    with ExitStack() as stack:
        old = stack.enter_context(file.path.open("rb")) if file.path.exists() else None
        if (old.read() if old else None) != before:
            raise Busy("file_changed", f"{file.path} keeps changing while we write it. Try again.")
        if file.delete:
            file.path.unlink(missing_ok=True)
        else:
            file.staged.replace(file.path)
        # Whoever had the old file open may have appended since we looked. No lock can stop that.
        try:
            files.sync_folder(file.path.parent)
            if old and (late := old.read()):
                with file.path.open("ab") as new:
                    new.write(late)
        except OSError as error:
            return [f"{file.path} was replaced, but then: {error}."]
    return []


def _finish(db: Connection, intent: _Intent) -> list[str]:
    warnings = []
    for file in intent.files[1:]:
        try:
            if not file.was_replaced():
                warnings += _replace_follower(file)
        except OSError as error:
            warnings.append(f"{file.path} could not be updated: {error}.")
        faults.point("rewrite.follower_renamed")
    with suppress(OSError):  # The files are in place, so the commands can no longer fail.
        _sync_folders(intent)
    with db:
        db.redo(intent.changes)
        db.control(f"DELETE FROM intents WHERE {_THIS_BATCH}")
    return warnings


def _replace_follower(file: _File) -> list[str]:
    """Too late to start again, so where somebody has changed the file, both versions are kept."""
    if file.delete:
        if file.is_unchanged():
            file.path.unlink(missing_ok=True)
        return []
    if file.is_unchanged():
        file.staged.replace(file.path)
        return []
    aside = file.staged.replace(file.path.with_name(f"{file.path.name}.soda-unapplied"))
    return [f"{file.path} was edited while we wrote it, and is untouched. Our version is {aside}."]


def _abandon(db: Connection, intent: _Intent) -> None:
    # In this order: an intent whose staged file is missing would read as carried out.
    db.control(f"DELETE FROM intents WHERE {_THIS_BATCH}")
    for file in intent.files:
        if file.staged.exists():
            file.staged.unlink()


def _sync_folders(intent: _Intent) -> None:
    for folder in {file.path.parent for file in intent.files}:
        if folder.is_dir():
            files.sync_folder(folder)


def _digest(content: bytes | None) -> bytes | None:
    return None if content is None else sha256(content).digest()
