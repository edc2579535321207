"""The local transport. Commands go into `queue.db`; receipts come by socket or from the journal."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from soda_state.client.queries import Queries
from soda_state.client.transport import still_queued
from soda_state.client.upgrading import too_old
from soda_state.client.waiting import POLL_SECONDS, GaveUp, Waiter, receipt_unless_lost
from soda_state.commands.base import KINDS, Query, WaitingQuery
from soda_state.commands.receipt import Receipt, Stale
from soda_state.core.context import HOOK_RECORD_VARIABLE, WRITER_CHILD_VARIABLE
from soda_state.core.registry import open_envelope
from soda_state.errors import Rejected, SodaError, StillQueued, StoreError
from soda_state.project.folder import Project, Roots
from soda_state.queue import preparations
from soda_state.queue.message import Envelope, Key, Preparation, pack, seal
from soda_state.queue.notifier import Notifier, read_reply_datagram
from soda_state.queue.preparations import PreparationRecord
from soda_state.queue.storage import QueueFile
from soda_state.system.pool import Pool
from soda_state.system.sockets import Listener
from soda_state.writer.inline import InlineWriter

if TYPE_CHECKING:
    from soda_state.queue.huey_app import SodaHuey

T = TypeVar("T")

MIGRATION_WAIT_SECONDS = 5.0
NO_WORKER = (
    "No worker is running, so submitted commands stay queued. They are applied by "
    "`soda-state worker`, by `soda-state queue wait`, or by the next command that waits."
)

# These commands ask which tracker is in use, but never write its file.
CHANGE_NO_TASK = ("message.send", "project.dismiss", "task.renew", "tracker.use")


class _Sent(NamedTuple):
    """A command that this caller has just queued, and waits for until the `deadline`."""

    envelope: Envelope
    position: int
    deadline: float


class LocalTransport:
    """`remote` marks all that passes through as a remote caller's, as the web server does."""

    def __init__(
        self,
        project: Project,
        checkout: Path | None,
        *,
        remote: bool = False,
        huey: "SodaHuey | None" = None,
    ) -> None:
        self.project, self.project_id, self.checkout = project, project.id, checkout
        self._checkout = None if checkout is None else str(checkout)
        self._remote = remote
        self._descends_from_writer = os.environ.get(WRITER_CHILD_VARIABLE) == project.id
        self._hook_record = os.environ.get(HOOK_RECORD_VARIABLE)
        self._notifier = Notifier(project)
        self._queues = Pool(lambda: QueueFile(project))
        self._listeners = Pool(self._notifier.caller_listener, delays_fork=False)
        self.queries = Queries(project, self._queues)
        self._inline = InlineWriter(project, huey)
        self._waiter = Waiter(self._inline, self.queries, self._notifier)
        self._submitted: dict[int, int] = {}  # Each thread's last position in the queue.
        self._has_read_journal = self._is_upgraded = False
        self._root: Roots | None = None

    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        self._upgrade(MIGRATION_WAIT_SECONDS)
        if not is_new and (earlier := self.queries.receipt(envelope.key())):
            return earlier
        if not is_new and self._joins_preparation(envelope):
            return Receipt(envelope.id, envelope.kind, "queued", None, None, None)
        with self._queues.borrow() as queue:
            self._submitted[threading.get_ident()] = self._put(queue, envelope)
            served = self._notifier.wake_worker()
            _sync(queue, envelope)
        if served or self._is_inside_writer():
            return Receipt(envelope.id, envelope.kind, "queued", None, None, None)
        self._notifier.notify_watchers()
        return Receipt(envelope.id, envelope.kind, "queued", None, None, None, [NO_WORKER])

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt:
        self._refuse_inside_writer()
        self._upgrade(min(timeout_seconds, MIGRATION_WAIT_SECONDS))
        # The first read also refuses a database that we cannot read, before anything is queued.
        must_read = not (is_new and self._has_read_journal)
        if must_read and (earlier := self.queries.receipt(envelope.key())):
            self._recover_dead_writer()
            return earlier
        self._has_read_journal = True
        is_slow = _is_prepared(envelope) or self._must_wait_for_git(envelope)
        if is_slow and (is_new or not self._is_queued(envelope.id)):
            from soda_state.client.preparing import prepare_and_call

            # An idle worker must wake, to queue this command if we die while we prepare it.
            has_worker = self._notifier.wake_worker()
            return prepare_and_call(self, self._stamp(envelope), timeout_seconds, has_worker)
        if _is_prepared(envelope):  # Should the queued one prove stale, its caller is gone.
            envelope.preparation = Preparation()
        return receipt_of_unprepared(self._queue_and_wait(envelope, timeout_seconds))

    def wait(self, key: Key, timeout_seconds: float) -> Receipt:
        if receipt := self.queries.receipt(key):
            return receipt
        self._refuse_inside_writer()
        with closing(self._notifier.watcher_listener()) as listener:
            return receipt_of_unprepared(self._wait_for_receipt(key, listener, timeout_seconds))

    def ask(self, envelope: Envelope, timeout_seconds: float) -> Receipt:
        query = open_envelope(self._stamp(envelope))
        if not isinstance(query, Query):
            raise Rejected("invalid", f"{envelope.kind} is a command, not a query.")
        self.catch_up(timeout_seconds)
        if envelope.plugin and not self.queries.has_migrated(envelope.plugin):
            self._migrate(envelope.plugin, timeout_seconds)
        if isinstance(query, WaitingQuery):
            self._hand_over_abandoned()
            return self._answer_when_satisfied(query, envelope)
        receipt = self.queries.answer(query, envelope, on_intake=self._save_intake)
        with suppress(SodaError):  # A damaged queue does not stop a read.
            if (
                self.queries.waiting()
                and not self._notifier.wake_worker()
                and self._inline.is_free()
            ):
                receipt.warnings.append(NO_WORKER)
        return receipt

    def close(self) -> None:
        self._waiter.close()
        # The writer last: only its connection can fold the write-ahead log into `soda.db`.
        for part in (self.queries, self._listeners, self._queues, self._inline):
            part.close()

    # What a preparation needs.

    def call_prepared(self, envelope: Envelope, timeout_seconds: float) -> Receipt | None:
        """None if the writer found the preparation stale."""
        receipt = self._queue_and_wait(envelope, timeout_seconds)
        return None if isinstance(receipt, Stale) else receipt

    def hand_over(self, record: PreparationRecord) -> None:
        with self._queues.borrow() as queue:
            self._submitted[threading.get_ident()] = record.hand_over(queue)
        self._notifier.wake_worker()

    def wait_until(self, answer: Callable[[], T | None], seconds: float) -> T | None:
        """The first answer is kept, since it may hold a lock that a second try would wait for."""
        found: T | None = None

        def first_answer() -> T | None:
            nonlocal found
            found = answer() if found is None else found
            return found

        with closing(self._notifier.watcher_listener()) as listener, suppress(GaveUp):
            return self._waiter.until(first_answer, listener, seconds, poll_seconds=POLL_SECONDS)
        return None

    def _queue_and_wait(self, envelope: Envelope, timeout_seconds: float) -> Receipt | Stale:
        deadline = time.monotonic() + timeout_seconds
        with self._listeners.borrow() as listener:
            envelope.reply_to = listener.name
            with self._queues.borrow() as queue:
                # Left unsynced: the receipt is, and without one we sync before we return.
                position = self._put(queue, envelope)
            try:
                reply = self._quick_reply(envelope.id, listener, timeout_seconds)
                return reply or self._wait_for_receipt(
                    envelope.key(), listener, timeout_seconds, _Sent(envelope, position, deadline)
                )
            except BaseException:
                listener.close()  # Or its late reply could be taken for another command's.
                self._submitted[threading.get_ident()] = position
                with self._queues.borrow() as queue:
                    _sync(queue, envelope)
                raise

    def _upgrade(self, seconds: float) -> None:
        """Migrate `soda.db` and refuse an older worker. Later steps report any other error."""
        if self._is_upgraded:
            return
        if not self._notifier.worker():
            with suppress(SodaError):
                self.catch_up(seconds)
        self._refuse_older_worker()
        self._is_upgraded = True

    def _refuse_older_worker(self) -> None:
        if error := too_old(self._notifier.worker()):
            raise error

    def _recover_dead_writer(self) -> None:
        """One that died between its commit and its acknowledgement may have left git locked."""
        with suppress(SodaError):
            if self.queries.waiting() and not self._notifier.wake_worker():
                with self._inline.hold_lock():
                    pass

    def _must_wait_for_git(self, envelope: Envelope) -> bool:
        """Whether it changes Trace's tasks while plain git holds their checkout."""
        if "tracker" not in envelope.origin or envelope.kind in CHANGE_NO_TASK:
            return False
        self._root = self._root or self.project.roots()
        if not (self._root and os.path.isdir(f"{self._root.root}/.trace")):
            return False
        from soda_state.trackers.trace import git_lock

        is_held = git_lock.obstacle(self.project, Path(self._root.root)) is not None
        return is_held and self.queries.tracker() != "sudocode"

    def _save_intake(self) -> None:
        """Have the writer keep what a query found in git or the files, before git takes it away."""
        from soda_state.commands.embedded import SyncTracker

        if self._is_inside_writer() or self.queries.tracker() is None:
            return
        envelope = seal(SyncTracker(import_only=True))
        with suppress(SodaError, OSError):  # This process may be allowed only to read.
            if self._notifier.worker():
                self.submit(envelope, is_new=True)
            elif not self.queries.waiting():
                with self._inline.hold_lock() as writer:
                    if writer is not None:
                        writer.apply_now(self._stamp(envelope))

    def _joins_preparation(self, envelope: Envelope) -> bool:
        """Whether a live caller is preparing this very command, and will queue it.

        A dead caller's is queued now, so that it goes before whatever we submit next.
        """
        first = preparations.find(self.project, envelope.id)
        if first is None or first.key() != envelope.key():
            return False
        self._hand_over_abandoned()
        return preparations.sync(self.project, envelope.id)

    def _is_queued(self, command_id: str) -> bool:
        with self._queues.borrow() as queue:
            return any(message.envelope().id == command_id for message in queue.waiting())

    def _hand_over_abandoned(self) -> None:
        with suppress(SodaError, OSError), self._queues.borrow() as queue:
            preparations.hand_over_abandoned(self.project, queue)

    def _stamp(self, envelope: Envelope) -> Envelope:
        envelope.checkout = self._checkout
        envelope.remote |= self._remote
        return envelope

    def _put(self, queue: QueueFile, envelope: Envelope) -> int:
        self._mark_if_drop(queue, envelope)
        return queue.put(pack(self._stamp(envelope)))

    def _mark_if_drop(self, queue: QueueFile, envelope: Envelope) -> None:
        """The command to drop is ahead of the drop in the queue, so the caller marks it now."""
        if envelope.kind == "queue.drop":
            drop: Any = open_envelope(self._stamp(envelope))
            queue.mark_dropped(drop.command_id)

    def _migrate(self, plugin: str, timeout_seconds: float) -> None:
        """A plugin's query needs its tables, which only the writer can make."""
        from soda_state.commands.upkeep import MigratePlugin

        envelope = seal(MigratePlugin())
        envelope.plugin = plugin
        self.call(envelope, timeout_seconds, is_new=True).raise_for_error()

    def _quick_reply(
        self, id: str, listener: Listener, timeout_seconds: float
    ) -> Receipt | Stale | None:
        """The usual case: the receipt comes as a reply, and the journal need not be read."""
        if self._notifier.wake_worker():
            reply = read_reply_datagram(listener.receive(min(timeout_seconds, POLL_SECONDS)))
        else:
            self._waiter.write_once(id, time.monotonic() + timeout_seconds)
            reply = read_reply_datagram(listener.receive(0))
            listener.wait(0)
        return reply if reply is not None and reply.id == id else None

    def _wait_for_receipt(
        self, key: Key, listener: Listener, timeout_seconds: float, sent: _Sent | None = None
    ) -> Receipt | Stale:
        def receipt() -> Receipt | Stale | None:
            found = self.queries.receipt(key) or self._look_in_queue(key, sent)
            return None if found and sent and self._awaits_export(sent) else found

        deadline = sent.deadline if sent else None
        try:
            return self._waiter.until(
                receipt, listener, timeout_seconds, own_id=key.id, deadline=deadline
            )
        except (GaveUp, StoreError) as reason:
            raise still_queued(key.id, reason) from None

    def _look_in_queue(self, key: Key, sent: _Sent | None) -> Receipt | Stale | None:
        """A prepared command that leaves the queue with no receipt was stale."""
        if sent and sent.envelope.preparation and sent.position not in self.queries.waiting():
            return self.queries.receipt(key) or Stale(key.id)
        if is_preparing := preparations.find(self.project, key.id) is not None:
            self._hand_over_abandoned()
        may_be_queued = is_preparing or bool(self.queries.waiting())
        return receipt_unless_lost(self.queries, key, may_be_queued)

    def _awaits_export(self, sent: _Sent) -> bool:
        """The receipt of a sync is in the journal before the worker has written the files."""
        return (
            self.queries.is_exporting()
            and sent.position in self.queries.waiting()
            and time.monotonic() < sent.deadline
            and self._notifier.wake_worker()
        )

    def catch_up(self, timeout_seconds: float) -> None:
        """Wait until there is a database, and our own submits are in it."""
        last = 0 if self._is_inside_writer() else max(self._submitted.copy().values(), default=0)

        def caught_up() -> bool | None:
            is_behind = last and last in self.queries.waiting()
            return True if not is_behind and self.queries.is_migrated() else None

        if caught_up():
            return
        self._refuse_older_worker()
        with closing(self._notifier.watcher_listener()) as listener:
            try:
                self._waiter.until(caught_up, listener, timeout_seconds)
            except GaveUp as reason:
                id = self.queries.id_at(last)
                what = f"command {id}, which is still queued" if id else "soda.db to be made ready"
                message = f"The query waits for {what}. {reason}"
                raise StillQueued("still_queued", message, {"command_id": id}) from None

    def _answer_when_satisfied(self, query: WaitingQuery[Any], envelope: Envelope) -> Receipt:
        runs_writer = query.runs_writer and os.access(self.project.folder, os.W_OK)
        # A repeat has its receipt already, so no answer shows that its message is still there.
        last = self.queries.waiting().stop - 1 if runs_writer and query.empties_queue() else 0

        def satisfying() -> Receipt | None:
            if last and last in self.queries.waiting():
                return None
            receipt = self.queries.answer(query, envelope)
            return receipt if query.is_satisfied(receipt.result) else None

        if self._is_inside_writer() and query.wait_limit_seconds() and not satisfying():
            self._refuse_inside_writer()
        with closing(self._notifier.watcher_listener()) as listener:
            try:
                limit = query.wait_limit_seconds()
                return self._waiter.until(satisfying, listener, limit, runs_writer=runs_writer)
            except GaveUp as reason:
                receipt = self.queries.answer(query, envelope)
                receipt.warnings += [reason.problem] if reason.problem else []
                return receipt

    def _is_inside_writer(self) -> bool:
        """Whether the writer may be waiting for us: in a git hook, or in a signal handler."""
        if self._inline.writing_thread == threading.get_ident():
            return True
        if self._is_inside_callers_hook():
            return True
        return self._descends_from_writer and self.project.child_record.exists()

    def _is_inside_callers_hook(self) -> bool:
        """The writer may be waiting for that hook to end, to change the same checkout."""
        project_id, _, record = (self._hook_record or "").partition(":")
        return project_id == self.project_id and os.path.exists(record)

    def _refuse_inside_writer(self) -> None:
        if self._is_inside_writer():
            raise Rejected(
                "would_deadlock",
                "The writer may be waiting for this process, such as a git hook, so it cannot wait "
                "for the writer. Use submit, or --no-wait.",
            )


def receipt_of_unprepared(answer: Receipt | Stale) -> Receipt:
    assert isinstance(answer, Receipt), "Only a command that brings a preparation can be stale."
    return answer


def _is_prepared(envelope: Envelope) -> bool:
    return getattr(KINDS.get(envelope.kind), "prepared", False)


def _sync(queue: QueueFile, envelope: Envelope) -> None:
    try:
        queue.sync()
    except StoreError as error:
        error.message += f" Command {envelope.id} may yet be applied: repeat it only with this id."
        error.command_id = envelope.id
        raise
