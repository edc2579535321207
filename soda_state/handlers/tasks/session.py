"""How a handler changes tasks: first it decides, then it writes.

Trace takes one process for each write, so a crash can fall between two of them. The handler is then
rerun and would see its own partial work. So every conclusion that it draws from the tasks goes
through `decide`, which under Trace returns the first attempt's answer.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext
from soda_state.handlers.tasks import leases, trace_rollback
from soda_state.trackers import select
from soda_state.trackers.base import Changes, Stepwise, TaskView
from soda_state.trackers.graph import find_task

T = TypeVar("T")


class TrackerSession:
    def __init__(self, ctx: CommandContext) -> None:
        self.ctx = ctx
        self.tracker = select.open_tracker(ctx)

    def decide(self, shape: type[T], decision: Callable[[TaskView], T]) -> T:
        """The result of `decision` on the tasks as they were before this command. Call it once."""
        if isinstance(self.tracker, Stepwise):
            return self.tracker.decide(shape, decision)
        return decision(self.tracker.view())

    def check(self, decision: Callable[[TaskView], object]) -> None:
        """`decide`, where the only question is whether `decision` rejects the command."""
        self.decide(bool, lambda view: bool(decision(view)))

    def note(self, task_id: str, text: str | None) -> None:
        """Post a message or reason. It goes first, as it is the write that may be refused."""
        if text and not text.isspace():
            self.tracker.comment(task_id, text)

    def task(self, task_id: str) -> Task:
        task = find_task(self.tracker.view(), task_id)
        return leases.shown_on(task, leases.on_task(self.ctx, task_id))


@contextmanager
def open_session(ctx: CommandContext) -> Iterator[TrackerSession]:
    session = TrackerSession(ctx)
    if isinstance(session.tracker, Stepwise):
        # Queries show these tasks as closed already, but `trc` works on the file as git left it.
        for task_id in trace_rollback.undone_landings(ctx):
            session.tracker.update(task_id, Changes(status="closed"))
    yield session
    if isinstance(session.tracker, Stepwise):
        session.tracker.finish()
