"""Running a command's preparation in the caller, so that every way out keeps the promises."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import ContextVar
from sqlite3 import Connection
from typing import Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from soda_state.client.queries import Queries
from soda_state.client.transport import has_default_timeout, on_delay, still_queued
from soda_state.commands.base import Command, R
from soda_state.commands.receipt import Receipt, unwrap
from soda_state.core.error_mapping import explain, valid_unicode
from soda_state.core.preparation import PreparationContext, wait_is_over
from soda_state.core.registry import open_envelope, preparation_of
from soda_state.db import receipts
from soda_state.errors import Failed, StillQueued, StoreError
from soda_state.git import index_lock
from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.queue.message import Envelope, Preparation, seal
from soda_state.queue.preparations import PreparationRecord
from soda_state.system import faults

T = TypeVar("T")

on_progress: ContextVar[Callable[[str], object] | None] = ContextVar("on_progress", default=None)
"""An interface sets this to be told what a slow preparation is doing."""

_FAILURE_SECONDS = 10.0  # To get a failure's receipt, even when the caller's time is up.


class LocalSide(Protocol):
    """What a preparation needs of the local transport."""

    project: Project
    queries: Queries

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt: ...

    def call_prepared(self, envelope: Envelope, timeout_seconds: float) -> Receipt | None: ...

    def hand_over(self, record: PreparationRecord) -> None: ...

    def catch_up(self, timeout_seconds: float) -> None: ...

    def wait_until(self, answer: Callable[[], T | None], seconds: float) -> T | None: ...


def prepare_and_call(
    transport: LocalSide, envelope: Envelope, timeout_seconds: float, has_worker: bool
) -> Receipt:
    deadline = time.monotonic() + timeout_seconds
    record = _acquire_or_join(transport, envelope, timeout_seconds)
    if isinstance(record, Receipt):
        return record
    with closing(record):
        try:
            faults.point("preparation.recorded")
            transport.catch_up(deadline - time.monotonic())
            with transport.queries.connection() as db:
                receipt = _Preparation(transport, db, envelope, deadline, has_worker).to_receipt()
        except BaseException as error:
            if isinstance(error, Failed) and error.code == "backlog_full":
                record.remove()  # The caller is told that it was not accepted.
                raise
            # If it cannot be queued now, the record stays, and a writer queues it later.
            with suppress(Failed):
                transport.hand_over(record)
            if isinstance(error, StillQueued | StoreError):
                reason = error if isinstance(error, StoreError) else "The wait is over."
                raise still_queued(envelope.id, reason) from None
            raise
        record.remove()
    return receipt


def _acquire_or_join(
    transport: LocalSide, envelope: Envelope, seconds: float
) -> PreparationRecord | Receipt:
    """A repeat waits for the first caller's receipt, and takes over if that caller dies."""
    key = envelope.key()

    def attempt() -> PreparationRecord | Receipt | None:
        if (first := preparations.find(transport.project, key.id)) and first.key() != key:
            return Receipt.of_error(receipts.id_conflict(key), key.id, key.kind)
        record = PreparationRecord.acquire(transport.project, envelope)
        receipt = transport.queries.receipt(key)
        if record and receipt:
            record.remove()
            record.close()
        return receipt or record

    if (found := attempt() or transport.wait_until(attempt, seconds)) is None:
        raise still_queued(key.id, "Another process is preparing it.")
    return found


class _Preparation(PreparationContext):
    def __init__(
        self,
        transport: LocalSide,
        db: Connection,
        envelope: Envelope,
        deadline: float,
        has_worker: bool,
    ) -> None:
        super().__init__(transport.project, db, envelope)
        self.deadline, self.has_worker, self._transport = deadline, has_worker, transport
        self._began_after, _ = receipts.latest(db)
        self._whole_wait = self.seconds_left if has_default_timeout.get() else None

    def to_receipt(self) -> Receipt:
        try:
            command = open_envelope(self.envelope)
            (preparation_of(type(command)) or _wait_for_git)(command, self)
        except Exception as raised:
            error = explain(raised, self.project)
            if self.receipt is not None:
                self.warn(error.message)
            elif isinstance(error, StillQueued | StoreError):
                raise error from None
            else:
                error.message = valid_unicode(error.message)
                failure = Receipt.of_error(error, self.envelope.id, self.envelope.kind)
                self._send(Preparation(failure=failure), max(self.seconds_left, _FAILURE_SECONDS))
        while self.receipt is None:
            self.apply()
        self.receipt.warnings = [*self.receipt.warnings, *map(valid_unicode, self.warnings)]
        return self.receipt

    def apply(self, result: object = None) -> Receipt | None:
        faults.point("preparation.finished")
        warnings, self.warnings = [*map(valid_unicode, dict.fromkeys(self.warnings))], []
        encoded = msgspec.Raw(msgspec.msgpack.encode(result))
        receipt = self._send(
            Preparation(encoded, warnings, began_after=self._began_after), self.seconds_left
        )
        if receipt is None and not self.seconds_left:
            raise wait_is_over()
        return receipt

    def call(self, command: Command[R]) -> R:
        envelope = seal(command, None, self.actor)
        envelope.origin, envelope.remote = self.envelope.origin, self.envelope.remote
        receipt = self._transport.call(
            envelope, max(self.seconds_left, _FAILURE_SECONDS), is_new=True
        )
        result = unwrap(receipt, command)
        with self._transport.queries.connection() as db:  # After a restore, ours is the old file.
            receipts.refuse_if_restored(db, self._began_after)
        self.warnings += receipt.warnings
        return result

    def wait_until(self, answer: Callable[[], T | None], seconds: float | None = None) -> T | None:
        is_to_the_end = seconds is None or seconds >= self.seconds_left
        found = self._transport.wait_until(
            answer, self.seconds_left if is_to_the_end else seconds or 0
        )
        if found is None and is_to_the_end:
            raise wait_is_over()
        return found

    def restart_wait(self) -> None:
        if self._whole_wait is not None:
            self.deadline = time.monotonic() + self._whole_wait

    def report(self, progress: str, *, is_delay: bool = False) -> None:
        if show := on_progress.get() or (on_delay.get() if is_delay else None):
            show(progress)

    def _send(self, preparation: Preparation, seconds: float) -> Receipt | None:
        prepared = replace(self.envelope, preparation=preparation, accepted_at=time.time())
        self.receipt = self._transport.call_prepared(prepared, seconds)
        return self.receipt


def _wait_for_git(command: object, ctx: PreparationContext) -> None:
    """For a change to Trace's tasks, which has nothing else to prepare."""
    from soda_state.trackers.trace import git_lock

    def is_free() -> bool | None:
        return git_lock.obstacle(ctx.project, ctx.root) is None or None

    ctx.report(f"Waiting for git to finish in {ctx.root}")
    ctx.wait_until(is_free, index_lock.FOREIGN_LOCK_SECONDS)
    if obstacle := git_lock.obstacle(ctx.project, ctx.root):
        raise obstacle
