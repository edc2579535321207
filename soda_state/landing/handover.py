"""Saving what an attempt left, and filling a worktree for the next one.

A worktree's marker names the branch of the attempt whose files it holds. It is emptied before the
files change and set afterwards, so a worktree whose filling was cut short holds no attempt.
"""

from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed
from soda_state.git.checkout import HEADS
from soda_state.git.runner import CallerRunner
from soda_state.landing.commits import merge_into_worktree
from soda_state.landing.rows import AttemptRow, saved_ref
from soda_state.landing.saved_work import has_ref, save_commit, snapshot, versions
from soda_state.landing.worktree import ATTEMPT, LastingWorktree, path_of
from soda_state.system import faults


def save(ctx: PreparationContext, attempt: AttemptRow) -> str | None:
    """Save an attempt's commits and uncommitted work, and give the tip of their ref.

    Its holder may still be running, so its folder, index and branch are only read.
    """
    repository, worktree = CallerRunner(ctx, ctx.root), LastingWorktree(ctx, path_of(ctx, attempt))
    if commit := _snapshot_while_held(worktree, attempt.branch):
        return save_commit(repository, attempt.saved_ref, commit)
    # The branch is read first, since a prune saves it and then deletes it.
    tip = repository.find_commit(HEADS + attempt.branch)
    saved = repository.find_commit(attempt.saved_ref)
    return saved or (tip and save_commit(repository, attempt.saved_ref, tip))


def vacate(worktree: LastingWorktree, fallback_ref: str) -> str | None:
    """Leave the worktree clean, with a detached HEAD. Gives the ref that holds what was in it."""
    worktree.wait_for_git()
    branch = worktree.held_branch()
    commit = snapshot(worktree)
    ref = saved_ref(branch) if branch else fallback_ref
    if branch:  # The next holder looks only on this branch, so being on another is not enough.
        is_kept = commit == worktree.find_commit(HEADS + branch)
    else:
        is_kept = has_ref(worktree, commit)
    needs_saving = not is_kept or worktree.find_commit(ref) is not None
    if needs_saving:
        save_commit(worktree, ref, commit)
    faults.point("attempt.saved")
    worktree.set_marker(ATTEMPT, "")
    if verb := worktree.unfinished():
        worktree.attempt(verb, "--quit")
    # Neither step touches a file. With the saved files tracked, the next checkout removes them.
    worktree.run("update-ref", "--no-deref", "HEAD", commit)
    worktree.run("reset", "--quiet")
    faults.point("attempt.vacated")
    return ref if needs_saving else None


def fill(worktree: LastingWorktree, branch: str, commit: str, inherited: AttemptRow | None) -> None:
    """Put a vacated worktree on a new branch at `commit`, plus an earlier attempt's work."""
    # A fill that was cut short may have left the branch checked out under an earlier root.
    checkout = ("checkout", "--quiet", "--no-overwrite-ignore", "--ignore-other-worktrees")
    worktree.run(*checkout, "-B", branch, commit, "--")
    faults.point("attempt.checked_out")
    if inherited and (tip := save(worktree.ctx, inherited)):
        _inherit(worktree, inherited, tip)
    worktree.update_submodules()
    worktree.set_marker(ATTEMPT, branch)
    faults.point("attempt.filled")


def restore(worktree: LastingWorktree, branch: str) -> None:
    """Put a worktree that had to be made again back on its attempt's branch."""
    worktree.run("checkout", "--quiet", "--ignore-other-worktrees", branch, "--")
    worktree.update_submodules()
    worktree.set_marker(ATTEMPT, branch)


def _inherit(worktree: LastingWorktree, earlier: AttemptRow, tip: str) -> None:
    """Commits stay commits, unless they conflict. The rest arrives as uncommitted changes."""
    commits = worktree.find_commit(HEADS + earlier.branch)
    commits = commits or worktree.find_commit(earlier.commits_ref)
    # A holder that went back to the target left a version with no work in it.
    unlanded = (one for one in versions(worktree, tip) if not worktree.is_ancestor(one, "HEAD"))
    if (saved := next(unlanded, commits)) is None:
        return
    if commits:
        merge = ("merge", "--quiet", "--ff", "--no-edit", "--no-verify", "--no-overwrite-ignore")
        message = f"Continue from attempt {earlier.number} at {earlier.task_id}"
        if worktree.attempt(*merge, "-m", message, commits).status != 0:
            worktree.attempt("merge", "--abort")
            if not worktree.is_ancestor(commits, saved):
                worktree.ctx.warn(
                    "The last attempt's commits conflict, and its saved files may lack some of "
                    f"their changes. `git log HEAD..{commits[:12]}` lists them."
                )
    if merge_into_worktree(worktree, saved, squash=True):
        worktree.ctx.warn(
            "The last attempt's work conflicts with what has landed since. `git status` lists the "
            "files, which have conflict markers."
        )


def _snapshot_while_held(worktree: LastingWorktree, branch: str) -> str | None:
    """None if the worktree has been vacated, which saves its files and may happen as we read."""
    try:
        commit = snapshot(worktree) if worktree.held_branch() == branch else None
        return commit if commit and worktree.held_branch() == branch else None
    except (Failed, OSError):
        if worktree.held_branch() == branch:
            raise
        return None
