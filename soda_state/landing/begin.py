"""Beginning a task, which takes the writer two commands.

1. The caller sends `task.open_attempt`, with which the writer chooses a task and claims it.
2. The caller fills the worktree, which may take minutes and so cannot be the writer's work.
3. The caller sends `task.begin` itself, and the writer confirms that the attempt is still live.

One command could not do. The claim must come before the filling, or callers would all fill their
worktrees for the same task. The receipt must come after it, or it could name a folder that is not
there.
"""

import time
from contextlib import suppress

import msgspec

from soda_state.commands.attempts import BeginTask, Begun, NoTaskReason, OpenAttempt, Opened
from soda_state.commands.tasks import ReleaseTask
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db.runs import current_branch, run_id_or_current
from soda_state.errors import Failed, Rejected, SodaError, StalePreparation
from soda_state.git.checkout import HEADS, Checkout, shown
from soda_state.handlers.tasks import history, leases, limits
from soda_state.handlers.tasks.queries import missing_tasks_notice
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import handover, holder, prune, rows, setup, task_updates, upstream
from soda_state.landing.choice import Choice, choose
from soda_state.landing.commits import merge_into_worktree
from soda_state.landing.rows import AttemptRow
from soda_state.landing.target import tip_of_target
from soda_state.landing.worktree import LastingWorktree, actor_lock, path_of
from soda_state.project.checkouts import ACTOR_MARKER
from soda_state.system import faults
from soda_state.trackers.base import Changes
from soda_state.trackers.select import read_view


class _Prepared(msgspec.Struct):
    reason: NoTaskReason | None = None
    attempt_id: int | None = None
    base: str | None = None
    saved: str | None = None


@prepares(BeginTask)
def prepare_worktree(command: BeginTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    actor, wait_ends = holder.require_actor(ctx), time.monotonic() + command.wait_seconds
    while ctx.receipt is None:
        with actor_lock(ctx, actor):
            opened = ctx.call(OpenAttempt(command, _target(ctx)))
            faults.point("attempt.opened")
            if opened.attempt_id is not None:
                ctx.apply(_fill_or_release(ctx, rows.by_id(ctx.db, opened.attempt_id)))
                continue
        seconds = min(wait_ends - time.monotonic(), ctx.seconds_left - 1)
        if not (opened.reason == "waiting" and seconds > 0 and _wait(ctx, command, seconds)):
            ctx.apply(_Prepared(opened.reason))
    prune.clear_idle(ctx)


@handles(OpenAttempt, Effect.TRACKER)
def open_attempt(command: OpenAttempt, ctx: CommandContext) -> Opened:
    holder.require_permitted(ctx)
    actor = holder.require_actor(ctx)
    with open_session(ctx) as session:
        task_updates.finish_pending(session)
        choice = session.decide(Choice, lambda view: choose(ctx, command.request, view))
        for task_id in choice.exhausted:
            limits.block(session, task_id)
        if choice.task_id:
            session.tracker.update(choice.task_id, Changes(status="in_progress"))
    for task_id in choice.exhausted:
        leases.end(ctx, task_id, leases.Caller(None))
        limits.ask_a_person(ctx, task_id)
    if choice.task_id is None:
        return Opened(None, choice.reason)
    return Opened(_claim(ctx, command, actor, choice.task_id))


@handles(BeginTask, Effect.TRACKER)
def begin_task(command: BeginTask, ctx: CommandContext) -> Begun:
    prepared = holder.require_prepared(ctx, _Prepared)
    if prepared.attempt_id is None:
        if prepared.reason == "done" and (notice := missing_tasks_notice(ctx)):
            ctx.warn(f"{notice}.")
        return Begun(reason=prepared.reason)
    attempt = rows.by_id(ctx.db, prepared.attempt_id)
    lease = leases.on_task(ctx, attempt.task_id)
    if attempt.ending or lease is None:
        raise StalePreparation("lease_expired", "The attempt ended as its worktree was filled.")
    if attempt.base is None:
        rows.update(ctx.db, attempt.id, base=prepared.base)
    # The time that it took to fill the worktree does not count against a new attempt.
    leases.resume(ctx, lease, None if attempt.base else lease.seconds)
    with open_session(ctx) as session:
        task = session.task(attempt.task_id)
    lease = leases.on_task(ctx, task.id) or lease
    earlier = [other for other in rows.tries_at(ctx.db, task.id) if other.id < attempt.id]
    return Begun(
        task=task,
        claim_id=lease.claim_id,
        expires_at=lease.expires_at,
        path=shown(str(path_of(ctx, attempt))),
        branch=attempt.branch,
        attempt=attempt.number,
        previous=history.describe(ctx, earlier),
        into=attempt.target,
        saved=prepared.saved,
        is_review=attempt.review_of is not None,
    )


def _claim(ctx: CommandContext, command: OpenAttempt, actor: str, task_id: str) -> int:
    """Give the actor its attempt back, or a new one. A claim that it holds is kept."""
    leases.grant(ctx, task_id, actor, command.request.lease_seconds)
    for unended in rows.select(ctx.db, "actor = ? AND ending IS NULL", actor):
        if unended.task_id == task_id:
            return unended.id
        rows.end(ctx.db, unended.task_id, "expired", ctx.now)
    return add_attempt(ctx, task_id, actor, command.target)


def add_attempt(ctx: CommandContext, task_id: str, actor: str, target: str) -> int:
    """Record an attempt for the task's claim. It is a review if the task awaits one."""
    lease, work = leases.on_task(ctx, task_id), rows.awaiting_review(ctx.db, task_id)
    assert lease is not None
    number = work.number if work else len(rows.tries_at(ctx.db, task_id)) + 1
    name = f"{'review-' if work else ''}{number}-{lease.claim_id}"
    return rows.insert(
        ctx.db,
        task_id=task_id,
        number=number,
        actor=actor,
        claim_id=lease.claim_id,
        run_id=run_id_or_current(ctx.db, None),
        target=work.target if work else target,
        branch=f"{rows.BRANCHES}{rows.safe_name(task_id)}/{name}",
        review_of=work and work.id,
        started_at=ctx.now,
        lease_seconds=lease.seconds,
    )


def _target(ctx: PreparationContext) -> str:
    if target := current_branch(ctx.db) or Checkout(ctx, ctx.root).branch():
        return target
    if own := rows.under_way(ctx.db, ctx.actor):
        return own.target
    raise Rejected(
        "invalid",
        f"No run names a branch, and {ctx.root} has a detached HEAD, so work has nowhere to land. "
        "Check out a branch there, or start a run with one.",
    )


def _wait(ctx: PreparationContext, command: BeginTask, seconds: float) -> bool:
    """Whether to ask the writer again. Looking needs no command, so waiting fills no journal."""

    def has_changed() -> bool | None:
        now = holder.as_of_now(ctx)
        choice = choose(now, command, read_view(now))
        return choice.reason != "waiting" or bool(choice.exhausted) or None

    ctx.report("Waiting for a task")
    return bool(ctx.wait_until(has_changed, seconds))


def _fill_or_release(ctx: PreparationContext, attempt: AttemptRow) -> _Prepared:
    try:
        return _fill(LastingWorktree(ctx, path_of(ctx, attempt)), attempt)
    except (Failed, Rejected, OSError):
        if attempt.base is None:
            with suppress(SodaError):
                ctx.call(ReleaseTask(attempt.task_id, claim_id=attempt.claim_id))
        raise


def _fill(worktree: LastingWorktree, attempt: AttemptRow) -> _Prepared:
    prepared = _Prepared(attempt_id=attempt.id, base=attempt.base)
    # An approval is a review with no branch, which its actor finds here if its caller was killed.
    is_approval = attempt.review_of and not Checkout(worktree.ctx, worktree.ctx.root).find_commit(
        HEADS + attempt.branch
    )
    if attempt.base is None or is_approval:
        prepared.base, prepared.saved = _fill_anew(worktree, attempt)
    elif worktree.held_branch() != attempt.branch:
        prepared.saved = _make_again(worktree, attempt)
    else:
        worktree.wait_for_git()  # The agent may be back after it was killed, along with its git.
    worktree.set_marker(ACTOR_MARKER, attempt.actor)
    setup.prepare_for_actor(worktree, attempt.target, is_new_attempt=attempt.base is None)
    return prepared


def _fill_anew(worktree: LastingWorktree, attempt: AttemptRow) -> tuple[str, str | None]:
    """Gives the attempt's base, and the ref to which the worktree's old content was saved."""
    ctx, inherited, saved = worktree.ctx, None, None
    if attempt.review_of:
        work = rows.by_id(ctx.db, attempt.review_of)
        assert work.base and work.head
        base, start = work.base, work.head
    else:
        base = start = tip_of_target(Checkout(ctx, ctx.root), attempt.target)
        earlier = rows.tries_at(ctx.db, attempt.task_id)
        if earlier and earlier[-1].ending not in ("landed", "reverted", "closed"):
            inherited = earlier[-1]
    # Whatever the worktree keeps of its last attempt is wanted only if this one continues that.
    continues = inherited is not None and worktree.held_branch() == inherited.branch
    has_leftovers = worktree.exists() and not continues
    if worktree.exists():
        saved = handover.vacate(worktree, attempt.saved_ref + "-before")
    else:
        worktree.create(start)
    handover.fill(worktree, attempt.branch, start, inherited, has_leftovers=has_leftovers)
    if not attempt.review_of and (theirs := upstream.commit_for(worktree, attempt)):
        _merge_upstream(worktree, theirs)
    return base, saved


def _merge_upstream(worktree: LastingWorktree, commit: str) -> None:
    """The work of an earlier attempt usually holds the merge already."""
    if any(worktree.is_ancestor(commit, head) for head in ("HEAD", "MERGE_HEAD")):
        return
    try:
        merge_into_worktree(worktree, commit)
        worktree.update_submodules()
    except Failed as error:
        worktree.ctx.warn(f"Commit what is there, and run `git merge {commit}` yourself. {error}")


def _make_again(worktree: LastingWorktree, attempt: AttemptRow) -> str | None:
    """Gives the ref to which another attempt's work was saved, if the worktree held any."""
    repository = Checkout(worktree.ctx, worktree.ctx.root)
    if repository.find_commit(HEADS + attempt.branch) is None:
        raise Failed(
            "bad_checkout",
            f"The worktree {worktree.path} and its branch are gone. Bring them back, or run "
            f"`soda-state task release {attempt.task_id}` and begin again.",
        )
    if worktree.held_branch():  # It holds a later attempt, which a restore has undone.
        saved = handover.vacate(worktree, attempt.saved_ref + "-before")
        handover.fill(worktree, attempt.branch, HEADS + attempt.branch, attempt, has_leftovers=True)
        return saved
    if not worktree.exists():
        worktree.create(HEADS + attempt.branch)
    handover.restore(worktree, attempt.branch)
    worktree.ctx.warn(
        f"The worktree {worktree.path} was gone, and has been made again from its branch. If you "
        "moved it, copy your uncommitted files over."
    )
    return None
