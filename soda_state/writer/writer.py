"""The writer's stages, a batch at a time: reserve, apply, commit, notify, acknowledge."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import TYPE_CHECKING

from soda_state.commands.journal import DropCommand
from soda_state.commands.receipt import Receipt
from soda_state.core.error_mapping import explain
from soda_state.db.connection import format_of
from soda_state.db.pending_files import PendingFile
from soda_state.db.receipts import Outcome
from soda_state.errors import CannotRunHere, SodaError, StoreError
from soda_state.git import locks
from soda_state.log import Log
from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.queue.message import Envelope
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QueuedMessage
from soda_state.system import clock, faults, processes, sqlite
from soda_state.writer.batch import Batch
from soda_state.writer.commit_delay import CommitDelay
from soda_state.writer.events import Events
from soda_state.writer.exporter import Exporter
from soda_state.writer.poison import CrashCounter
from soda_state.writer.retention import Retention
from soda_state.writer.retry import BATCH_SIZE, RetryPolicy
from soda_state.writer.stores import Stores

if TYPE_CHECKING:
    from soda_state.queue.huey_app import SodaHuey

MAX_UNACKNOWLEDGED = 128
ABANDONED_POLL_SECONDS = 0.5


class Writer:
    """Use it only while holding the project's lock, and call `recover` after each taking of it.

    Its methods raise `StoreError` when nothing can be written, and `CannotRunHere` for a command
    that is left for a better equipped writer. Either way, nothing is lost.

    Commands are executed through `huey`. An inline writer may give none, to avoid importing it.
    """

    def __init__(self, project: Project, log: Log, huey: "SodaHuey | None" = None) -> None:
        self.retries = RetryPolicy()
        self.is_stopping: Callable[[], bool] = lambda: False
        self.is_in_a_stream = False  # The last batch was a few commands for which nobody waits.
        self.commit_delay: CommitDelay | None = None  # What the next batch might wait for.
        self.unacknowledged = range(0)  # Positions in the queue whose commands have ended.
        self.preparing = 0  # How many callers were preparing a command, at the last scan.
        self._project, self._huey, self._next_scan = project, huey, 0.0
        self._events, self._notifier = Events(log, project.id), Notifier(project)
        with self._as_store_error():
            self.stores = Stores(project)
            self._crashes = CrashCounter(project.runtime / "in-flight")
        self.retention = Retention(project, self.stores.db)
        self.exporter = Exporter(self.stores)

    def recover(self) -> None:
        """Deal with whatever the last writer left half done."""
        with self._as_store_error():
            format_of(self.stores.db, self._project.database)
            processes.wait_for_orphan(self._project.child_record)
            locks.clear_left_behind(self._project)
            self._publish(self.stores.files.recover())
            self.retries.reset(one_by_one=self._crashes.load())

    def step(self, *, may_defer_acknowledgement: bool = False) -> bool:
        """Take the next batch through every stage. False means that the queue was empty.

        Callers that were sent their receipts want the queue's lock for their next command. So a
        worker leaves their messages until many can go at once, or until it calls `acknowledge`.
        """
        self.is_in_a_stream, self.commit_delay = False, None
        messages = self._reserve()
        if not messages:
            return False
        try:
            ended = self._process(map(QueuedMessage.envelope, messages), len(messages))
        except CannotRunHere:
            self._process_drops()
            raise
        if ended:
            first = self.unacknowledged.start or messages[0].position
            self.unacknowledged = range(first, messages[len(ended) - 1].position + 1)
            callers = sum(outcome.envelope.reply_to is not None for outcome in ended)
            self.is_in_a_stream = not callers and 1 < len(ended) == len(messages) < BATCH_SIZE // 8
            may_defer = may_defer_acknowledgement and callers == len(ended)
            if may_defer and len(self.unacknowledged) < MAX_UNACKNOWLEDGED:
                self._notifier.notify_watchers()
            else:
                self.acknowledge()
        if self.retention.is_due:
            self.prune()
        return True

    def acknowledge(self) -> None:
        """Remove the messages whose commands have ended. Any that a crash brings back is known."""
        if self.unacknowledged:
            self.stores.queue.remove_through(self.unacknowledged[-1])
            self.unacknowledged = range(0)
            with self._after_commit("acknowledge"):
                self._notifier.notify_watchers()
                faults.point("batch.acknowledged")

    def apply_now(self, envelope: Envelope) -> Outcome:
        """Apply one command that is not in the queue."""
        while not (ended := self._process([envelope], 1)):
            pass
        self._notifier.notify_watchers()
        return ended[0]

    def prune(self) -> None:
        with self._as_store_error():
            command = self.retention.command()
        if command is not None:
            receipt = self.apply_now(command).receipt
            result = isinstance(receipt, Receipt) and receipt.result
            self.retention.pruned(result.removed if result else 0)

    def export_tasks(self) -> None:
        try:
            self.exporter.export()
        except Exception as error:
            self._events.file_not_updated(explain(error, self._project).message)

    def is_stale(self) -> bool:
        return self.stores.is_stale()

    def close(self) -> None:
        self._crashes.close()
        self.stores.close()

    def _reserve(self) -> list[QueuedMessage]:
        with self._as_store_error():
            faults.point("batch.before_reserve")
            if time.monotonic() >= self._next_scan:
                self._next_scan = time.monotonic() + ABANDONED_POLL_SECONDS
                self.preparing = preparations.hand_over_abandoned(self._project, self.stores.queue)
            return self.stores.queue.peek(self.retries.batch_size, self.unacknowledged.stop - 1)

    def _process(self, envelopes: Iterable[Envelope], most: int) -> list[Outcome]:
        """Apply, commit and notify as many as fit in one batch. None, if it is to be retried."""
        rest = iter(envelopes)
        first = next(rest)
        if poisoned := self._crashes.begin(first.id, most):
            self.retries.refuse(first.id, poisoned)
        try:
            with (
                self._as_store_error(),
                closing(Batch(self.stores, self.retries, self._events)) as batch,
            ):
                self._apply(batch, chain([first], rest))
                commit_began = time.monotonic()
                committed = self._commit(batch)
        finally:
            self._crashes.end()
        if isinstance(committed, SodaError):
            self.retries.batch_failed(committed, first, len(batch.outcomes) + bool(batch.error))
            return []
        self.retries.batch_committed()
        self.retention.count(batch.seq, len(batch.new))
        with self._after_commit("commit"):
            faults.point("batch.committed")
        if committed:
            self._publish(committed)
            with self._after_commit("notify"):
                seconds = time.monotonic() - commit_began
                self.commit_delay = CommitDelay(self.stores.queue, batch.outcomes, seconds)
        with self._after_commit("export"):
            if self.exporter.schedule():
                self.export_tasks()
        self._notify(batch.outcomes)
        return batch.outcomes

    def _apply(self, batch: Batch, envelopes: Iterable[Envelope]) -> None:
        for envelope in envelopes:
            if not batch.admit(envelope):
                break
            if not batch.outcomes and batch.may_run_programs:
                self.acknowledge()  # It may be slow, and those before it are done.
                # An earlier try that raised may have left its child running.
                processes.wait_for_orphan(self._project.child_record)
            if self._huey is None:
                batch.apply(envelope)
            else:
                self._huey.execute_command(envelope, batch.apply)
            if self.is_stopping():
                break

    def _commit(self, batch: Batch) -> list[PendingFile] | SodaError:
        try:
            return batch.commit()
        except Exception as raised:
            error = explain(raised, self._project)
            if error is not raised and error.code == "internal":
                self._events.internal_error("commit", raised)
            return error

    def _publish(self, pending: list[PendingFile]) -> None:
        for file in pending:
            with self._after_commit("publish"):
                if warning := self.stores.files.publish(file):
                    self._events.file_not_updated(warning)
                faults.point("rewrite.renamed")

    def _notify(self, outcomes: list[Outcome]) -> None:
        """A caller whose reply cannot be sent finds its receipt in the journal."""
        for outcome in outcomes:
            if outcome.envelope.reply_to:
                try:
                    self._notifier.reply(outcome.envelope.reply_to, outcome.receipt)
                except Exception as error:
                    self._events.internal_error("notify", error, outcome.envelope)
        now = clock.timestamp(time.time())
        for outcome in outcomes:
            self._events.command_ended(outcome, now)
        with self._after_commit("notify"):
            if self._huey is not None:
                self._huey.signal_ended(
                    (o.envelope, o.receipt)
                    for o in outcomes
                    if isinstance(o.receipt, Receipt) and not o.is_repeat
                )
            faults.point("batch.notified")

    def _process_drops(self) -> None:
        """A drop changes only the journal, so it need not wait behind a blocked command."""
        for envelope in map(QueuedMessage.envelope, self.stores.queue.peek(BATCH_SIZE)):
            if envelope.dropped or envelope.kind == DropCommand.kind:
                self.apply_now(envelope)

    @contextmanager
    def _after_commit(self, stage: str) -> Iterator[None]:
        """The commands have taken effect, so an error is logged and the queue moves on."""
        try:
            yield
        except Exception as error:
            self._events.internal_error(stage, error)

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        """Outside a command's own work, any failure is one of the store."""
        try:
            yield
        except StoreError:
            raise
        except SodaError as error:
            raise StoreError(error.code, error.message) from error
        except Exception as error:
            raise sqlite.store_error(self._project.database, error) from error
