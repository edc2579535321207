"""What "ready" means, for `task.begin`, `task.claim`, `task.state`, the board and the snapshot.

A task is ready if it has no `obstacle`. A ready task may be `kept_for` one actor, and is then
handed out to no other.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from soda_state.commands.tasks import Task
from soda_state.core.context import QueryContext
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases, limits
from soda_state.landing import rows
from soda_state.trackers.base import TaskView
from soda_state.trackers.graph import find_task, name_some, unclosed_children

NO_CLAIM = "is in progress with no claim"


class Readiness:
    """The tasks of one view, as they stand for `ctx.actor`."""

    def __init__(self, ctx: QueryContext, view: TaskView) -> None:
        self._ctx, self._view = ctx, view
        self.leases, self.withheld = leases.by_task(ctx), rows.withheld(ctx.db)

    def obstacle(self, task: Task) -> str | None:
        """Why the task is not ready, in words that follow its id. None if it is ready."""
        lease = self.leases.get(task.id)
        if lease and lease.is_live and is_workable(task):
            return f"is claimed by {lease.actor}"
        if obstacle := self.obstacle_in_tracker(task) or self.withheld.get(task.id):
            return obstacle
        if task.id in self.exhausted:
            return "has used up its attempts"
        return NO_CLAIM if lease is None and task.status != "open" else None

    def obstacle_in_tracker(self, task: Task) -> str | None:
        """The obstacles that need no claim or attempt to tell, which also hold up a review."""
        if not is_workable(task):
            return f"is {'archived' if task.archived else task.status}"
        if task.blocked_by:
            return f"waits for {name_some(task.blocked_by)}"
        if children := unclosed_children(self._view, task.id):
            return f"has unclosed children: {name_some(children)}"
        if ancestor := self._blocked_ancestor(task):
            return f"is under {ancestor}, which is blocked"
        return None

    def kept_for(self, task: Task) -> str | None:
        """Its assignee, or else the author to whom a review has just sent it back."""
        return task.assignee or self.sent_back_to.get(task.id)

    def is_ready(self, task: Task) -> bool:
        """Whether the actor would be handed it. With no actor, whether somebody would."""
        is_anothers = self._ctx.actor and self.kept_for(task) not in (None, self._ctx.actor)
        return not is_anothers and self.obstacle(task) is None

    def most_urgent(self, task_ids: Iterable[str]) -> str | None:
        """The first that is ready, though one that was sent back to the actor goes before all."""
        own = {id for id, author in self.sent_back_to.items() if author == self._ctx.actor}
        ordered = sorted(task_ids, key=lambda id: id not in own) if own else task_ids
        # A task with a live claim is never ready, and in a busy fleet those come first.
        unclaimed = (id for id in ordered if not (id in self.leases and self.leases[id].is_live))
        return next((id for id in unclaimed if self.is_ready(find_task(self._view, id))), None)

    def require_takeable(self, task: Task) -> None:
        """Reject taking a task by name.

        Unlike a ready task, it may be the actor's already, be in progress with no claim, or have
        been sent back to another.
        """
        lease = self.leases.get(task.id)
        if lease and lease.is_live and is_workable(task):
            if lease.actor == self._ctx.actor:
                return
            raise leases.held_by_another(lease, "Take another task.")
        if (obstacle := self.obstacle(task)) not in (None, NO_CLAIM):
            raise not_ready(task, obstacle)
        if task.assignee and task.assignee != self._ctx.actor:
            raise not_ready(task, f"is assigned to {task.assignee}")

    @cached_property
    def held(self) -> set[str]:
        """The tasks on which the actor has a live claim."""
        live = (lease for lease in self.leases.values() if lease.is_live)
        return {lease.task_id for lease in live if lease.actor == self._ctx.actor}

    @cached_property
    def exhausted(self) -> list[str]:
        """The tasks whose last allowed attempt has expired. The next `task.begin` blocks them."""
        return [
            id
            for id, lease in self.leases.items()
            if not (lease.is_live or id in self.withheld)
            if is_workable(self._view.task(id)) and limits.is_reached(self._ctx, id)
        ]

    @cached_property
    def sent_back_to(self) -> dict[str, str]:
        """A task that was sent back is kept for its author, for as long as that one's lease was."""
        return {
            attempt.task_id: attempt.actor
            for attempt in rows.select(self._ctx.db, f"ending = 'sent_back' AND {rows.IS_LATEST}")
            for since in [datetime.fromisoformat(attempt.ended_at or attempt.started_at)]
            if self._ctx.envelope.accepted_at < since.timestamp() + attempt.lease_seconds
        }

    def _blocked_ancestor(self, task: Task) -> str | None:
        seen = {task.id}
        while task.parent and task.parent not in seen and (parent := self._view.task(task.parent)):
            if parent.status == "blocked" or (parent.blocked_by and parent.status != "closed"):
                return parent.id
            seen.add(parent.id)
            task = parent
        return None


def is_workable(task: Task | None) -> bool:
    return task is not None and not task.archived and task.status in leases.WORKABLE


def not_ready(task: Task, obstacle: str | None) -> Rejected:
    return Rejected("wrong_status", f"{task.id} {obstacle}. Leave out task_id to get a ready task.")
