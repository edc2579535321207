"""Merging. The commit is made outside any checkout, so a conflict leaves nothing behind."""

import os
from itertools import takewhile
from pathlib import Path

import msgspec

from soda_state.commands.git import MergeBranch, Merged
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Busy, Failed, Rejected
from soda_state.git import tracker_files, update_checkout
from soda_state.git.checkout import HEADS, fields, refusal_over
from soda_state.git.index import locked_index
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import Attempts, GitRunner, open_runner
from soda_state.git.update_checkout import Move
from soda_state.handlers.git.branches import milestone_branch
from soda_state.handlers.git.commits import check_message


class _MergePlan(msgspec.Struct):
    into: str
    old: str
    new: str
    checkout: bytes | None = None  # Where `into` is checked out, if anywhere.
    move: Move | None = None


@handles(MergeBranch, Effect.EXTERNAL)
def merge_branch(command: MergeBranch, ctx: CommandContext) -> Merged:
    runner, attempts = open_runner(ctx), Attempts(ctx, _MergePlan)
    plan = attempts.last
    if plan is None or not _recover(runner, plan):
        into = command.into or milestone_branch(runner)
        if into == command.branch:
            raise Rejected("invalid", f"{into!r} cannot be merged into itself. Give into.")
        old, theirs = runner.tip_of(into), runner.tip_of(command.branch)
        if runner.is_ancestor(theirs, old):
            return Merged(into, None, [])
        plan = _MergePlan(into, old, _join(runner, command, into, old, theirs))
        _update_target(runner, plan, attempts, f"merge {command.branch}")
    if plan.checkout is None or plan.move is None:
        return Merged(plan.into, plan.new, [])
    target = runner.at(Path(os.fsdecode(plan.checkout)))
    changed_tasks = tracker_files.apply_effects(target, plan.move.tasks)
    target.notify("post-merge", "0")
    return Merged(plan.into, plan.new, changed_tasks)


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
    signing = ["-S"] if runner.find("config", "--type=bool", "commit.gpgSign") == "true" else []
    commit = runner.run(
        *("commit-tree", *signing, "-p", ours, "-p", theirs, tree),
        stdin=message,
        env=runner.identity(),
    )
    return commit.decode().strip()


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
            raise _moved_meanwhile(plan)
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
            raise _moved_meanwhile(plan) from error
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


def _moved_meanwhile(plan: _MergePlan) -> Busy:
    return Busy("locked", f"Another program keeps moving the branch {plan.into!r}. Try again.")
