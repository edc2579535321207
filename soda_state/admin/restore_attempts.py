"""Bringing restored attempts into line with git and the tasks, which do not go back."""

import os
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from soda_state.commands.tasks import CloseTask, ListTasks, ReopenTask, Task
from soda_state.core.context import QueryContext
from soda_state.db.runs import current_run
from soda_state.git.checkout import HEADS, Checkout
from soda_state.landing import rows
from soda_state.project.folder import Project
from soda_state.queue.message import seal
from soda_state.system import clock
from soda_state.trackers.graph import unclosed_under
from soda_state.trackers.select import read_view

_TRAILERS = "".join(
    f"%x00%(trailers:key={key},valueonly,unfold,separator=%x0a)"
    for key in ("Task", "Reverts-task", "Actor")
)


class _Move(NamedTuple):
    """A landing or a revert, as its commit tells of it."""

    commit: str
    parent: str
    seconds: int
    target: str
    task_id: str
    is_revert: bool
    actor: str


def catch_up(
    project: Project, db: sqlite3.Connection, backup_made_at: str
) -> list[CloseTask | ReopenTask]:
    """Record what has landed since the backup, and free the tasks whose claims were forgotten.

    Gives the commands that make the tasks follow. Failing those, the next `task.begin` does it.
    """
    ctx, since = QueryContext(project, db, seal(ListTasks())), _seconds(backup_made_at)
    view = read_view(ctx)
    moves = sorted(_moves(ctx, int(since)), key=lambda move: move.seconds)
    commands: dict[str, CloseTask | ReopenTask] = {}
    with db:
        db.execute("BEGIN IMMEDIATE")
        learnt = {
            move.task_id: (move, attempt_id)
            for move in moves
            if view.task(move.task_id) and (attempt_id := _record(ctx, move))
        }
        for task_id, (move, attempt_id) in learnt.items():
            task = view.task(task_id)
            assert task is not None
            # A task that has changed since the backup knows of the move, or of something later.
            if (task.status == "closed") == move.is_revert and _seconds(task.updated_at) <= since:
                rows.update(db, attempt_id, needs_task_update=True)
                commands[task_id] = ReopenTask(task_id) if move.is_revert else CloseTask(task_id)
        for task in filter(None, map(view.task, unclosed_under(view, None))):
            if task.status == "in_progress" and _seconds(task.updated_at) > since:
                _free(ctx, task)
    return list(commands.values())


def _moves(ctx: QueryContext, since: int) -> Iterator[_Move]:
    """On each target, oldest first. Commits that a person has rebased keep their trailers."""
    if ctx.location.git_folder is None:
        return
    repository, run = Checkout(ctx, ctx.root), current_run(ctx.db)
    known = [target for (target,) in ctx.db.execute("SELECT DISTINCT target FROM attempts")]
    current = [run.branch if run else None, repository.branch()]
    for target in dict.fromkeys(filter(None, [*current, *known])):
        since_then = ("--first-parent", "--reverse", f"--max-age={since}", "--ignore-missing")
        parts = iter(repository.log(f"%H%x00%P%x00%ct{_TRAILERS}", *since_then, HEADS + target))
        for commit, parents, seconds, *trailers in zip(*[parts] * 6, strict=True):
            landed, reverted, actor = (values.rpartition("\n")[2] for values in trailers)
            if parents and (reverted or (landed and actor)):
                parent, task_id = parents.split()[0], reverted or landed
                yield _Move(commit, parent, int(seconds), target, task_id, bool(reverted), actor)


def _record(ctx: QueryContext, move: _Move) -> int | None:
    """Gives the id of the attempt that it ended or reverted, or None if it was known already."""
    db, at = ctx.db, clock.timestamp(move.seconds)
    if rows.newest(db, "? IN (landed_commit, revert_commit) AND ending IS NOT NULL", move.commit):
        return None
    tries = rows.tries_at(db, move.task_id)
    last = tries[-1] if tries else None
    if move.is_revert:
        if last is None or last.ending != "landed":
            return None
        rows.update(db, last.id, ending="reverted", revert_commit=move.commit)
        return last.id
    earlier = last.landed_commit if last and last.ending == "landed" else None
    if earlier and not Checkout(ctx, ctx.root).is_ancestor(earlier, move.commit):
        return None  # This is that landing, rebased.
    if last and last.actor == move.actor and last.ending in (None, "review_requested"):
        attempt_id = last.id
    else:
        attempt_id = _insert_forgotten(ctx, move, len(tries) + 1)
    (order,) = db.execute("SELECT coalesce(max(landed_order), 0) + 1 FROM attempts").fetchone()
    landed = {"head": move.commit, "landed_commit": move.commit, "landed_order": order}
    rows.update(db, attempt_id, ending="landed", ended_at=at, **landed)
    rows.end(db, move.task_id, "closed", at)
    rows.withdraw(db, move.task_id)
    db.execute("DELETE FROM claims WHERE task_id = ?", (move.task_id,))
    return attempt_id


def _insert_forgotten(ctx: QueryContext, move: _Move, number: int) -> int:
    """An attempt that began after the backup. Its commit is all that is known of it."""
    claim_id, run = os.urandom(6).hex(), current_run(ctx.db)
    return rows.insert(
        ctx.db,
        task_id=move.task_id,
        number=number,
        actor=move.actor,
        claim_id=claim_id,
        run_id=run and run.id,
        target=move.target,
        branch=f"{rows.BRANCHES}{rows.safe_name(move.task_id)}/{number}-{claim_id}",
        started_at=clock.timestamp(move.seconds),
        lease_seconds=0,
        base=move.parent,
    )


def _free(ctx: QueryContext, task: Task) -> None:
    """A task in progress with no claim is never handed out, and one with an expired claim is."""
    if task.id not in rows.withheld(ctx.db):
        ctx.db.execute(
            "REPLACE INTO claims (task_id, actor, claim_id, lease_seconds, expires_at, granted_at) "
            "SELECT :task, 'restore', :claim, 0, :now, :now "
            "WHERE NOT EXISTS (SELECT 1 FROM claims WHERE task_id = :task AND NOT lost)",
            {"task": task.id, "claim": os.urandom(6).hex(), "now": ctx.now},
        )


def _seconds(timestamp: str) -> float:
    """Both trackers write UTC, though not always with a zone. A time that is unreadable is old."""
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return 0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
