"""Landing a commit from upstream through the queue and the check, or making a task of that."""

from contextlib import closing
from pathlib import Path

import msgspec

from soda_state.commands.publishing import MergedUpstream, MergeUpstream
from soda_state.commands.tasks import CloseTask
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db import merge_tasks, messages, notices, receipts
from soda_state.errors import SodaError
from soda_state.git import merging
from soda_state.git.runner import CallerRunner
from soda_state.handlers.tasks import leases
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.handlers.tasks.session import TrackerSession, open_session
from soda_state.landing import holder, rows, target
from soda_state.landing.candidate import MergeChange
from soda_state.landing.landing_queue import QueueEntry
from soda_state.landing.shell import code_block
from soda_state.landing.target import Proposal
from soda_state.landing.turn import Turn
from soda_state.publishing import done_upstream, history
from soda_state.publishing.done_upstream import Done
from soda_state.trackers.base import Changes, NewTask, TaskView
from soda_state.trackers.select import read_view

_NOTICE = "upstream"
_FOR_A_TASK = ("conflict", "check_failed", "setup_failed", "bad_file")


class _Prepared(msgspec.Struct):
    proposal: Proposal
    done: dict[str, Done]


class _Decision(msgspec.Struct):
    to_close: list[str]
    merge_task: str | None  # The one that is still open, from an earlier publish.
    root: str | None


@prepares(MergeUpstream)
def prepare_merge(command: MergeUpstream, ctx: PreparationContext) -> None:
    repository, branch = CallerRunner(ctx, ctx.root), command.target
    ours = target.tip_of_target(repository, branch)
    if repository.find("merge-base", ours, command.commit) is None:
        raise merging.no_common_history(repository, command.name, branch)
    merging.require_signature(repository, command.name, command.commit)
    done = done_upstream.find(repository, ours, command.commit)
    message = history.merge_message(repository, f"{command.name} into {branch}")
    entry = QueueEntry(command.kind, command.name, ctx.actor, branch, None)
    with closing(Turn(ctx, entry, MergeChange(branch, command.commit, message))) as turn:
        for proposal in turn.proposals():
            ctx.apply(_Prepared(proposal, done))
    target.run_post_merge_hook(ctx, branch)


@handles(MergeUpstream, Effect.EXTERNAL)
def merge_upstream(command: MergeUpstream, ctx: CommandContext) -> MergedUpstream:
    prepared = holder.require_prepared(ctx, _Prepared)
    proposal = prepared.proposal
    error = proposal.failure.as_error() if proposal.failure else None
    needs_task = error is not None and _is_for_a_task(proposal, error)
    if not needs_task:
        if not target.has_moved_before_a_crash(ctx):
            with target.recording_the_verdict(ctx, proposal):
                target.require_passed_and_current(ctx, proposal, None)
                target.move(ctx, proposal)
        target.record_move(ctx, proposal)

    with open_session(ctx) as session:
        decision = session.decide(_Decision, lambda view: _decide(ctx, view, command, prepared))
        for task_id in decision.to_close:
            _close(session, task_id, f"It has been done on {command.name}.")
        if error:
            _ask_for_a_merge(session, command, decision, error)
    if error:
        ctx.commit()
        raise error
    return MergedUpstream(decision.to_close)


def withdraw_task(ctx: PreparationContext, branch: str) -> None:
    """The target has all that is upstream, so no task needs to merge it any more."""
    if merge_tasks.newest(ctx.db, branch) and (task_id := _open_task(ctx, read_view(ctx), branch)):
        ctx.call(CloseTask(task_id, f"{branch} has what is upstream by now.", force=True))


def forget_notice(ctx: CommandContext, branch: str) -> None:
    notices.remove(ctx.db, _NOTICE, branch)


def _is_for_a_task(proposal: Proposal, error: SodaError) -> bool:
    """A target that fails by itself has a task of its own, and a failure with no base is ours."""
    is_of_the_merge = bool(proposal.base) and error.details.get("cause") != "target"
    return is_of_the_merge and error.code in _FOR_A_TASK


def _decide(
    ctx: CommandContext, view: TaskView, command: MergeUpstream, prepared: _Prepared
) -> _Decision:
    reopened_at = receipts.reopenings(ctx.db) if prepared.done else {}

    def is_due(task_id: str, done: Done) -> bool:
        task = view.task(task_id)
        if task is None or done.title not in (None, task.title):
            return False
        if reopened_at.get(task_id, "") > done.at:
            return False
        endings = {attempt.ending for attempt in rows.select(ctx.db, "task_id = ?", task_id)}
        # A landing of our own comes back when it is squashed, and may have been reverted since.
        if endings & {"landed", "reverted"}:
            return False
        return task.status != "closed" or bool(endings & {None, "review_requested"})

    to_close = [task_id for task_id, done in prepared.done.items() if is_due(task_id, done)]
    merge_task = _open_task(ctx, view, command.target)
    return _Decision(to_close, merge_task, root_or_default(ctx, view, None))


def _open_task(ctx: QueryContext, view: TaskView, branch: str) -> str | None:
    task_id = merge_tasks.newest(ctx.db, branch)
    task = view.task(task_id) if task_id else None
    return task.id if task and task.status != "closed" and not task.archived else None


def _close(session: TrackerSession, task_id: str, why: str) -> None:
    """Any attempt ends, and its work is saved when its actor begins another."""
    session.note(task_id, why)
    session.tracker.update(task_id, Changes(status="closed"))
    leases.end(session.ctx, task_id, leases.Caller(None), "closed", why)
    messages.follow_status(session.ctx.db, task_id, "closed")


def _ask_for_a_merge(
    session: TrackerSession, command: MergeUpstream, decision: _Decision, error: SodaError
) -> None:
    """One task stands for the merge, however many publishes meet it."""
    ctx, name, branch = session.ctx, command.name, command.target
    problem = "The merge fails the check." if "output_path" in error.details else error.message
    if (task_id := decision.merge_task) is None:
        description = (
            f"{branch} cannot be published until it has {name}. {problem}\n\nYour worktree holds "
            f"that merge, of {command.commit}. Keep what both sides meant, resolve any conflict "
            "markers, make the check pass, and land. Do not abort the merge."
        )
        if path := error.details.get("output_path"):
            description += f"\n\nAll of the output is in {path}:\n{code_block(Path(path))}"
        task = NewTask(f"Merge {name} into {branch}", description, decision.root, priority=0)
        task_id = session.tracker.create(task)
        merge_tasks.add(ctx.db, task_id, branch, command.commit)
        text = f"{branch} cannot be published until {name} is merged. {problem}"
        notices.add(ctx.db, _NOTICE, branch, text, ctx.now, task_id)
    error.details |= {"task_id": task_id, "closed_tasks": decision.to_close}
    error.message = (
        f"Nothing was pushed. {task_id} is the task to merge {name}: `soda-state task begin "
        f"{task_id}` gives a worktree that holds the merge. {error.message}"
    )
