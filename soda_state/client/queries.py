"""Reading a project's state in the caller's own process."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from soda_state.commands.base import Query
from soda_state.commands.receipt import Receipt
from soda_state.db import pending_files, plugin_versions, task_export
from soda_state.db.connection import NeedsMigration, Reader
from soda_state.db.read_transaction import ReadTransaction
from soda_state.db.receipts import find_receipt
from soda_state.errors import Busy
from soda_state.project.folder import Project
from soda_state.queue.message import Envelope, Key
from soda_state.queue.storage import QueueFile
from soda_state.system import sqlite
from soda_state.system.pool import Pool

_RETRIES = 2


class Queries:
    def __init__(self, project: Project, queues: Pool[QueueFile]) -> None:
        self._project, self._queues = project, queues
        self._readers = Pool(lambda: Reader(project.database))

    def is_migrated(self) -> bool:
        try:
            with self._readers.borrow():
                return True
        except NeedsMigration:
            return False

    def waiting(self) -> range:
        """The positions in the queue that the writer has not finished with."""
        with self._queues.borrow() as queue:
            return queue.span()

    def id_at(self, position: int) -> str | None:
        with self._queues.borrow() as queue:
            found = queue.peek(1, after=position - 1)
        return found[0].envelope().id if found and found[0].position == position else None

    def receipt(self, key: Key) -> Receipt | None:
        try:
            with self._readers.borrow() as reader:
                receipt = find_receipt(reader.db, key)
                if receipt is not None:
                    pending_files.publish(reader.db)
                return receipt
        except NeedsMigration:
            return None
        except sqlite3.Error as error:
            raise sqlite.store_error(self._project.database, error) from error

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._readers.borrow() as reader:
            yield reader.db

    def has_receipt(self, command_id: str) -> bool:
        return self.receipt(Key(command_id, "", b"")) is not None

    def has_migrated(self, plugin: str) -> bool:
        with self._readers.borrow() as reader:
            return plugin_versions.is_current(reader.db, plugin)

    def is_exporting(self) -> bool:
        """Whether a command has committed whose reply waits for the tracker's files."""
        with self._readers.borrow() as reader:
            return task_export.due(reader.db) >= task_export.Due.NOW

    def tracker(self) -> str | None:
        """The tracker's name, once a command has chosen one."""
        with self._readers.borrow() as reader:
            row = reader.db.execute("SELECT name FROM tracker").fetchone()
        return row[0] if row else None

    def answer(
        self, query: Query[Any], envelope: Envelope, on_intake: Callable[[], None] | None = None
    ) -> Receipt:
        """`on_intake` is called if the query saw changes to tasks that the writer has not seen."""
        # A query changes nothing, so it is simply asked again if its git or `trc` is killed.
        for _ in range(_RETRIES):
            try:
                return self._answer_once(query, envelope, on_intake)
            except Busy as error:
                if error.code != "child_killed":
                    raise
        return self._answer_once(query, envelope, on_intake)

    def _answer_once(
        self, query: Query[Any], envelope: Envelope, on_intake: Callable[[], None] | None
    ) -> Receipt:
        from soda_state.core.context import QueryContext
        from soda_state.core.error_mapping import explain
        from soda_state.core.registry import handler_of

        try:
            with (
                self._readers.borrow() as reader,
                closing(ReadTransaction(reader.db, self._project.memory)) as snapshot,
            ):
                snapshot.begin()
                ctx = QueryContext(self._project, reader.db, envelope, snapshot)
                result = handler_of(type(query)).function(query, ctx)
        except Exception as error:
            raise explain(error, self._project) from None
        if on_intake and ctx.has_unsaved_intake:
            on_intake()
        return Receipt(envelope.id, envelope.kind, "applied", None, result, None, ctx.warnings)

    def close(self) -> None:
        self._readers.close()
