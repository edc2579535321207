"""One batch's changes to `soda.db` and to files, with a savepoint for each command."""

import sqlite3
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from soda_state.core.registry import Effect, Handler
from soda_state.core.staged_files import StagedChanges
from soda_state.db import intents
from soda_state.db.pending_files import PendingFile
from soda_state.project.checkouts import Location
from soda_state.queue.message import Key
from soda_state.system import faults
from soda_state.system.pool import Resource
from soda_state.writer.stores import Stores

D = TypeVar("D", bound=StagedChanges)
S = TypeVar("S", bound=Resource)


class Transaction:
    def __init__(self, stores: Stores) -> None:
        self.project, self.queue = stores.project, stores.queue
        self.db: sqlite3.Connection = stores.db
        self.may_commit_early = False
        self.memo: dict[str, Any] = {}
        self.locations: dict[str | None, Location] = {}
        self._stores, self._db = stores, stores.db
        self._effect: Effect | None = None
        self._staged: dict[Hashable, Any] = {}
        self._in_use: list[StagedChanges] = []  # By the command in flight.
        self._is_empty = True  # The first command needs no savepoint.
        self._has_savepoint = self._has_staged_files = False
        self._changes = 0
        self._db.execute("BEGIN")

    def begin_command(self, handler: Handler) -> None:
        self._effect, self._changes = handler.effect, self._db.total_changes
        self._has_savepoint = handler.savepoint and not self._is_empty
        if self._has_savepoint:
            self._db.execute("SAVEPOINT command")
        self._db.is_in_handler = True

    def keep_command(self) -> None:
        self._db.is_in_handler = self._is_empty = False
        while self._in_use:
            self._in_use.pop().keep()
        if self._has_savepoint:
            self._db.execute("RELEASE command")

    def undo_command(self) -> bool:
        """False if the commands before it were undone too, as some errors make SQLite do."""
        self._db.is_in_handler = False
        while self._in_use:
            self._in_use.pop().undo()
        if self._is_empty:
            self._db.rollback()
            self._db.execute("BEGIN")
        elif self._has_savepoint and self._db.in_transaction:
            self._db.execute("ROLLBACK TO command")
            self._db.execute("RELEASE command")
        elif self._db.total_changes != self._changes:
            self._db.rollback()
        return self._db.in_transaction

    def remove_intents(self, key: Key) -> bool:
        self._is_empty = False
        return intents.remove(self._db, key)

    def save_staged(self) -> list[PendingFile]:
        """Gives the files to rename after the commit."""
        faults.point("batch.before_commit")
        pending = []
        if rewrites := [rewrite for staged in self._staged.values() for rewrite in staged.save()]:
            self._has_staged_files = True
            pending = self._stores.files.stage(rewrites)
        return pending

    def commit(self) -> None:
        self._db.commit()
        self._has_staged_files = False

    def close(self) -> None:
        self._db.is_in_handler = False
        self._db.rollback()
        for staged in self._staged.values():
            staged.close()
        if self._has_staged_files:
            self._stores.files.recover()

    # What handlers reach through `CommandContext`.

    def staged(self, name: Hashable, create: Callable[[], D]) -> D:
        assert self._effect is not Effect.DATABASE, "this handler declares that it changes no file"
        if name not in self._staged:
            self._staged[name] = create()
        staged: D = self._staged[name]
        if staged not in self._in_use:
            self._in_use.append(staged)
        return staged

    def resource(self, name: Hashable, create: Callable[[], S]) -> S:
        return self._stores.resource(name, create)

    def require_alone(self) -> None:
        assert self.may_commit_early, (
            "only a handler that runs alone may commit early or run a program"
        )

    def commit_early(self) -> None:
        self.require_alone()
        self.queue.sync()  # Or a power cut could keep half an effect and lose its command.
        faults.point("intent.before_commit")
        was_in_handler, self._db.is_in_handler = self._db.is_in_handler, False
        self._db.commit()
        self._db.execute("BEGIN")
        self._db.is_in_handler = was_in_handler
        faults.point("intent.committed")
