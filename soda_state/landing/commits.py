"""Committing an attempt's worktree, with trailers that say whose work it is."""

import re
from pathlib import Path

from soda_state.commands.git import CommitFiles
from soda_state.commands.tasks import Task
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected
from soda_state.git import commit_paths, hooks
from soda_state.git.build_commit import check_message
from soda_state.git.checkout import HEADS, as_input
from soda_state.git.status import read_status
from soda_state.landing import candidate, handover
from soda_state.landing.candidate import Commit
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import Worktree, work_path
from soda_state.system import faults
from soda_state.trackers.tracker_files import TrackerPaths

_ENDS_IN_TRAILERS = re.compile(r"\n\n([\w-]+: .*\n)+\Z")


def commit_message(text: str | None, task: Task, actor: str, reviewer: str | None = None) -> str:
    trailers = {"Task": task.id, "Actor": actor, "Reviewed-by": reviewer}
    return with_trailers(text or " ".join(task.title.split()), trailers)


def with_trailers(text: str, trailers: dict[str, str | None]) -> str:
    """Git reads trailers only from the last paragraph, so ours join any that the text ends in."""
    check_message(text)
    text = text.strip() + "\n"
    lines = "".join(f"{name}: {value}\n" for name, value in trailers.items() if value)
    return text + ("" if _ENDS_IN_TRAILERS.search(text) else "\n") + lines


def commit_worktree(ctx: PreparationContext, attempt: AttemptRow, message: str) -> Commit:
    """Gives the tip of the attempt's branch."""
    worktree = Worktree(ctx, work_path(ctx, attempt.actor))
    if (held := handover.held_branch(worktree)) != attempt.branch:
        problem = "is gone. Move it back, or run"
        if held:
            problem = "holds another attempt, as it may after a restore. Run"
        raise Failed(
            "bad_checkout",
            f"The worktree {worktree.path} {problem} `soda-state task begin` to make it again "
            "from what was committed.",
        )
    ctx.report("Committing")
    worktree.wait_for_git()
    if not _commit_directly(worktree, attempt.branch, message):
        _require_on_branch(worktree, attempt.branch)
        ctx.call(CommitFiles(message, all=True, branch=attempt.branch, worktree=str(worktree.path)))
    faults.point("attempt.committed")
    return candidate.read_commit(worktree, HEADS + attempt.branch)


def _require_on_branch(worktree: Worktree, branch: str) -> None:
    """Agents often make a branch of their own, out of habit."""
    if not worktree.unfinished() and (current := worktree.branch()) != branch:
        raise Rejected(
            "wrong_status",
            f"The worktree {worktree.path} has left its attempt's branch. There, run `git switch "
            f"{branch}`, then `git merge {current or worktree.find_commit('HEAD')}` if you have "
            "committed since, and try again.",
        )


def _commit_directly(worktree: Worktree, branch: str, message: str) -> bool:
    """Nobody else commits here, so the plain case needs no writer, and far fewer runs of git.

    False leaves it to `git.commit`, which knows what to do about hooks, merges and the rest.
    """
    if worktree.unfinished() or hooks.may_have_any(worktree):
        return False
    status = read_status(worktree)
    paths = commit_paths.select_all(
        worktree, status, TrackerPaths(worktree.ctx, with_generated=True)
    )
    if status.branch != branch or paths != status.uncommitted or status.conflicted:
        return False
    if any(_has_marker(worktree.path / path) for path in paths):
        return False
    if not paths:
        return True
    changed = paths.intersection([*status.unstaged, *status.untracked])
    hooks.check_filters(worktree, changed, "clean", {})
    update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    worktree.run(*update, stdin=as_input(sorted(changed)))
    commit = ("commit", "--quiet", "--cleanup=whitespace", "--file=-")
    return worktree.attempt(*commit, stdin=message.encode()).status == 0


def _has_marker(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return any(line.startswith((b"<<<<<<<", b">>>>>>>")) for line in file)
