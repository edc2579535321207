"""Switching a checkout to another branch."""

from collections.abc import Container

import msgspec

from soda_state.commands.git import CheckedOut, CheckoutBranch
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Failed, Rejected, StalePreparation
from soda_state.git import hooks, update_checkout
from soda_state.git.checkout import HEADS
from soda_state.git.index import LockedIndex, locked_index
from soda_state.git.preparing import lock_checkout, prepares_git, result_of
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import CallerRunner, GitRunner, Plans, WriterRunner, open_runner
from soda_state.git.update_checkout import Move
from soda_state.trackers.select import backend


class _Before(msgspec.Struct):
    """Where the caller found the checkout, which decides how it runs the hook."""

    is_on_branch: bool
    commit: str | None

    @classmethod
    def of(cls, runner: GitRunner, branch: str) -> "_Before":
        return cls(runner.branch() == branch, runner.find_commit("HEAD"))


@prepares_git(CheckoutBranch)
def prepare_checkout(command: CheckoutBranch, runner: CallerRunner) -> None:
    ctx = runner.ctx
    with lock_checkout(runner):
        while ctx.receipt is None:
            before = _Before.of(runner, command.branch)
            ctx.apply(before)
        if (result := result_of(command, ctx.receipt)) and not before.is_on_branch:
            hooks.notify(runner, "post-checkout", *_hook_arguments(before.commit, result.commit))


@handles(CheckoutBranch, Effect.EXTERNAL)
def checkout_branch(command: CheckoutBranch, ctx: CommandContext) -> CheckedOut:
    runner, plans, branch = open_runner(ctx), Plans(ctx, Move), command.branch
    move, before = plans.last, ctx.prepared(_Before)
    if before and not move and before != _Before.of(runner, branch):
        raise StalePreparation("locked", f"The HEAD of {runner.path} has moved.")
    if move is None and runner.branch() == branch:
        return CheckedOut(branch, runner.commit_of("HEAD"), [])
    with locked_index(runner) as index:
        if move is not None and runner.branch() == branch:
            update_checkout.finish(index, move)
        else:
            if move is not None:
                update_checkout.undo(index, move)
            move = _switch(index, command, plans)
    changed_tasks = backend(ctx).after_move(runner, move.left) if runner.is_main else []
    hooks.warn_of_unseen_settings(runner)
    hooks.notify_unless_caller_will(runner, "post-checkout", *_hook_arguments(move.old, move.new))
    return CheckedOut(branch, move.new, changed_tasks)


def _hook_arguments(old: str | None, new: str) -> tuple[str, str, str]:
    return old or "0" * len(new), new, "1"


def _switch(index: LockedIndex, command: CheckoutBranch, plans: Plans[Move]) -> Move:
    runner, branch = index.runner, command.branch
    tip, left = runner.tip_of(branch), runner.branch()
    if holder := holder_of(runner, branch):
        runner.require_finished()
        raise Rejected(
            "wrong_status",
            f"The branch {branch!r} is checked out in {holder.path}. Work there, or make a branch "
            "of your own from it.",
        )
    runner.require_finished()
    live: Container[str] = ()  # A worktree's copy of the tracker's files is like any other file.
    if runner.is_main:
        tracker = backend(runner.ctx)
        live = tracker.before_move(runner, tip, "follow" if command.follow_tasks else "carry")
    move, private = update_checkout.prepare(index, tip, live)
    plans.intend(move)
    update_checkout.apply(
        index,
        move,
        private,
        move_ref=lambda: _point_head(runner, left or move.old, branch),
        has_moved=lambda: runner.branch() == branch,
    )
    if left is None and move.old and not runner.is_referenced(move.old):
        runner.ctx.warn(f"The commit {move.old} is on no branch. To keep it, make one from it.")
    return move


def _point_head(runner: WriterRunner, left: str | None, branch: str) -> None:
    # `git checkout -` relies on this exact reflog message.
    reason = f"checkout: moving from {left} to {branch}"
    takes = runner.ref_locks(None, f"ref: {HEADS}{branch}")
    try:
        runner.run("symbolic-ref", "-m", reason, "HEAD", HEADS + branch, takes=takes)
    except Failed:
        if runner.branch() != branch:
            raise
