"""Merging. The commit is made outside any checkout, so a conflict leaves nothing behind."""

import os
from itertools import takewhile
from pathlib import Path

import msgspec

from soda_state.commands.git import MergeBranch, Merged
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Busy, Failed, Rejected, StalePreparation
from soda_state.git import hooks, tracker_files, turns, update_checkout
from soda_state.git.checkout import HEADS, fields, refusal_over
from soda_state.git.drafts import check_message, commit_tree
from soda_state.git.index import locked_index
from soda_state.git.preparing import in_turn, prepares_git, result_of, wait_for_locks
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import Attempts, GitRunner, open_runner
from soda_state.git.update_checkout import Move
from soda_state.handlers.git.branches import milestone_branch


class _MergePlan(msgspec.Struct):
    into: str
    old: str
    new: str
    checkout: bytes | None = None  # Where `into` is checked out, if anywhere.
    move: Move | None = None


class _Joined(msgspec.Struct):
    """Two tips, and the commit that holds both. That is `old` if there is nothing to merge."""

    into: str
    old: str
    theirs: str
    new: str


@prepares_git(MergeBranch)
def prepare_merge(command: MergeBranch, runner: GitRunner) -> None:
    ctx = runner.caller
    while ctx.receipt is None:
        into = _target_of(runner, command)
        holder = holder_of(runner, into)
        if holder is None or not (holder.path / ".git").exists():
            wait_for_locks(runner, into, index=False)
            with turns.take_branch_turn(runner, into):
                ctx.apply(_join_tips(runner, command, into))
            continue
        target = runner.at(holder.path)
        with in_turn(target, into):
            result = result_of(command, ctx.apply(_join_tips(runner, command, into)))
            if result and result.commit:
                hooks.notify(target, "post-merge", "0")


@handles(MergeBranch, Effect.EXTERNAL)
def merge_branch(command: MergeBranch, ctx: CommandContext) -> Merged:
    runner, attempts = open_runner(ctx), Attempts(ctx, _MergePlan)
    plan = attempts.last
    if plan is None or not _recover(runner, plan):
        into = _target_of(runner, command)
        joined = ctx.prepared(_Joined) or _join_tips(runner, command, into)
        tips = (into, runner.tip_of(into), runner.tip_of(command.branch))
        if tips != (joined.into, joined.old, joined.theirs):
            raise _moved_meanwhile(ctx, into)
        if joined.new == joined.old:
            return Merged(into, None, [])
        plan = _MergePlan(into, joined.old, joined.new)
        _update_target(runner, plan, attempts, f"merge {command.branch}")
    if plan.checkout is None or plan.move is None:
        return Merged(plan.into, plan.new, [])
    target = runner.at(Path(os.fsdecode(plan.checkout)))
    changed_tasks = tracker_files.apply_effects(target, plan.move.tasks)
    hooks.notify_unless_caller_will(target, "post-merge", "0")
    return Merged(plan.into, plan.new, changed_tasks)


def _target_of(runner: GitRunner, command: MergeBranch) -> str:
    into = command.into or milestone_branch(runner)
    if into == command.branch:
        raise Rejected("invalid", f"{into!r} cannot be merged into itself. Give into.")
    return into


def _join_tips(runner: GitRunner, command: MergeBranch, into: str) -> _Joined:
    old, theirs = runner.tip_of(into), runner.tip_of(command.branch)
    hooks.warn_of_unseen_settings(runner)
    new = old if runner.is_ancestor(theirs, old) else _join(runner, command, into, old, theirs)
    return _Joined(into, old, theirs, new)


def _join(runner: GitRunner, command: MergeBranch, into: str, ours: str, theirs: str) -> str:
    """The commit that holds both histories."""
    message = check_message(command.message or f"Merge branch '{command.branch}' into {into}\n")
    merge_base = runner.find("merge-base", ours, theirs)
    if merge_base is None:
        raise Rejected("invalid", f"{command.branch!r} shares no history with {into!r}.")
    if merge_base == ours:
        return theirs
    git = runner.attempt("merge-tree", "--write-tree", "-z", "--name-only", ours, theirs)
    if git.status == 1 and git.stdout:
        names, details = refusal_over(takewhile(bool, fields(git.stdout)[1:]))
        raise Rejected(
            "conflict",
            f"{command.branch!r} conflicts with {into!r} in {names or 'renamed folders'}, so "
            f"nothing was merged. Merge {into!r} into it with git, resolve that, and try again.",
            details,
        )
    tree = fields(runner.output_of(git, "merge-tree"))[0]
    return commit_tree(runner, tree, [ours, theirs], message)


def _update_target(
    runner: GitRunner, plan: _MergePlan, attempts: Attempts[_MergePlan], reason: str
) -> None:
    holder = holder_of(runner, plan.into)
    if holder is None:
        _move_branch(runner, attempts.intend(plan), reason)
        return
    target = runner.at(holder.present_path())
    with locked_index(target) as index:
        move, private = update_checkout.prepare(index, plan.new, "combine")
        if (move.old, target.branch()) != (plan.old, plan.into):
            raise _moved_meanwhile(runner.writer, plan.into)
        plan.checkout, plan.move = os.fsencode(target.path), move
        attempts.intend(plan)
        update_checkout.apply(
            index,
            move,
            private,
            move_ref=lambda: _move_branch(target, plan, reason),
            has_landed=lambda: _has_taken_effect(target, plan),
        )


def _move_branch(runner: GitRunner, plan: _MergePlan, reason: str) -> None:
    try:
        runner.move_branch(plan.into, plan.old, plan.new, reason)
    except Failed as error:
        if _has_taken_effect(runner, plan):
            return
        if runner.find_commit(HEADS + plan.into) != plan.old:
            raise _moved_meanwhile(runner.writer, plan.into) from error
        raise


def _recover(runner: GitRunner, plan: _MergePlan) -> bool:
    """Finish or undo an earlier attempt. Returns whether it took effect."""
    has_landed = _has_taken_effect(runner, plan)
    if plan.checkout and not os.path.isdir(plan.checkout):
        plan.checkout = None
    if plan.checkout and plan.move:
        with locked_index(runner.at(Path(os.fsdecode(plan.checkout)))) as index:
            (update_checkout.finish if has_landed else update_checkout.undo)(index, plan.move)
    return has_landed


def _has_taken_effect(runner: GitRunner, plan: _MergePlan) -> bool:
    return runner.is_ancestor(plan.new, HEADS + plan.into)


def _moved_meanwhile(ctx: CommandContext, into: str) -> Busy:
    kind = Busy if ctx.prepared(object) is None else StalePreparation
    return kind("locked", f"Another program keeps moving the branch {into!r}. Try again.")
