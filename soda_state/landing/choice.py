"""Which task `task.begin` hands out, or why there is none."""

import msgspec

from soda_state.commands.attempts import BeginTask, NoTaskReason
from soda_state.commands.tasks import Task
from soda_state.core.context import QueryContext
from soda_state.db.runs import select_runs
from soda_state.errors import Rejected
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.handlers.tasks.readiness import Readiness, is_workable, not_ready
from soda_state.handlers.tasks.trace_rollback import require_none_vanished
from soda_state.landing import rows
from soda_state.landing.holder import is_live
from soda_state.trackers.base import TaskView
from soda_state.trackers.graph import descendants, find_task, unclosed_under


class Choice(msgspec.Struct):
    task_id: str | None = None
    reason: NoTaskReason | None = None
    exhausted: list[str] = []  # The tasks to block, because their last allowed attempt has expired.


def choose(ctx: QueryContext, request: BeginTask, view: TaskView) -> Choice:
    newest_run = select_runs(ctx.db, "ORDER BY rowid DESC LIMIT 1")
    if any(run.stop_request or run.status in ("paused", "aborted") for run in newest_run):
        return Choice(reason="paused")
    own = rows.under_way(ctx.db, ctx.actor)
    if any(id and view.task(id) is None for id in (own and own.task_id, request.task_id)):
        require_none_vanished(ctx, view)
    if own and is_live(ctx, own) and is_workable(view.task(own.task_id)):
        if request.task_id in (None, own.task_id):
            return Choice(own.task_id)
        if (lease := leases.on_task(ctx, own.task_id)) and lease.is_live:
            raise Rejected(
                "wrong_status",
                f"{ctx.actor} has begun {own.task_id}, and has one worktree. Land or release that "
                "task first, or use another actor.",
            )
    chooser = _Chooser(ctx, request, view)
    return chooser.named(request.task_id) if request.task_id else chooser.most_urgent()


class _Chooser:
    def __init__(self, ctx: QueryContext, request: BeginTask, view: TaskView) -> None:
        self._ctx, self._request, self._view = ctx, request, view
        self._readiness = Readiness(ctx, view)
        self._for_a_person = {work.task_id for work in rows.select(ctx.db, rows.AWAITS_PERSON)}

    def named(self, task_id: str) -> Choice:
        task, root, readiness = find_task(self._view, task_id), self._request.root, self._readiness
        if root and task.id not in descendants(self._view, root):
            raise Rejected("invalid", f"{task.id} is not under {root}. Leave out root.")
        if not self._has_tags(task):
            raise Rejected("invalid", f"{task.id} lacks one of those tags. Leave out tags.")
        if task.id in readiness.exhausted:
            return Choice(reason="stuck", exhausted=readiness.exhausted)
        if not self._request.review:
            readiness.require_takeable(task)
        elif lease := self._anothers_lease(task):
            raise leases.held_by_another(lease, "Take another task.")
        elif obstacle := self._obstacle_to_review(task):
            raise not_ready(task, obstacle)
        return Choice(task.id, exhausted=readiness.exhausted)

    def most_urgent(self) -> Choice:
        view, readiness = self._view, self._readiness
        ids = list(unclosed_under(view, root_or_default(self._ctx, view, self._request.root)))
        if self._request.tags:
            ids = [id for id in ids if self._has_tags(find_task(view, id))]
        tasks = (find_task(view, id) for id in ids)
        if self._request.review:
            free = (task for task in tasks if not self._anothers_lease(task))
            free = (task for task in free if task.id not in self._for_a_person)
            chosen = next((task.id for task in free if not self._obstacle_to_review(task)), None)
        else:
            # A task that the actor has claimed with `task.claim` gets its worktree first.
            claimed = (find_task(view, id) for id in ids if id in readiness.held)
            own = (task.id for task in claimed if not readiness.obstacle_in_tracker(task))
            chosen = next(own, None) or readiness.most_urgent(ids)
        if chosen:
            return Choice(chosen, exhausted=readiness.exhausted)
        require_none_vanished(self._ctx, view)
        remaining = [task for id in ids if not (task := find_task(view, id)).archived]
        return Choice(None, self._reason(remaining), readiness.exhausted)

    def _anothers_lease(self, task: Task) -> leases.Lease | None:
        lease = self._readiness.leases.get(task.id)
        is_anothers = lease and lease.is_live and lease.actor != self._ctx.actor
        return lease if is_anothers and is_workable(task) else None

    def _obstacle_to_review(self, task: Task) -> str | None:
        if obstacle := self._readiness.obstacle_in_tracker(task):
            return obstacle
        is_awaited = self._readiness.withheld.get(task.id) == "awaits review"
        if not (work := is_awaited and rows.awaiting_review(self._ctx.db, task.id)):
            return "does not await review"
        return "is your own work" if work.actor == self._ctx.actor else None

    def _reason(self, remaining: list[Task]) -> NoTaskReason:
        readiness = self._readiness
        if not remaining:
            return "done"
        claimed = [id for id, lease in readiness.leases.items() if lease.is_live]
        withheld = readiness.withheld.keys() - self._for_a_person
        under_way = (*claimed, *withheld, *readiness.sent_back_to)
        if any(is_workable(self._view.task(id)) for id in under_way):
            return "waiting"
        # A reviewer can wait, because what an author begins will come up for review.
        if self._request.review and any(map(readiness.is_ready, remaining)):
            return "waiting"
        return "stuck"

    def _has_tags(self, task: Task) -> bool:
        return set(self._request.tags) <= set(task.tags)
