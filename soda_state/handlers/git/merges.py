"""Merging. The commit is made outside any checkout, so a conflict leaves nothing behind."""

import os
import shlex
from pathlib import Path

import msgspec

from soda_state.commands.git import MergeBranch, Merged
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.db.runs import current_branch
from soda_state.errors import Rejected
from soda_state.git import checkout_locks, hooks, merging
from soda_state.git.advance_branch import Advance, advance, moved_meanwhile, recover
from soda_state.git.build_commit import check_message, commit_tree
from soda_state.git.checkout import refusal_over
from soda_state.git.preparing import lock_checkout, prepares_git, result_of, wait_for_locks
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import CallerRunner, GitRunner, Plans, open_runner
from soda_state.handlers.git.branches import milestone_branch
from soda_state.landing import rows
from soda_state.landing.holder import fence_branch
from soda_state.trackers.select import backend


class _MergedTips(msgspec.Struct):
    """Two tips, and the commit that holds both. That is `old` if there is nothing to merge."""

    into: str
    old: str
    theirs: str
    new: str


@prepares_git(MergeBranch)
def prepare_merge(command: MergeBranch, runner: CallerRunner) -> None:
    ctx = runner.ctx
    while ctx.receipt is None:
        into = _target_of(runner, command)
        holder = holder_of(runner, into)
        if holder is None or not (holder.path / ".git").exists():
            wait_for_locks(runner, into, index=False)
            with checkout_locks.branch_preparation_lock(runner, into):
                ctx.apply(_merge_tips(runner, command, into))
            continue
        target = runner.at(holder.path)
        with lock_checkout(target, into):
            result = result_of(command, ctx.apply(_merge_tips(runner, command, into)))
            if result and result.commit:
                hooks.notify(target, "post-merge", "0")


@handles(MergeBranch, Effect.EXTERNAL)
def merge_branch(command: MergeBranch, ctx: CommandContext) -> Merged:
    runner, plans = open_runner(ctx), Plans(ctx, Advance)
    plan = plans.last
    if plan is None or not recover(runner, plan):
        fence_branch(ctx, command.branch)
        into = _target_of(runner, command)
        merge = ctx.prepared(_MergedTips) or _merge_tips(runner, command, into)
        tips = (into, runner.tip_of(into), runner.tip_of(command.branch))
        if tips != (merge.into, merge.old, merge.theirs):
            raise moved_meanwhile(ctx, into)
        if merge.new == merge.old:
            return Merged(into, None, [])
        plan = Advance(into, merge.old, merge.new)
        main = runner.at(ctx.root)
        live = backend(ctx).before_move(main, merge.new, "combine") if main.branch() == into else ()
        advance(runner, plan, plans, f"merge {command.branch}", live)
    if plan.checkout is None or plan.move is None:
        return Merged(plan.into, plan.new, [])
    target = runner.at(Path(os.fsdecode(plan.checkout)))
    changed_tasks = backend(ctx).after_move(target, plan.move.left) if target.is_main else []
    hooks.notify_unless_caller_will(target, "post-merge", "0")
    return Merged(plan.into, plan.new, changed_tasks)


def _target_of(runner: GitRunner, command: MergeBranch) -> str:
    into = command.into or milestone_branch(runner)
    if into == command.branch:
        raise Rejected("invalid", f"{into!r} cannot be merged into itself. Give into.")
    if not command.force:
        _require_ungated(runner, into)
    return into


def _require_ungated(runner: GitRunner, into: str) -> None:
    """Where there is a check or a review, work reaches a target only by landing."""
    ctx = runner.ctx
    is_target = into == (current_branch(runner.ctx.db) or runner.at(ctx.root).branch())
    if not (is_target or rows.has_unfinished(ctx.db, into)):
        return
    settings = ctx.gate_settings(into)
    awaits_person = rows.newest(ctx.db, f"target = ? AND {rows.AWAITS_PERSON}", into)
    if settings.check_command or settings.require_review or awaits_person:
        gate = "check" if settings.check_command else "review"
        raise Rejected(
            "wrong_status",
            f"A merge into {into!r} would go round its {gate}, so nothing was merged. Land the "
            "work with `soda-state task begin` and `soda-state task land`, or use force.",
        )


def _merge_tips(runner: GitRunner, command: MergeBranch, into: str) -> _MergedTips:
    old, theirs = runner.tip_of(into), runner.tip_of(command.branch)
    hooks.warn_of_unseen_settings(runner)
    new = (
        old
        if runner.is_ancestor(theirs, old)
        else _merge_commit(runner, command, into, old, theirs)
    )
    return _MergedTips(into, old, theirs, new)


def _merge_commit(
    runner: GitRunner, command: MergeBranch, into: str, ours: str, theirs: str
) -> str:
    """The commit that holds both histories."""
    message = check_message(command.message or f"Merge branch '{command.branch}' into {into}\n")
    merge_base = runner.find("merge-base", ours, theirs)
    if merge_base is None:
        raise merging.no_common_history(runner, command.branch, into)
    merging.require_signature(runner, command.branch, theirs)
    if merge_base == ours:
        return theirs
    merge = merging.merge_tree(runner, into, ours, theirs)
    if not merge.is_clean:
        names, details = refusal_over(merge.conflicted)
        raise Rejected(
            "conflict",
            f"{command.branch!r} conflicts with {into!r} in {names or 'renamed folders'}, so "
            f"nothing was merged. {_way_to_resolve(runner, command.branch, into)}",
            details,
        )
    return commit_tree(runner, merge.tree, [ours, theirs], message)


def _way_to_resolve(runner: GitRunner, branch: str, into: str) -> str:
    """It is done on whichever of the two is an agent's own, never on the shared one."""
    holder = holder_of(runner, into)
    is_into_own = (
        holder is not None and not holder.is_main and into != current_branch(runner.ctx.db)
    )
    own, other = (into, branch) if is_into_own else (branch, into)
    holder = holder if is_into_own else holder_of(runner, own)
    where = f"In {holder.path}" if holder else f"Check out {own!r} somewhere, and there"
    then = "" if is_into_own else " Then try again."
    return f"{where}, run `git merge {shlex.quote(other)}`, resolve that and commit.{then}"
