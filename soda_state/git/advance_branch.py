"""Moving a branch to a later commit, once, together with the checkout that is on it."""

import os
from collections.abc import Container
from pathlib import Path

import msgspec

from soda_state.core.context import CommandContext
from soda_state.errors import Busy, Failed, Rejected, StalePreparation
from soda_state.git import plain_commit, update_checkout
from soda_state.git.checkout import HEADS
from soda_state.git.index import locked_index
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import Plans, WriterRunner
from soda_state.git.update_checkout import Move


class Advance(msgspec.Struct):
    into: str
    old: str
    new: str
    checkout: bytes | None = None  # Where `into` is checked out, if anywhere.
    move: Move | None = None


def advance(
    runner: WriterRunner,
    plan: Advance,
    plans: Plans[Advance],
    reason: str,
    leave_in_main: Container[str] = (),
) -> None:
    """Move the branch, and the files of the checkout that is on it.

    If that is the main checkout, its working files in `leave_in_main` are not touched, and
    `plan.move.left` lists their changes.
    """
    holder = holder_of(runner, plan.into)
    if holder is None:
        _move_branch(runner, plans.intend(plan), reason)
        return
    target = runner.at(holder.present_path())
    if holder.branch is None:
        target.require_finished()
        message = f"{plan.into!r} is being bisected in {target.path}. Run `git bisect reset` there."
        raise Rejected("wrong_status", message)
    plain_commit.wait_for(target.path)
    with locked_index(target) as index:
        try:
            left_alone = leave_in_main if target.is_main else ()
            move, private = update_checkout.prepare(index, plan.new, left_alone)
        except Rejected as error:
            # What seems uncommitted may be in a commit that a person is making, or has just made.
            if error.code == "uncommitted_work" and (
                plain_commit.just_begun(target.path) or target.find_commit("HEAD") != plan.old
            ):
                raise moved_meanwhile(runner.ctx, plan.into) from error
            raise
        if (move.old, move.branch) != (plan.old, plan.into):
            raise moved_meanwhile(runner.ctx, plan.into)
        plan.checkout, plan.move = os.fsencode(target.path), move
        plans.intend(plan)
        update_checkout.apply(
            index,
            move,
            private,
            move_ref=lambda: _move_branch(target, plan, reason),
            has_moved=lambda: _has_taken_effect(target, plan),
        )


def recover(runner: WriterRunner, plan: Advance) -> bool:
    """Finish or undo an earlier try. Returns whether it took effect."""
    has_moved = _has_taken_effect(runner, plan)
    if plan.checkout and not os.path.isdir(plan.checkout):
        plan.checkout = None
    if plan.checkout and plan.move:
        with locked_index(runner.at(Path(os.fsdecode(plan.checkout)))) as index:
            (update_checkout.finish if has_moved else update_checkout.undo)(index, plan.move)
    return has_moved


def moved_meanwhile(ctx: CommandContext, into: str) -> Busy:
    kind = Busy if ctx.prepared(object) is None else StalePreparation
    return kind("locked", f"Another program keeps moving the branch {into!r}. Try again.")


def _move_branch(runner: WriterRunner, plan: Advance, reason: str) -> None:
    try:
        if plan.checkout:
            runner.advance_own_branch(plan.into, plan.old, plan.new, reason)
        else:
            runner.move_branch(plan.into, plan.old, plan.new, reason)
    except Failed as error:
        if _has_taken_effect(runner, plan):
            return
        if runner.find_commit(HEADS + plan.into) != plan.old:
            raise moved_meanwhile(runner.ctx, plan.into) from error
        raise


def _has_taken_effect(runner: WriterRunner, plan: Advance) -> bool:
    return runner.is_ancestor(plan.new, HEADS + plan.into)
