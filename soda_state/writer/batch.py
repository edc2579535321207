"""Neighbouring commands in one transaction: each all or nothing, and receipts with effects."""

import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from soda_state.commands.base import Command
from soda_state.commands.receipt import Receipt
from soda_state.core.context import CommandContext
from soda_state.core.error_mapping import explain
from soda_state.core.registry import handler_of, open_envelope
from soda_state.core.staged_files import StagedChanges
from soda_state.db.receipts import find_receipt, id_conflict
from soda_state.errors import Busy, Rejected, SodaError, StoreError, ToolMissing
from soda_state.queue.message import ABOVE_NEW_IDS, Envelope, Key
from soda_state.system import clock, faults
from soda_state.system.pool import Resource
from soda_state.writer import file_commit
from soda_state.writer.outcome import INSERT_RECEIPT, Outcome
from soda_state.writer.stores import Stores

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")
D = TypeVar("D", bound=StagedChanges)
S = TypeVar("S", bound=Resource)

_WHERE_WE_ARE = f"""
    SELECT (SELECT coalesce(max(seq), 0) FROM receipts),
        (SELECT coalesce(max(id), '') FROM receipts WHERE id < '{ABOVE_NEW_IDS}')
"""


class _Postponed(BaseException):
    """The command needs a batch of another kind. Not an Exception, so no handler catches it."""


class Batch:
    """Holds database commands, or commands that share one draft, or one command with effects.

    They never mix, or a reader could see a later command's file before an earlier one's row.
    """

    def __init__(
        self,
        stores: Stores,
        can_fail: Callable[[Envelope, SodaError], bool],
        before_alone: Callable[[], None] = lambda: None,
    ) -> None:
        self.project, self.queue = stores.project, stores.queue
        self.db: sqlite3.Connection = stores.db
        self.outcomes: list[Outcome] = []
        self.is_full = False
        self.held_up: SodaError | None = None  # Why the next command cannot be applied now.
        self._stores, self._db, self._can_fail = stores, stores.db, can_fail
        self._before_alone = before_alone
        self._draft: tuple[Hashable, StagedChanges] | None = None
        self._used_draft = self._has_recalled = False
        self._kept_changes = 0
        self.new: dict[str, Outcome] = {}  # The outcomes that are not repeats, by id.
        self._db.begin()
        self.seq, self._last_made_id = self.db.execute(_WHERE_WE_ARE).fetchone()

    def apply(self, envelope: Envelope, refusal: SodaError | None = None) -> None:
        """Add the command's outcome, or end the batch before it. Never raises."""
        try:
            self.outcomes.append(self._settle(envelope, refusal))
        except _Postponed:
            self.is_full = True
        except Exception as error:
            self.is_full, self.held_up = True, explain(error, self.project)

    def commit(self) -> list[str]:
        """Make the effects and their receipts last. Gives warnings that concern the whole batch."""
        finished_at = clock.timestamp(time.time())
        self.db.executemany(INSERT_RECEIPT, [new.as_row(finished_at) for new in self.new.values()])
        faults.point("batch.before_commit")
        if self._draft and (files := self._draft[1].save()):
            return file_commit.commit_with_files(self._db, files, self.project.runtime)
        self.db.commit()
        return []

    def close(self) -> None:
        self.db.rollback()
        self._db.changes = []
        if self._draft:
            self._draft[1].close()

    def _settle(self, envelope: Envelope, refusal: SodaError | None) -> Outcome:
        key = envelope.key()
        if key.id in self.new:
            raise _Postponed  # Its twin must be in the journal first.
        wait_ms = _milliseconds(max(time.time() - envelope.accepted_at, 0))
        is_surely_new = self._last_made_id < key.id < ABOVE_NEW_IDS
        earlier = None if is_surely_new else find_receipt(self.db, key)
        if earlier is not None and earlier.seq is None:
            # The id is another command's. This one is journalled, payload and all, under an alias.
            refusal = id_conflict(key)
            key = Key(f"{key.id}~{key.fingerprint.hex()[:8]}", key.kind, key.fingerprint)
            if key.id in self.new:
                raise _Postponed
            earlier = find_receipt(self.db, key)
        if earlier is not None:
            earlier.id = envelope.id
            return Outcome(envelope, key, earlier, wait_ms, is_repeat=True)
        started = time.perf_counter()
        ctx = CommandContext(self, envelope)
        receipt = self._refuse(envelope, refusal) if refusal else self._attempt(envelope, ctx)
        if not self.outcomes:  # Only the first of a batch can have intents.
            self._forget_intents(key, receipt)
        receipt.seq = self.seq = self.seq + 1
        duration_ms = _milliseconds(time.perf_counter() - started)
        outcome = self.new[key.id] = Outcome(envelope, key, receipt, wait_ms, duration_ms, ctx.now)
        return outcome

    def _attempt(self, envelope: Envelope, ctx: CommandContext) -> Receipt:
        self._used_draft = False
        self._kept_changes = len(self._db.changes)
        try:
            command = open_envelope(envelope)
            if not isinstance(command, Command):
                raise Rejected("invalid", f"{envelope.kind} is a query, which is never queued.")
            handler = handler_of(type(command))
            if handler.alone:
                self.alone()
            result = handler.function(command, ctx)
        except _Postponed:
            self._undo()
            raise
        except Exception as raised:
            error = explain(raised, self.project)
            if isinstance(error, StoreError):
                raise error from raised
            self._undo()
            if isinstance(error, Busy | ToolMissing) and not self._can_fail(envelope, error):
                raise error from raised
            return self._refuse(envelope, error)
        if self._draft:
            self._draft[1].keep()
            self.is_full |= not self._used_draft
        return Receipt(envelope.id, envelope.kind, "applied", None, result, None, ctx.warnings)

    def _forget_intents(self, key: Key, receipt: Receipt) -> None:
        found = self.db.execute("DELETE FROM intents WHERE command = ?", (_intent_owner(key),))
        if found.rowcount and receipt.error and not self._has_recalled:
            receipt.status = "failed"
            receipt.error.message += " An earlier attempt was cut short, and may have taken effect."

    def _refuse(self, envelope: Envelope, error: SodaError) -> Receipt:
        # Messages quote paths and programs' output, which need not be valid Unicode.
        error.message = error.message.encode(errors="backslashreplace").decode()
        return Receipt.of_error(error, envelope.id, envelope.kind)

    def _undo(self) -> None:
        # Some errors make SQLite roll back the whole transaction by itself.
        if len(self._db.changes) > self._kept_changes or not self.db.in_transaction:
            self._db.redo(self._db.changes[: self._kept_changes])
            self.is_full = True  # Or a run of such commands would redo it again and again.
        if self._draft:
            self._draft[1].undo()

    # What handlers reach through `Writing`.

    def alone(self) -> None:
        if self.outcomes:
            raise _Postponed
        self._before_alone()
        self.is_full = True

    def draft(self, name: Hashable, create: Callable[[], D]) -> D:
        if self._draft is None and not self.outcomes:
            self._draft = (name, create())
        if self._draft is None or self._draft[0] != name:
            assert self.outcomes, "a command may use one draft"
            raise _Postponed
        self._used_draft = True
        draft: Any = self._draft[1]
        return draft  # type: ignore[no-any-return]

    def resource(self, name: Hashable, create: Callable[[], S]) -> S:
        return self._stores.resource(name, create)

    def recall(self, key: Key, step: str, shape: type[T]) -> T | None:
        self.alone()
        self._has_recalled = True
        row = self.db.execute(
            "SELECT intent FROM intents WHERE command = ? AND step = ?", (_intent_owner(key), step)
        ).fetchone()
        return msgspec.msgpack.decode(row[0], type=shape) if row else None

    def note_intent(self, key: Key, step: str, intent: object) -> None:
        self.db.execute(
            "INSERT INTO intents VALUES (?, ?, ?)",
            (_intent_owner(key), step, msgspec.msgpack.encode(intent)),
        )

    def commit_so_far(self) -> None:
        self.alone()
        self.queue.sync()  # Or a power cut could keep half an effect and lose its command.
        faults.point("intent.before_commit")
        self.db.commit()
        faults.point("intent.committed")
        self._db.begin()
        self._kept_changes = 0


def _milliseconds(seconds: float) -> float:
    return int(seconds * 1e6) / 1000


def _intent_owner(key: Key) -> bytes:
    return key.fingerprint + key.id.encode()
