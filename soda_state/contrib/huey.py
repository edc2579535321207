"""`open_huey`: a project's queue as Huey's own users know it."""

import os
import signal
import threading
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from huey import signals
from huey.api import Result, ResultGroup, group
from huey.constants import EmptyData
from huey.exceptions import ResultTimeout
from huey.utils import Error

from soda_state.client.client import Client, seal_here
from soda_state.client.local import LocalTransport
from soda_state.commands.base import KINDS, MAX_SECONDS, Query, Request, result_type
from soda_state.commands.journal import ShowReceipt, WaitForQueue
from soda_state.commands.parsing import parse
from soda_state.commands.receipt import Receipt
from soda_state.errors import Rejected, SodaError, SodaWarning, StillQueued
from soda_state.log import HostLog
from soda_state.project.folder import Project, default_home
from soda_state.project.identity import OpenedProject, open_project
from soda_state.queue.huey_app import CommandTask, CommandWrapper, SodaHuey, unsupported
from soda_state.queue.message import Envelope

_REORDERING = ("priority", "retries", "retry_delay", "eta", "expires", "timeout")


def open_huey(
    path: str | os.PathLike[str] = ".",
    *,
    actor: str | None = None,
    home: str | os.PathLike[str] | None = None,
    immediate: bool = False,
) -> tuple["ProjectHuey", dict[str, CommandWrapper]]:
    """The Huey app of the project that `path` lies in, and its task for each kind."""
    opened = open_project(path, default_home() if home is None else Path(home).absolute())
    for note in opened.warnings:
        warnings.warn(note, SodaWarning, stacklevel=2)
    app = ProjectHuey(opened, actor or os.environ.get("SODA_ACTOR") or None)
    app.immediate = immediate
    offered = (kind for kind, request in KINDS.items() if not request.internal)
    return app, {kind: app.wrapper(kind) for kind in offered}


class ProjectHuey(SodaHuey):
    """The producer's side. Wherever a task is executed, it is the one writer that applies it."""

    def __init__(self, opened: OpenedProject, actor: str | None) -> None:
        super().__init__(opened.project)
        self._project = opened.project
        self.transport = LocalTransport(opened.project, opened.checkout, huey=self)
        self.client = Client(self.transport, actor)
        self.storage.has_ended = self.transport.queries.has_receipt
        self._executing: set[str] = set()  # Huey itself sends the signals for these.

    def enqueue(self, task: Any) -> Result | ResultGroup:
        if isinstance(task, group):
            return ResultGroup([self.enqueue(member) for member in task.tasks])
        self._seal(task)
        result = ReceiptResult(self, task)
        self._emit(signals.SIGNAL_ENQUEUED, task)
        if self.immediate or issubclass(KINDS[task.name], Query):
            self.execute(task)
        elif (receipt := self.transport.submit(task.envelope, is_new=False)).status != "queued":
            task.ended = receipt
        return result

    def execute(self, task: CommandTask, timestamp: object = None) -> Any:
        if not hasattr(task, "envelope"):
            self._seal(task)
        self._executing.add(task.id)
        try:
            return super().execute(task, timestamp)
        finally:
            self._executing.discard(task.id)

    def send_and_wait(self, task: CommandTask) -> object:
        if issubclass(KINDS.get(task.name, Request), Query):
            try:
                task.ended = self.transport.ask(task.envelope, self.client.timeout)
            except SodaError as error:
                task.ended = Receipt.of_error(error, task.id, task.name)
        elif task.receipt is not None:  # It was dequeued, and so is still in the queue.
            task.ended = self.transport.wait(task.envelope.key(), self.client.timeout)
        else:
            task.ended = self.transport.call(task.envelope, self.client.timeout, is_new=False)
        return _typed_result(task.ended)

    def signal_ended(self, ended: Iterable[tuple[Envelope, Receipt]]) -> None:
        super().signal_ended(pair for pair in ended if pair[0].id not in self._executing)

    def result(self, id: str, *args: Any, **kwargs: Any) -> Any:
        return ReceiptResult(self, CommandTask(id=id)).get(*args, **kwargs)

    def create_consumer(self, **options: object) -> "ProjectConsumer":
        """There is one writer, so Huey's options for workers and schedules do not apply."""
        return ProjectConsumer(self._project, self)

    def close(self) -> None:
        self.client.close()
        self.storage.close()

    def _seal(self, task: Any) -> None:
        if not isinstance(task, CommandTask) or task.on_complete or task.on_error:
            unsupported("pipelines or chords", "Enqueue each command in the order that you want.")
        if option := next((name for name in _REORDERING if getattr(task, name)), None):
            unsupported(
                f"Huey's {option}, since commands are applied once and in order", "Leave it out."
            )
        names = KINDS[task.name].__struct_fields__
        if len(task.args) > len(names) or not task.kwargs.keys().isdisjoint(
            names[: len(task.args)]
        ):
            raise Rejected("invalid", f"{task.name} takes each of these once: {', '.join(names)}.")
        fields = dict(zip(names, task.args, strict=False)) | task.kwargs
        actor = fields.pop("actor", None) or self.client.actor
        request = parse(task.name, msgspec.to_builtins(fields, enc_hook=os.fspath))
        task.envelope = seal_here(request, task.id, actor, self.transport.checkout)


class ReceiptResult(Result):  # type: ignore[misc]
    """A result handle that reads the journal. With no worker, a blocking `get` is the writer."""

    def is_ready(self) -> bool:
        return self._read(0) is not EmptyData

    def get_raw_result(
        self, blocking: bool = False, timeout: float | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        found = self._read((MAX_SECONDS if timeout is None else timeout) if blocking else 0)
        if found is EmptyData and blocking:
            raise ResultTimeout(f"Command {self.id} is still queued, and will be applied.")
        return None if found is EmptyData else found

    def _read(self, wait_seconds: float) -> Any:
        receipt = self.task.ended or self._find_receipt(wait_seconds)
        if receipt is None:
            return EmptyData
        self.task.ended = receipt
        try:
            return _typed_result(receipt)
        except SodaError as error:
            described = "".join(traceback.format_exception_only(error))
            problem = {"code": error.code, "error": f"{error.code}: {error}", "task_id": self.id}
            return Error({**problem, "retries": 0, "traceback": described})

    def _find_receipt(self, wait_seconds: float) -> Receipt | None:
        app: ProjectHuey = self.huey
        if hasattr(self.task, "envelope"):
            key = self.task.envelope.key()
            try:
                if wait_seconds:
                    return app.transport.wait(key, wait_seconds)
            except StillQueued:
                return None
            return app.transport.queries.receipt(key)
        if wait_seconds:
            app.client.call(WaitForQueue(wait_seconds, self.id))
        shown = app.client.send(ShowReceipt(self.id))
        return None if shown.error else msgspec.convert(shown.result, Receipt)


class ProjectConsumer:
    """A worker for one project, in which this app's signals are sent."""

    def __init__(self, project: Project, app: SodaHuey) -> None:
        from soda_state.worker.project_thread import ProjectThread

        self._stop = threading.Event()
        self._thread = ProjectThread(project, HostLog(), self._stop, app)

    def start(self) -> None:
        self._thread.start()

    def stop(self, graceful: bool = True) -> None:
        """The commands in flight are always finished."""
        self._stop.set()
        self._thread.wake()
        if self._thread.is_serving:
            self._thread.join()

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: self._stop.set())
        self.start()
        self._stop.wait()
        self.stop()


def _typed_result(receipt: Receipt) -> object:
    receipt.raise_for_error()
    request = KINDS.get(receipt.kind or "")
    return msgspec.convert(receipt.result, result_type(request)) if request else receipt.result
