"""`queue.db`: Huey's task table, written so that producers neither starve nor wait on each other.

Every write holds one `flock`. The kernel hands that over at once, where SQLite's busy handler
sleeps and starves; it also keeps clear of the WAL-reset bug in SQLite before 3.51.3. The sync
comes after the lock, so that the kernel can group the syncs of many producers.

Huey's own storage deletes a task as it hands it out, so a killed consumer loses it. Here a message
stays until it is acknowledged. Importing Huey costs more than the rest of a command-line call, so
this module does not.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext, suppress
from threading import get_ident
from typing import NamedTuple

from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, pack, unpack
from soda_state.settings import Settings
from soda_state.system import files, sqlite

QUEUE_NAME = "soda"
FORMAT = 1
_PAGE_BYTES = 4096
_BATCH_BYTES = 4 * 1024 * 1024
_SLACK_PAGES = 2048

# There is no index on priority: nothing may jump this queue. The last row to be acknowledged stays
# as an empty marker, so that positions keep rising without the cost of AUTOINCREMENT.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS task (
        id INTEGER NOT NULL PRIMARY KEY,
        queue TEXT NOT NULL,
        data BLOB NOT NULL,
        priority REAL NOT NULL DEFAULT 0.0
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# Rows that a stock Huey app wrote, under whatever name, wait too, so that each gets a receipt.
IS_WAITING = "NOT (queue = 'done' AND length(data) = 0)"


class QueuedMessage(NamedTuple):
    position: int
    data: bytes

    def envelope(self) -> Envelope:
        return unpack(self.data, self.position)


class _WriteLock(files.FileLock):
    """Gives way to a signal handler that submits, which would otherwise wait for its own thread.

    Handlers run between calls into SQLite, and each of our writes is one call. The interrupted
    write goes on with SQLite's own locking alone.
    """

    _entered: dict[int, "_WriteLock"] = {}

    def __enter__(self) -> None:
        self._interrupted = self._entered.get(get_ident())
        if self._interrupted:
            self._interrupted.release()
        self._entered[get_ident()] = self
        try:
            self.acquire()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.release()
        if self._interrupted:  # It may yet take the lock, which a second handler must release.
            self._entered[get_ident()] = self._interrupted
        else:
            self._entered.pop(get_ident(), None)

    def close(self) -> None:
        for thread, lock in self._entered.copy().items():
            if lock is self:  # Ctrl-C can cut `__exit__` short.
                del self._entered[thread]
        super().close()


class QueueFile:
    """One connection to a project's queue, for one thread at a time."""

    def __init__(self, project: Project) -> None:
        self.path = project.queue
        self._name = str(self.path)
        self._limit_megabytes = Settings().max_backlog_megabytes
        with suppress(Failed):  # `settings.set`, which may fix the file, comes through here too.
            self._limit_megabytes = project.settings().max_backlog_megabytes
        try:
            with ExitStack() as undo:
                project.create_folder()
                self._lock = undo.enter_context(closing(_WriteLock(project.runtime / "queue")))
                # Opening takes the lock only to create, so that readers never wait for it.
                with nullcontext() if self.path.exists() else self._lock:
                    self.db = undo.enter_context(closing(sqlite.connect(self.path)))
                self._prepare()
                self._inode = files.inode(self._name)
                # Safe to open by hand: SQLite keeps its locks on the other two files.
                self._wal = os.open(f"{self.path}-wal", os.O_RDONLY)
                undo.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise sqlite.store_error(self.path, error) from error

    def _prepare(self) -> None:
        (found,) = self.db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise sqlite.too_new(self.path, found, FORMAT)
        with self._lock if found < FORMAT else nullcontext():
            sqlite.use_wal(self.db, synchronous="NORMAL")
            if found < FORMAT:
                self.db.executescript(_SCHEMA)
                files.sync_folder(self.path.parent)
        self.db.execute(f"PRAGMA max_page_count = {(self._limit_megabytes << 20) // _PAGE_BYTES}")

    def put(self, data: bytes) -> int:
        """Append a message and give its position. It survives a power cut only after `sync`."""
        try:
            with self._lock:
                insert = f"INSERT INTO task (queue, data) VALUES ('{QUEUE_NAME}', ?)"
                return self.db.execute(insert, (data,)).lastrowid or 0
        except sqlite3.Error as error:
            if self._is_over_limit(error, len(data)):
                self._inode = -1  # Open it again next time, in case the limit is raised.
                raise Failed(
                    "backlog_full",
                    f"The queue holds its limit of {self._limit_megabytes} MB, so this command was "
                    "not accepted. Start `soda-state worker` or run `soda-state queue wait`.",
                ) from None
            raise sqlite.store_error(self.path, error) from error

    def sync(self) -> None:
        try:
            files.sync(self._wal)
        except OSError as error:
            raise sqlite.store_error(self.path, error) from error

    def peek(self, limit: int, after: int = 0) -> list[QueuedMessage]:
        """The next messages: as many as fit in a few megabytes, and at least one."""
        messages, size = [], 0
        select = f"SELECT id, data FROM task WHERE id > ? AND {IS_WAITING} ORDER BY id"
        try:
            with closing(self.db.execute(f"{select} LIMIT ?", (after, limit))) as rows:
                for position, data in rows:
                    messages.append(QueuedMessage(position, data))
                    size += len(data) if isinstance(data, bytes) else 0
                    if size >= _BATCH_BYTES:
                        break
        except (sqlite3.Error, MemoryError) as error:
            raise sqlite.store_error(self.path, error) from error
        return messages

    def waiting(self) -> Iterator[QueuedMessage]:
        """All of them, read a page at a time."""
        position = 0
        while messages := self.peek(256, position):
            position = messages[-1].position
            yield from messages

    def mark_dropped(self, command_id: str) -> None:
        """Have the writer refuse this command, unless it has read it already."""
        for message in self.waiting():
            if (envelope := message.envelope()).id == command_id:
                envelope.dropped = True
                update = f"UPDATE task SET data = ? WHERE id = ? AND {IS_WAITING}"
                try:
                    with self._lock:
                        self.db.execute(update, (pack(envelope), message.position))
                except sqlite3.Error as error:
                    raise sqlite.store_error(self.path, error) from error

    def span(self) -> range:
        """The positions that wait. They have no gaps, so this costs the same at any depth."""
        try:
            first, last = self.db.execute(
                f"SELECT (SELECT id FROM task WHERE {IS_WAITING} ORDER BY id LIMIT 1), "
                "(SELECT max(id) FROM task)"
            ).fetchone()
        except sqlite3.Error as error:
            raise sqlite.store_error(self.path, error) from error
        return range(0) if first is None else range(first, last + 1)

    def remove_through(self, position: int) -> None:
        """Not synced: if a power cut brings these back, the journal knows them by their ids."""
        try:
            with self._lock, self.db:
                self.db.executescript(
                    f"BEGIN IMMEDIATE; DELETE FROM task WHERE id <= {position:d}; "
                    f"INSERT INTO task VALUES ({position:d}, 'done', x'', 0); COMMIT"
                )
        except sqlite3.Error as error:
            raise sqlite.store_error(self.path, error) from error

    def shrink(self) -> None:
        """Give back the space that a backlog took, once it is gone."""
        try:
            if self.db.execute("PRAGMA freelist_count").fetchone()[0] > _SLACK_PAGES:
                with self._lock:
                    if not self.span():
                        self.db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise sqlite.store_error(self.path, error) from error

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds the bytes of messages that are done."""
        with self._lock:
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def is_stale(self) -> bool:
        return files.inode(self._name) != self._inode

    def close(self) -> None:
        self.db.close()
        os.close(self._wal)
        self._lock.close()

    def _is_over_limit(self, error: sqlite3.Error, size: int) -> bool:
        """SQLite says "full" for our limit and for the disk alike."""
        if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
            return False
        pages: int = self.db.execute("PRAGMA page_count").fetchone()[0]
        return (pages + 8) * _PAGE_BYTES + size * 1.01 >= self._limit_megabytes << 20
