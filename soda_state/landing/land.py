"""Landing: the caller commits, merges and checks; the writer moves the target and closes."""

from functools import partial

from soda_state.commands.attempts import Landed, LandTask
from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import refusal_over
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.git.status import read_status
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.commands import require_closed_children, warn_of_blockers
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import candidate, holder, rows, target, task_updates
from soda_state.landing.candidate import Commit
from soda_state.landing.commits import commit_message, commit_worktree
from soda_state.landing.landing_queue import Entry
from soda_state.landing.rows import AttemptRow
from soda_state.landing.speculation import Verdict
from soda_state.landing.target import Proposal
from soda_state.landing.worktree import Worktree, actor_lock, work_path
from soda_state.trackers.graph import find_task
from soda_state.trackers.select import read_view


@prepares(LandTask)
def prepare_landing(command: LandTask, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with actor_lock(ctx, ctx.actor):
        attempt = holder.own_attempt(holder.as_of_now(ctx), command.task_id, command.claim_id)
        task = _landable_task(ctx, attempt)
        if attempt.review_of:
            work = rows.by_id(ctx.db, attempt.review_of)
            message = commit_message(command.message or work.note, task, work.actor, attempt.actor)
            head = _reviewed_commit(ctx, attempt, work)
        else:
            message = commit_message(command.message, task, attempt.actor)
            head = commit_worktree(ctx, attempt, message)
        repository = CallerRunner(ctx, ctx.root)
        target.propose(
            ctx,
            Entry(command.kind, task.id, attempt.actor, attempt.target, attempt.claim_id),
            Proposal([attempt.review_of or attempt.id], attempt.target, head.id),
            partial(_build, repository, attempt, head, message, command.allow_empty),
            partial(_merge_target_in, ctx, attempt),
        )


@handles(LandTask, Effect.EXTERNAL)
def land_task(command: LandTask, ctx: CommandContext) -> Landed:
    proposal = holder.require_prepared(ctx, Proposal)
    work = rows.by_id(ctx.db, proposal.attempt_ids[0])

    def verify() -> None:
        attempt = holder.own_attempt(ctx, work.task_id, command.claim_id)
        if work.id not in (attempt.id, attempt.review_of):
            holder.require_live(ctx, work)
        leases.extend(ctx, attempt.task_id, attempt.lease_seconds)
        _landable_task(ctx, attempt)

    def expect() -> None:
        task_updates.expect_landing(ctx, work.id, proposal.commits[-1], proposal.head)

    target.move(ctx, proposal, verify, expect)
    with open_session(ctx) as session:
        target.update_tasks(session, proposal)
        task = session.task(work.task_id)
    warn_of_blockers(ctx, task)
    return Landed(task, proposal.commits[-1], proposal.target, proposal.check)


def _landable_task(ctx: QueryContext, attempt: AttemptRow) -> Task:
    view = read_view(ctx)
    task = find_task(view, attempt.task_id)
    if task.status in ("closed", "blocked"):
        raise Rejected("wrong_status", f"{task.id} has been {task.status}, so it cannot land.")
    require_closed_children(view, task)
    if ctx.project.settings().require_review and not attempt.review_of:
        raise Rejected(
            "review_required",
            f"Somebody else must review {task.id} and land it. Run `soda-state task "
            "request-review`.",
        )
    return task


def _reviewed_commit(ctx: PreparationContext, review: AttemptRow, work: AttemptRow) -> Commit:
    assert work.head is not None
    worktree = Worktree(ctx, work_path(ctx, review.actor))
    if worktree.exists():
        status = read_status(worktree)
        if status.uncommitted or status.head != work.head:
            ctx.warn("Only the commit that was reviewed lands. Your changes stay in your worktree.")
    return candidate.read_commit(CallerRunner(ctx, ctx.root), work.head)


def _build(
    repository: GitRunner,
    attempt: AttemptRow,
    head: Commit,
    message: str,
    allow_empty: bool,
    base: str,
) -> list[str] | Rejected:
    """One commit that we made lands as one commit. Anything more lands as a merge."""
    assert attempt.base is not None
    if base != attempt.base and _was_rewound(repository, attempt.base, base, head.id):
        return Rejected(
            "wrong_status",
            f"{attempt.target} no longer holds {attempt.base[:12]}, where this attempt began, and "
            "landing would bring that back. In the worktree, run `git rebase --onto "
            f"{attempt.target} {attempt.base[:12]}`; then land again.",
        )
    trailers = f"\nTask: {attempt.task_id}\nActor: {attempt.actor}\n"
    is_single = head.parents == [attempt.base] and trailers in head.message
    is_on_base = is_single and base == attempt.base
    if is_on_base:
        merged = candidate.on_top_of(repository, base, head.id)
    else:
        merged = candidate.merge(repository, attempt.target, base, head.id)
    if merged.conflicts:
        return _conflict(attempt, merged.conflicts)
    if merged.is_empty and not allow_empty:
        return Rejected(
            "no_changes",
            f"Landing {attempt.task_id} would change nothing on {attempt.target}. Edit the files "
            f"in {work_path(repository.ctx, attempt.actor)}, or give allow_empty.",
        )
    if is_single:
        if is_on_base and not merged.is_rewritten:
            return [head.id]
        return [candidate.commit(repository, merged.tree, [base], head.message)]
    parents = [base] if merged.is_empty else [base, head.id]
    return [candidate.commit(repository, merged.tree, parents, message)]


def _was_rewound(repository: GitRunner, began_at: str, base: str, head: str) -> bool:
    return not repository.is_ancestor(began_at, base) and repository.is_ancestor(began_at, head)


def _conflict(attempt: AttemptRow, paths: list[str]) -> Rejected:
    names, details = refusal_over(paths)
    way_out = "Your worktree now has conflict markers there. Resolve them, and land again."
    if attempt.review_of:
        way_out = "Send it back with `soda-state task request-changes`."
    message = f"{attempt.task_id} conflicts with {attempt.target} in {names}. {way_out}"
    return Rejected("conflict", message, details)


def _merge_target_in(ctx: PreparationContext, attempt: AttemptRow, verdict: Verdict) -> None:
    """So that the author has before it what failed: the markers, or the tree that was checked."""
    error = verdict.error
    if attempt.review_of or error is None or error.code not in ("conflict", "check_failed"):
        return
    worktree = Worktree(ctx, work_path(ctx, attempt.actor))
    if worktree.is_ancestor(verdict.base, "HEAD"):
        return
    note = f"{attempt.target} has moved, and is now merged into your worktree."
    try:
        candidate.merge_into_worktree(worktree, verdict.base)
        worktree.update_submodules()  # Or the next commit would move them back.
    except Failed:  # Files were edited meanwhile.
        if error.code == "conflict":
            raise
        note = f"{attempt.target} has moved, and your edits kept it from being merged in."
    if error.code == "check_failed":
        error.message = f"{note} {error.message}"
