"""Committing an attempt's worktree, with trailers that say whose work it is."""

import re

from soda_state.attempts import candidate, handover
from soda_state.attempts.candidate import Commit
from soda_state.attempts.rows import AttemptRow
from soda_state.attempts.worktree import Worktree, work_path
from soda_state.commands.git import CommitFiles
from soda_state.commands.tasks import Task
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import HEADS
from soda_state.system import faults

_ENDS_IN_TRAILERS = re.compile(r"\n\n([\w-]+: .*\n)+\Z")


def commit_message(text: str | None, task: Task, actor: str, reviewer: str | None = None) -> str:
    trailers = {"Task": task.id, "Actor": actor, "Reviewed-by": reviewer}
    return with_trailers(text or " ".join(task.title.split()), trailers)


def with_trailers(text: str, trailers: dict[str, str | None]) -> str:
    """Git reads trailers only from the last paragraph, so ours join any that the text ends in."""
    if "\0" in text:
        raise Rejected("invalid", "The message holds a NUL character, which git cannot store.")
    text = text.strip() + "\n"
    lines = "".join(f"{name}: {value}\n" for name, value in trailers.items() if value)
    return text + ("" if _ENDS_IN_TRAILERS.search(text) else "\n") + lines


def commit_worktree(ctx: PreparationContext, attempt: AttemptRow, message: str) -> Commit:
    """Gives the tip of the attempt's branch."""
    worktree = Worktree(ctx, work_path(ctx, attempt.actor))
    if handover.held_branch(worktree) != attempt.branch:
        raise Failed(
            "bad_checkout",
            f"The worktree {worktree.path} is gone. Move it back, or run `soda-state task begin` "
            "to make it again from what was committed.",
        )
    ctx.report("Committing")
    ctx.call(CommitFiles(message, all=True, branch=attempt.branch, worktree=str(worktree.path)))
    faults.point("attempt.committed")
    return candidate.read_commit(worktree, HEADS + attempt.branch)
