"""Which task `task.begin` hands out, or why there is none."""

from datetime import datetime

import msgspec

from soda_state.commands.attempts import BeginTask, NoTaskReason
from soda_state.commands.tasks import Task
from soda_state.core.context import QueryContext
from soda_state.db.runs import select_runs
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases, limits
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.landing import rows
from soda_state.landing.holder import is_live
from soda_state.trackers.base import TaskView
from soda_state.trackers.graph import (
    descendants,
    find_task,
    name_some,
    unclosed_children,
    unclosed_under,
)


class Choice(msgspec.Struct):
    task_id: str | None = None
    reason: NoTaskReason | None = None
    exhausted: list[str] = []  # Tasks whose last allowed attempt has expired.


def choose(ctx: QueryContext, request: BeginTask, view: TaskView) -> Choice:
    newest_run = select_runs(ctx.db, "ORDER BY rowid DESC LIMIT 1")
    if newest_run and newest_run[0].status in ("paused", "aborted"):
        return Choice(reason="paused")
    own = rows.newest(ctx.db, "actor = ? AND ending IS NULL", ctx.actor)
    if own and is_live(ctx, own) and _is_workable(view.task(own.task_id)):
        if request.task_id not in (None, own.task_id):
            raise Rejected(
                "wrong_status",
                f"{ctx.actor} has begun {own.task_id}, and has one worktree. Land or release that "
                "task first, or use another actor.",
            )
        return Choice(own.task_id)
    chooser = _Chooser(ctx, request, view)
    return chooser.named(request.task_id) if request.task_id else chooser.most_urgent()


class _Chooser:
    def __init__(self, ctx: QueryContext, request: BeginTask, view: TaskView) -> None:
        self._ctx, self._request, self._view = ctx, request, view
        self._leases, self._withheld = leases.by_task(ctx), rows.withheld(ctx.db)
        self._exhausted = [
            id
            for id, lease in self._leases.items()
            if not (lease.is_live or id in self._withheld)
            if _is_workable(view.task(id)) and limits.is_reached(ctx, id)
        ]

    def named(self, task_id: str) -> Choice:
        task, root = find_task(self._view, task_id), self._request.root
        if root and task.id not in descendants(self._view, root):
            raise Rejected("invalid", f"{task.id} is not under {root}. Leave out root.")
        if not self._has_tags(task):
            raise Rejected("invalid", f"{task.id} lacks one of those tags. Leave out tags.")
        if task.id in self._exhausted:
            return Choice(reason="stuck", exhausted=self._exhausted)
        lease = self._leases.get(task.id)
        if lease and lease.is_live and lease.actor != self._ctx.actor and _is_workable(task):
            raise leases.held_by_another(lease, "Begin another task.")
        if obstacle := self._obstacle(task, self._request.review):
            raise Rejected(
                "wrong_status", f"{task.id} {obstacle}. Leave out task_id to get a ready task."
            )
        return Choice(task.id, exhausted=self._exhausted)

    def most_urgent(self) -> Choice:
        root = root_or_default(self._ctx, self._view, self._request.root)
        authors = self._sent_back_to()
        own = {id for id, author in authors.items() if author == self._ctx.actor}
        own |= {id for id, x in self._leases.items() if x.is_live and x.actor == self._ctx.actor}
        unavailable = []
        for task_id in sorted(unclosed_under(self._view, root), key=lambda id: id not in own):
            task = find_task(self._view, task_id)
            if task.archived or not self._has_tags(task):
                continue
            is_reserved = task_id in authors and task_id not in own
            if not is_reserved and not self._obstacle(task, self._request.review):
                return Choice(task_id, exhausted=self._exhausted)
            unavailable.append(task)
        return Choice(None, self._reason(unavailable, list(authors)), self._exhausted)

    def _obstacle(self, task: Task, is_review: bool) -> str | None:
        lease, withheld = self._leases.get(task.id), self._withheld.get(task.id)
        if not _is_workable(task):
            return f"is {'archived' if task.archived else task.status}"
        if lease and lease.is_live and lease.actor != self._ctx.actor:
            return f"is claimed by {lease.actor}"
        if task.blocked_by:
            return f"waits for {name_some(task.blocked_by)}"
        if children := unclosed_children(self._view, task.id):
            return f"has unclosed children: {name_some(children)}"
        if parent := self._blocked_ancestor(task):
            return f"is under {parent}, which is blocked"
        if is_review:
            work = withheld == "awaits review" and rows.awaiting_review(self._ctx.db, task.id)
            if not work:
                return "does not await review"
            return "is your own work" if work.actor == self._ctx.actor else None
        if task.assignee not in (None, "", self._ctx.actor):
            return f"is assigned to {task.assignee}"
        if task.id in self._exhausted:
            return "has used up its attempts"
        if not (withheld or lease or task.status == "open" or task.id == self._request.task_id):
            return "is in progress with no claim"
        return withheld

    def _blocked_ancestor(self, task: Task) -> str | None:
        seen = {task.id}
        while task.parent and task.parent not in seen and (parent := self._view.task(task.parent)):
            if parent.status == "blocked" or (parent.blocked_by and parent.status != "closed"):
                return parent.id
            seen.add(parent.id)
            task = parent
        return None

    def _sent_back_to(self) -> dict[str, str]:
        """A task that was sent back is kept for its author, for as long as that one's lease was."""
        is_latest = "id = (SELECT max(id) FROM attempts AS a WHERE a.task_id = attempts.task_id"
        found = rows.select(
            self._ctx.db, f"ending = 'sent_back' AND {is_latest} AND review_of IS NULL)"
        )
        return {
            attempt.task_id: attempt.actor
            for attempt in found
            for since in [datetime.fromisoformat(attempt.ended_at or attempt.started_at)]
            if self._ctx.envelope.accepted_at < since.timestamp() + attempt.lease_seconds
        }

    def _reason(self, unavailable: list[Task], reserved: list[str]) -> NoTaskReason:
        if not unavailable:
            return "done"
        held = [id for id, lease in self._leases.items() if lease.is_live]
        if any(_is_workable(self._view.task(id)) for id in (*held, *self._withheld, *reserved)):
            return "waiting"
        # What others can begin will come up for review.
        if self._request.review and not all(self._obstacle(task, False) for task in unavailable):
            return "waiting"
        return "stuck"

    def _has_tags(self, task: Task) -> bool:
        return set(self._request.tags) <= set(task.tags)


def _is_workable(task: Task | None) -> bool:
    return task is not None and not task.archived and task.status in leases.WORKABLE
