"""A project's Huey app: a task for each kind, stored in `queue.db`, and executed by the writer."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from datetime import datetime
from itertools import islice
from typing import Any, NoReturn

import msgspec
from huey import Huey, signals
from huey.api import ResultGroup, Task, TaskWrapper
from huey.storage import BaseStorage

from soda_state.commands.base import KINDS
from soda_state.commands.receipt import Receipt
from soda_state.errors import Rejected
from soda_state.project.folder import Project
from soda_state.queue.message import UNREADABLE, Envelope, new_id, pack, unpack
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import QUEUE_NAME, QueuedMessage, QueueFile
from soda_state.system.pool import Pool

Apply = Callable[[Envelope], Receipt | None]

_ANY_TIME = datetime.min  # No task has an eta or expires, so Huey need not read the clock.
_NO_TIMEOUT = nullcontext()


def unsupported(what: str, way_out: str) -> NoReturn:
    raise Rejected("unsupported", f"A soda-state queue does not support {what}. {way_out}")


class CommandTask(Task):  # type: ignore[misc]
    """Its `name` is the kind, and its `kwargs` are the command's fields."""

    app: "SodaHuey"
    envelope: Envelope
    apply: Apply | None = None  # Set by the writer, which executes it inside a batch.
    has_run = False
    ended: Receipt | None = None  # Once the producer has seen its receipt.

    def create_id(self) -> str:
        return new_id()


class CommandWrapper(TaskWrapper):  # type: ignore[misc]
    task_base = CommandTask

    def s(self, *args: Any, **kwargs: Any) -> CommandTask:
        """Huey would take a task's `priority`, as in `task.create`, for the message's."""
        own = KINDS[self.name].__struct_fields__
        fields = {name: kwargs.pop(name) for name in own if name in kwargs}
        task: CommandTask = super().s(*args, **kwargs)
        task.kwargs.update(fields)
        return task

    def map(self, it: Iterable[object]) -> ResultGroup:
        """Huey would return no handles, since it stores no results for this app."""
        return ResultGroup([self.huey.enqueue(task) for task in self._apply(it)])


class QueueStorage(BaseStorage):  # type: ignore[misc]
    """`queue.db` as Huey's storage. Only the writer removes a message."""

    priority = False

    def __init__(self, name: str, project: Project) -> None:
        super().__init__(name)
        self.has_ended: Callable[[str], bool] = lambda command_id: False
        self._queues, self._notifier = Pool(lambda: QueueFile(project)), Notifier(project)

    def enqueue(self, data: bytes, priority: float | None = None) -> None:
        with self._queues.borrow() as queue:
            queue.put(data)
            self._notifier.wake_worker()
            queue.sync()

    def reserve(self) -> tuple[bytes | None, int | None]:
        return next(((m.data, m.position) for m in self._waiting(1)), (None, None))

    def enqueued_items(self, limit: int | None = None) -> list[bytes]:
        return [message.data for message in self._waiting(limit)]

    def queue_size(self) -> int:
        return len(self._waiting(None))

    def schedule_size(self) -> int:
        return 0

    def scheduled_items(self, limit: int | None = None) -> list[bytes]:
        return []

    def close(self) -> None:
        self._queues.close()

    def _refuse_removal(self) -> NoReturn:
        unsupported("removing messages without a receipt", "Use queue.drop.")

    def _refuse_data(self, *args: object, **kwargs: object) -> NoReturn:
        unsupported("revoking, locks or stored keys", "To cancel a command, use queue.drop.")

    dequeue = flush_queue = _refuse_removal
    put_data = peek_data = pop_data = has_data_for_key = incr = _refuse_data

    def _waiting(self, limit: int | None) -> list[QueuedMessage]:
        with self._queues.borrow() as queue:
            waiting = (m for m in queue.waiting() if not self.has_ended(m.envelope().id))
            return list(islice(waiting, limit))


class SodaHuey(Huey):  # type: ignore[misc]
    """Results are receipts in the journal, so Huey itself stores none."""

    def __init__(self, project: Project) -> None:
        super().__init__(
            QUEUE_NAME,
            results=False,
            immediate_use_memory=False,
            storage_class=QueueStorage,
            project=project,
        )
        self._wrappers: dict[str, CommandWrapper] = {}
        self._is_observed = False

    def wrapper(self, kind: str) -> CommandWrapper:
        """The Huey task of a kind."""
        if kind not in self._wrappers:
            request = KINDS.get(kind)
            self._wrappers[kind] = CommandWrapper(
                self,
                lambda *args, **fields: self.execute(self.wrapper(kind).s(*args, **fields)),
                name=kind,
                execute=_execute,
                app=self,
                __module__="soda_state",
                __doc__=request and request.__doc__,
            )
        return self._wrappers[kind]

    def send_and_wait(self, task: CommandTask) -> object:
        """Execute a task outside the writer. Only a producer's app can."""
        raise NotImplementedError

    def execute_command(self, envelope: Envelope, apply: Apply) -> None:
        """Execute a message for the writer, inside its batch. `apply` does not raise."""
        task = self._task_of(envelope, with_fields=self._is_observed)
        task.apply = apply
        Huey.execute(self, task, _ANY_TIME)
        if not task.has_run:  # A pre-execute hook has cancelled it.
            envelope.dropped = True
            apply(envelope)

    def signal_ended(self, ended: Iterable[tuple[Envelope, Receipt]]) -> None:
        """Send the complete and error signals, once the batch has committed."""
        for envelope, receipt in ended if self._is_observed else ():
            task = self._task_of(envelope)
            if error := receipt.as_error():
                self._emit(signals.SIGNAL_ERROR, task, error)
            else:
                self._emit(signals.SIGNAL_COMPLETE, task)

    def signal(self, *names: str) -> Any:
        self._is_observed = True
        return super().signal(*names)

    def pre_execute(self, name: str | None = None) -> Any:
        self._is_observed = True
        return super().pre_execute(name)

    def post_execute(self, name: str | None = None) -> NoReturn:
        unsupported("hooks that run before the commit", "Use the complete and error signals.")

    def task(self, *args: object, **kwargs: object) -> NoReturn:
        unsupported("tasks of your own", "Add commands with a plugin.")

    periodic_task = task

    def serialize_task(self, task: CommandTask) -> bytes:
        """Never pickle, which would run whatever a message told it to."""
        return pack(task.envelope)

    def deserialize_task(self, data: bytes) -> CommandTask:
        return self._task_of(unpack(data))

    def is_revoked(self, task: object, timestamp: object = None, peek: bool = True) -> bool:
        return False

    def delete(self, key: str) -> bool:
        return False  # Huey clears a revocation after each task, and there are none.

    def _timeout_context(self, task: CommandTask) -> nullcontext[None]:
        return _NO_TIMEOUT

    def _emit(self, signal: str, task: CommandTask, *args: object) -> None:
        # The writer's tasks complete only when their batch commits.
        if self._is_observed and not (signal == signals.SIGNAL_COMPLETE and task.apply):
            super()._emit(signal, task, *args)
        if signal == signals.SIGNAL_INTERRUPTED:
            raise  # Huey is handling a KeyboardInterrupt, and would swallow it.

    def _task_of(self, envelope: Envelope, *, with_fields: bool = True) -> CommandTask:
        wrapper = self._wrappers.get(envelope.kind) or self.wrapper(
            envelope.kind if envelope.kind in KINDS else UNREADABLE
        )
        task: CommandTask = wrapper.task_class(id=envelope.id)
        task.envelope = envelope
        if with_fields:
            with suppress(msgspec.DecodeError):
                task.kwargs = msgspec.msgpack.decode(envelope.args, type=dict)
        return task


def _execute(task: CommandTask) -> object:
    """The body of every task."""
    if task.apply is None:
        return task.app.send_and_wait(task)
    task.has_run = True
    return task.apply(task.envelope)
