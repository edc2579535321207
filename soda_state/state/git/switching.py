"""Switching a checkout to another branch."""

from soda_state.commands.git import CheckedOut, CheckoutBranch
from soda_state.errors import Failed, Rejected
from soda_state.state.context import Writing
from soda_state.state.git import moves, tracker_files
from soda_state.state.git.changing import Attempts, Editor, start_editing
from soda_state.state.git.checkout import HEADS
from soda_state.state.git.index import LockedIndex, locked_index
from soda_state.state.git.moves import Move
from soda_state.state.git.places import holder_of
from soda_state.state.registry import handles


@handles(CheckoutBranch)
def checkout_branch(command: CheckoutBranch, ctx: Writing) -> CheckedOut:
    editor, attempts, branch = start_editing(ctx), Attempts(ctx, Move), command.branch
    move = attempts.last
    if move is None and editor.branch() == branch:
        return CheckedOut(branch, editor.commit_of("HEAD"), [])
    with locked_index(editor) as index:
        if move is not None and editor.branch() == branch:
            moves.finish(index, move)
        else:
            if move is not None:
                moves.undo(index, move)
            move = _switch(index, command, attempts)
    changed_tasks = tracker_files.settle(editor, move.tasks)
    editor.notify("post-checkout", move.old or "0" * len(move.new), move.new, "1")
    return CheckedOut(branch, move.new, changed_tasks)


def _switch(index: LockedIndex, command: CheckoutBranch, attempts: Attempts[Move]) -> Move:
    editor, branch = index.editor, command.branch
    tip, left = editor.tip_of(branch), editor.branch()
    if holder := holder_of(editor, branch):
        editor.require_finished()
        raise Rejected(
            "wrong_status",
            f"The branch {branch!r} is checked out in {holder.path}. Work there, or make a branch "
            "of your own from it.",
        )
    move, private = moves.prepare(index, tip, "follow" if command.follow_tasks else "carry")
    attempts.intend(move)
    moves.carry_out(
        index,
        move,
        private,
        move_ref=lambda: _point_head(editor, left or move.old, branch),
        has_landed=lambda: editor.branch() == branch,
    )
    if left is None and move.old and not editor.is_referenced(move.old):
        editor.ctx.warn(f"The commit {move.old} is on no branch. To keep it, make one from it.")
    return move


def _point_head(editor: Editor, left: str | None, branch: str) -> None:
    # `git checkout -` finds the way back by these very words.
    reason = f"checkout: moving from {left} to {branch}"
    takes = editor.ref_locks(None, f"ref: {HEADS}{branch}")
    try:
        editor.run("symbolic-ref", "-m", reason, "HEAD", HEADS + branch, takes=takes)
    except Failed:
        if editor.branch() != branch:
            raise
