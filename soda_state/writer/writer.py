"""Taking commands from the queue a batch at a time: apply, commit, answer, acknowledge."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain

from huey import Huey
from huey.api import Task

from soda_state.core.error_mapping import explain
from soda_state.db.connection import format_of
from soda_state.errors import Busy, Failed, SodaError, StoreError, ToolMissing
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue.huey_app import KeepingStorage, MessagePackSerializer
from soda_state.queue.message import TASK_MODULE, TASK_NAME, Envelope, pack, unpack
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QUEUE_NAME
from soda_state.system import faults, processes, sqlite
from soda_state.writer import file_commit
from soda_state.writer.batch import Batch
from soda_state.writer.events import log_outcome
from soda_state.writer.outcome import Outcome
from soda_state.writer.poison import MAX_STRIKES, Strikes
from soda_state.writer.stores import Stores

BATCH_SIZE = 1024
MAX_OWED = 128
PRUNE_EVERY_COMMANDS = 1000
RETRY_DELAYS_SECONDS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 2)


def _execute(task: Task) -> None:
    # Not Huey.execute, whose check for revocation would lock the queue for every task.
    task.execute()


class Writer:
    """Use it only while holding the project's lock, and call `resume` after each taking of it.

    Its methods raise `StoreError` when nothing can be written, and `ToolMissing` for a command
    that `may_fail` says to leave for a better equipped writer. Either way, nothing is lost.
    """

    def __init__(self, project: Project, log: Log, *, immediate: bool = False) -> None:
        self.may_fail: Callable[[Envelope], bool] = lambda envelope: True
        self.is_stopping: Callable[[], bool] = lambda: False
        self.is_in_a_stream = False  # The last batch was a few commands for which nobody waits.
        self._project, self._log = project, log
        self._notifier = Notifier(project)
        self._batch: Batch | None = None
        self._singles = 0  # So many commands get a batch each, to find the one at fault.
        self._is_time_to_prune = False
        self._retries = 0  # Of the first command in the queue.
        self._refusal: tuple[str, SodaError] | None = None
        with self._explained():
            self.stores = Stores(project)
            self._strikes = Strikes(project.runtime / "in-hand")
        self._storage = KeepingStorage(QUEUE_NAME, self.stores.queue)
        self._huey = Huey(
            QUEUE_NAME,
            results=False,
            immediate=immediate,
            serializer=MessagePackSerializer(),
            storage_class=lambda name: self._storage,
        )
        self._task = self._huey.task(name=TASK_NAME, __module__=TASK_MODULE)(self._apply).task_class

    def resume(self) -> None:
        """Deal with whatever the last writer left half done."""
        with self._explained():
            format_of(self.stores.db, self._project.database)
            processes.wait_for_orphan(self._project.child_record)
            self._warn(file_commit.recover(self.stores.db, self._project.runtime))
            self._retries, self._refusal = 0, None
            self._singles = self._strikes.read()

    @property
    def owes_acknowledgement(self) -> bool:
        return bool(self._storage.owed)

    def step(self, *, may_owe: bool = False) -> bool:
        """Work on the next batch. False means that the queue was empty.

        Callers have their receipts by letter, and want the queue's lock for their next command.
        With `may_owe`, theirs stay in the queue until many can go at once, or until `acknowledge`.
        """
        messages = self._storage.reserve_many(1 if self._singles else BATCH_SIZE)
        self.is_in_a_stream = False
        if not messages:
            return False
        tasks = (self._read(message.data) for message in messages)
        if done := self._run(tasks, len(messages), _execute):
            self._storage.ack_later(messages[0].position, messages[len(done) - 1].position)
            callers = sum(outcome.envelope.reply_to is not None for outcome in done)
            self.is_in_a_stream = not callers and 1 < len(done) == len(messages) < BATCH_SIZE // 8
            if may_owe and callers == len(done) and len(self._storage.owed) < MAX_OWED:
                self._notifier.notify_watchers()
            else:
                self.acknowledge()
        if self._is_time_to_prune:
            self._prune()
        return True

    def acknowledge(self) -> None:
        if owed := self._storage.owed:
            self._storage.ack(owed[-1])
            faults.point("batch.acknowledged")
            self._notifier.notify_watchers()

    def apply_immediately(self, envelope: Envelope) -> None:
        """Huey's immediate mode: the same bytes and the same batch, without the queue."""
        while not self._run([self._huey.deserialize_task(pack(envelope))], 1, self._huey.enqueue):
            pass
        self._notifier.notify_watchers()

    def is_stale(self) -> bool:
        return self.stores.is_stale()

    def close(self) -> None:
        self._strikes.close()
        self.stores.close()

    def _prune(self) -> None:
        """Whoever writes keeps the journal bounded, so that it takes no worker."""
        from soda_state.handlers.upkeep import overdue

        self._is_time_to_prune = False
        with self._explained():
            prune = overdue(self._project, self.stores.db)
        if prune is not None:
            self._run([self._read(pack(prune))], 1, _execute)

    def _read(self, data: bytes) -> Task:
        """`Huey.deserialize_task`, without its detour through a message of fifteen fields."""
        envelope = unpack(data)
        return self._task((envelope,), None, envelope.id)

    def _apply(self, envelope: Envelope) -> None:
        """The Huey task."""
        assert self._batch is not None
        refusal = self._refusal
        self._batch.apply(envelope, refusal[1] if refusal and refusal[0] == envelope.id else None)

    def _run(
        self, tasks: Iterable[Task], size: int, execute: Callable[[Task], object]
    ) -> list[Outcome]:
        """Apply as many of the tasks as fit in one batch, and give their outcomes."""
        rest = iter(tasks)
        first = next(rest)
        self._check_strikes(first.id)
        self._strikes.begin(first.id, size)
        try:
            with (
                self._explained(),
                closing(Batch(self.stores, self._can_fail, self.acknowledge)) as batch,
            ):
                self._batch = batch
                for task in chain([first], rest):
                    execute(task)
                    if batch.is_full or self.is_stopping():
                        break
                trouble = self._commit(batch)
        finally:
            self._batch = None
            self._strikes.end()
        if trouble is not None:
            self._cope(trouble, first.id, len(batch.outcomes))
            return []
        faults.point("batch.committed")
        self._retries, self._refusal = 0, None
        self._singles = max(self._singles - 1, 0)
        self._is_time_to_prune |= batch.seq % PRUNE_EVERY_COMMANDS < len(batch.new)
        self._answer(batch.outcomes)
        return batch.outcomes

    def _commit(self, batch: Batch) -> SodaError | None:
        if isinstance(batch.held_up, StoreError) or not batch.outcomes:
            return batch.held_up
        try:
            warnings = batch.commit()
        except Exception as error:
            return explain(error, self._project)
        self._warn(warnings)
        return None

    def _cope(self, trouble: SodaError, first_id: str, size: int) -> None:
        """A batch came to nothing. Decide how its first command is tried next."""
        if isinstance(trouble, StoreError | ToolMissing):
            trouble.command_id = first_id
            raise trouble
        if isinstance(trouble, Busy) and self._retries < len(RETRY_DELAYS_SECONDS):
            time.sleep(RETRY_DELAYS_SECONDS[self._retries])
            self._retries += 1
        elif size > 1:
            self._singles = size
        elif self._refusal is None:
            self._refusal, self._singles = (first_id, trouble), max(self._singles, 1)
        else:
            raise StoreError("store_unavailable", f"No receipt can be written: {trouble}")

    def _can_fail(self, envelope: Envelope, error: SodaError) -> bool:
        if isinstance(error, ToolMissing):
            return self.may_fail(envelope)
        is_first = self._batch is not None and not self._batch.outcomes
        return is_first and self._retries >= len(RETRY_DELAYS_SECONDS)

    def _check_strikes(self, command_id: str) -> None:
        if self._strikes.against(command_id) >= MAX_STRIKES:
            message = (
                f"{MAX_STRIKES} writers in a row died while applying this command, so it was set "
                "aside. Check whether part of it took effect before you retry it."
            )
            self._refusal = (command_id, Failed("kills_writer", message))

    def _answer(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.envelope.reply_to:
                self._notifier.reply(outcome.envelope.reply_to, outcome.receipt)
        for outcome in outcomes:
            log_outcome(self._log, self._project.id, outcome)

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self._log.warning("file.not_updated", project=self._project.id, warnings=[warning])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Outside a command's own work, any failure is one of the store."""
        try:
            yield
        except StoreError:
            raise
        except SodaError as error:
            raise StoreError(error.code, error.message) from error
        except Exception as error:
            raise sqlite.store_error(self._project.database, error) from error
