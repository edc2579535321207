"""How we open SQLite files, and what we say when one cannot be used."""

import os
import sqlite3
from pathlib import Path

from soda_state.errors import StoreError
from soda_state.system.files import why_read_only

_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_UNUSABLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


def connect(
    path: Path, *, read_only: bool = False, factory: type[sqlite3.Connection] = sqlite3.Connection
) -> sqlite3.Connection:
    """A connection with explicit transactions, for one thread at a time."""
    if not read_only and not path.exists():
        # Left by a deleted database, and perhaps still mapped by whoever had that one open.
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    mode = "mode=ro" if read_only else "mode=rwc"
    if read_only and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        mode = "immutable=1"  # Even a reader would have to create the write-ahead log.
    return sqlite3.connect(
        f"{path.as_uri()}?{mode}",
        uri=True,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
    )


def use_wal(db: sqlite3.Connection, *, synchronous: str) -> None:
    db.executescript(
        f"""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = {synchronous};
        PRAGMA fullfsync = ON;
        PRAGMA wal_autocheckpoint = 400;
        PRAGMA journal_size_limit = 2097152;
        PRAGMA temp_store = MEMORY;
        PRAGMA secure_delete = ON;
        """
    )


def is_store_error(error: BaseException) -> bool:
    """Whether the file or its disk is at fault, rather than the statement."""
    return _primary_code(error) in _DAMAGED | _UNUSABLE


def store_error(path: Path, error: BaseException) -> StoreError:
    if isinstance(error, MemoryError):
        return StoreError("store_unavailable", f"This process lacks the memory to work on {path}.")
    if _primary_code(error) in _DAMAGED:
        return StoreError(
            "store_damaged",
            f"{path} is damaged ({error}) and was left as it is. Run `soda-state doctor`.",
        )
    way_out = why_read_only(path) or "Check the disk's free space and the file's permissions."
    return StoreError("store_unavailable", f"{path} cannot be used: {error}. {way_out}")


def too_new(path: Path, found: int, known: int) -> StoreError:
    return StoreError(
        "store_too_new",
        f"{path} has format {found}, from a newer soda-state; this one knows up to {known}. "
        "The file was left as it is. Upgrade soda-state.",
    )


def _primary_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
