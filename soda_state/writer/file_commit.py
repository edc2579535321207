"""Making a batch's files and its transaction take effect together.

Before the commit, each new file is synced beside the old one, and recorded in the transaction.
After it, the files are renamed into place. So a crash before the commit leaves only staged files
to delete, and a crash after it leaves renames to finish.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.core.staged_files import Rewrite
from soda_state.db import pending_files
from soda_state.db.pending_files import Edit, PendingFile
from soda_state.errors import Busy
from soda_state.system import faults, files

_STAGED, _UNAPPLIED = ".soda-new", ".soda-unapplied"
_MAX_MERGES = 20


class FileCommit:
    def __init__(self, db: sqlite3.Connection, runtime: Path) -> None:
        self._db = db
        self._pending: list[PendingFile] = []
        self._staging_list = runtime / "staging"  # What was last staged, committed or not.

    def stage(self, rewrites: list[Rewrite]) -> list[PendingFile]:
        """Part of the open transaction. Raises `Busy` if a file has changed since it was read."""
        pending = self._pending = [_describe(rewrite) for rewrite in rewrites]
        files.overwrite(self._staging_list, b"\0".join(file.staged or b"" for file in pending))
        for file, rewrite in zip(pending, rewrites, strict=True):
            file.path.parent.mkdir(parents=True, exist_ok=True)
            _write(file, rewrite.after)
        # The last batch's renames too, since the record of them is about to be replaced.
        for folder in {file.path.parent for file in (*pending, *pending_files.load(self._db))}:
            with suppress(FileNotFoundError, NotADirectoryError):
                files.sync_folder(folder)
        faults.point("rewrite.staged")
        for file, rewrite in zip(pending, rewrites, strict=True):
            file.before = files.version(file.name)
            if files.read(file.path) != rewrite.before:
                raise Busy(
                    "file_changed", f"{file.path} keeps changing while we write it. Try again."
                )
        pending_files.store(self._db, pending)
        return pending

    def publish(self, file: PendingFile) -> str | None:
        """Put one committed file in place, whatever has happened to it. Gives any warning."""
        copy, warning = f"{file.path}{_UNAPPLIED}", None
        try:
            for _ in range(_MAX_MERGES):
                if file.publish():
                    return warning
                if not self._merge(file, copy):
                    warning = f"{file.path} was edited while we wrote it. Our version is {copy}."
            reason = "it keeps changing"
        except OSError as error:
            reason = str(error)
        os.replace(file.staged or b"", copy)
        return f"{file.path} could not be replaced: {reason}. Our version is {copy}."

    def recover(self) -> list[PendingFile]:
        """Delete the staged files that never committed, and give those that did and still wait."""
        self._pending = pending_files.load(self._db)
        committed = {file.staged for file in self._pending}
        for staged in (files.read(self._staging_list) or b"").split(b"\0"):
            if staged.endswith(_STAGED.encode()) and staged not in committed:
                with suppress(OSError):
                    os.unlink(staged)
        waiting = []
        for file in self._pending:
            is_untouched = file.before is not None and file.is_unchanged()
            if is_untouched and file.staged and not file.is_staged():
                self._merge(file, None)  # As `git clean` would, somebody has deleted ours.
            if is_untouched or file.is_staged():
                waiting.append(file)
        return waiting

    def _merge(self, file: PendingFile, copy: str | None) -> bool:
        """Stage our edits anew, on top of the file as it is now.

        False if some do not fit. Our whole version is then kept as `copy`.
        """
        earlier, before, content = (
            file.staged or b"",
            files.version(file.name),
            files.read(file.path),
        )
        edits = msgspec.msgpack.decode(file.edits, type=list[Edit])
        merged, fits = _with_edits(content or b"", edits) if edits else (b"", False)
        if edits:
            again = PendingFile(file.name, _staged_name(file.path), before, file.edits)
            with self._staging_list.open("ab") as listed:
                listed.write(b"\0".join([b"", earlier, again.staged or b""]))
            _write(again, merged)
            files.sync_folder(file.path.parent)
            pending_files.store(self._db, [again if f is file else f for f in self._pending])
            file.staged, file.before = again.staged, again.before
        with suppress(FileNotFoundError):
            if fits or copy is None:
                os.unlink(earlier)
            else:
                os.replace(earlier, copy)
        return fits


def _describe(rewrite: Rewrite) -> PendingFile:
    edits = msgspec.Raw(msgspec.msgpack.encode(rewrite.edits))
    path = Path(os.path.realpath(rewrite.path))  # A link is followed, so that it stays a link.
    return PendingFile(os.fsencode(path), _staged_name(path), None, edits)


def _staged_name(path: Path) -> bytes:
    return os.fsencode(path.with_name(f".{os.urandom(6).hex()}{_STAGED}"))


def _write(file: PendingFile, content: bytes) -> None:
    files.write_synced(Path(os.fsdecode(file.staged or b"")), content, mode_from=file.path)


def _with_edits(content: bytes, edits: list[Edit]) -> tuple[bytes, bool]:
    """The content with those edits that fit it, and whether all did."""
    fits, line_break = True, b"\n"
    for old, new in edits:
        if old:
            fits &= old in content
            content = content.replace(old, new, 1)
        elif not content or content.endswith(line_break) or new.startswith(line_break):
            content += new
        else:
            content += line_break + new
    return content, fits
