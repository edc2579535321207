"""Saving what an attempt left, and filling a worktree for the next one.

A worktree's marker names the branch of the attempt whose files it holds. It is emptied before the
files change and set afterwards, so a worktree whose filling was cut short holds no attempt.
"""

from contextlib import suppress

from soda_state.core.context import QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed
from soda_state.git import hooks
from soda_state.git.checkout import HEADS, Checkout, refusal_over
from soda_state.git.merging import is_squashed_into
from soda_state.git.runner import CallerRunner
from soda_state.git.status import hidden_edits, read_status
from soda_state.landing import saved_work, stray_work, unwanted
from soda_state.landing.candidate import read_commit
from soda_state.landing.commits import MERGE, merge_into_worktree
from soda_state.landing.rows import AttemptRow, saved_ref
from soda_state.landing.saved_work import has_ref, save_commit, snapshot, versions
from soda_state.landing.worktree import ATTEMPT, LastingWorktree, path_of
from soda_state.system import faults, files


def has_unlanded_work(ctx: QueryContext, attempt: AttemptRow) -> bool:
    """Whether its worktree, its branch or its saved work has changes that its target lacks."""
    repository, worktree = Checkout(ctx, ctx.root), Checkout(ctx, path_of(ctx, attempt))
    tips = {repository.find_commit(ref) for ref in (HEADS + attempt.branch, attempt.saved_ref)}
    is_held = (worktree.path / ".git").is_file() and (
        files.read(worktree.own_folder / ATTEMPT) == attempt.branch.encode()
    )
    if is_held:
        status = read_status(worktree)
        if unwanted.has_edits(worktree, status):
            return True
        tips.add(status.head)
    target = HEADS + attempt.target
    return any(
        not repository.is_ancestor(tip, target)
        and bool(repository.ask("diff", "--quiet", f"{target}...{tip}", "--").status)
        and not is_squashed_into(repository, tip, target)
        for tip in tips
        if tip and tip != attempt.base
    )


def save(ctx: PreparationContext, attempt: AttemptRow) -> str | None:
    """Save an attempt's commits and uncommitted work, and give the tip of their ref.

    Its holder may still be running, so its folder, index and branch are only read.
    """
    repository, worktree = CallerRunner(ctx, ctx.root), LastingWorktree(ctx, path_of(ctx, attempt))
    stray_work.warn_of_stashes(repository, attempt.branch)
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
    with suppress(Failed):  # An index that cannot be read is made anew, with no such flags.
        saved_work.reveal(worktree, hidden_edits(worktree))
    worktree.run("update-ref", "--no-deref", "HEAD", commit)
    if worktree.attempt("reset", "--quiet").status != 0:
        worktree.run("read-tree", "HEAD")  # Unlike a reset, this needs no readable index.
        worktree.run("reset", "--quiet")
    faults.point("attempt.vacated")
    return ref if needs_saving else None


def fill(
    worktree: LastingWorktree,
    branch: str,
    commit: str,
    inherited: AttemptRow | None,
    *,
    has_leftovers: bool,
) -> None:
    """Put a vacated worktree on a new branch at `commit`, plus an earlier attempt's work."""
    # A fill that was cut short may have left the branch checked out under an earlier root.
    checkout = ("checkout", "--quiet", "--no-overwrite-ignore", "--ignore-other-worktrees")
    worktree.run(*checkout, "-B", branch, commit, "--")
    faults.point("attempt.checked_out")
    if has_leftovers:
        stray_work.set_aside(worktree)
    hooks.copy_ignored(worktree)
    if inherited:
        _inherit_or_warn(worktree, inherited)
    worktree.update_submodules()
    worktree.set_marker(ATTEMPT, branch)
    faults.point("attempt.filled")


def restore(worktree: LastingWorktree, branch: str) -> None:
    """Put a worktree that had to be made again back on its attempt's branch."""
    worktree.run("checkout", "--quiet", "--ignore-other-worktrees", branch, "--")
    worktree.update_submodules()
    worktree.set_marker(ATTEMPT, branch)


def _inherit_or_warn(worktree: LastingWorktree, earlier: AttemptRow) -> None:
    """Work that cannot be handed over stays where it is.

    Failing would leave its task the most urgent one, on which every later begin would fail too.
    """
    ctx, start = worktree.ctx, worktree.commit_of("HEAD")
    try:
        tip = save(ctx, earlier)
    except (Failed, OSError) as error:
        ctx.warn(f"The files in {path_of(ctx, earlier)} could not be handed over: {error}")
        tip = worktree.find_commit(earlier.saved_ref)
        tip = tip or worktree.find_commit(HEADS + earlier.branch)
    try:
        if tip:
            _inherit(worktree, earlier, tip)
    except Failed as error:
        worktree.run("reset", "--quiet", "--hard", start)
        ctx.warn(f"The last attempt's work could not be handed over, and is in {tip}: {error}")


def _inherit(worktree: LastingWorktree, earlier: AttemptRow, tip: str) -> None:
    """Commits stay commits, unless they conflict. The rest arrives as uncommitted changes."""
    commits = worktree.find_commit(HEADS + earlier.branch)
    commits = commits or worktree.find_commit(earlier.commits_ref)
    # A holder that went back to the target left a version with no work in it.
    unlanded = (one for one in versions(worktree, tip) if not worktree.is_ancestor(one, "HEAD"))
    if (saved := next(unlanded, commits)) is None:
        return
    if removed := _removed_base(worktree, earlier, saved):
        conflicts = _apply_changes(worktree, removed, saved)
    else:
        if commits:
            _merge_commits(worktree, earlier, commits, saved)
        conflicts = merge_into_worktree(worktree, saved, squash=True)
        is_merge = saved != commits and len(read_commit(worktree, saved).parents) > 1
        if (conflicts or is_merge) and not worktree.is_ancestor(saved, "HEAD"):
            # A landing finds conflicts that have no markers by its merges, so this must be one.
            files.replace(worktree.own_folder / "MERGE_HEAD", f"{saved}\n".encode())
    if conflicts:
        worktree.ctx.warn(
            f"The last attempt's work conflicts with what has landed since, in "
            f"{refusal_over(conflicts)[0]}. Text files have conflict markers. Its own versions are "
            f"in {saved[:12]}."
        )


def _removed_base(worktree: LastingWorktree, earlier: AttemptRow, saved: str) -> str | None:
    """The commit of the target's that the work is on top of, if the target no longer holds it."""
    fork = worktree.ask("merge-base", "--fork-point", HEADS + earlier.target, saved)
    for base in filter(None, (fork.stdout.decode().strip(), earlier.base)):
        if not worktree.is_ancestor(base, "HEAD") and worktree.is_ancestor(base, saved):
            return base
    return None


def _apply_changes(worktree: LastingWorktree, base: str, saved: str) -> list[str]:
    """Bring in only what differs between two commits, and give the files that conflict."""
    squashed = saved_work.make_commit(worktree, f"{saved}^{{tree}}", base)
    git = worktree.attempt("cherry-pick", "--no-commit", squashed)
    conflicts = read_status(worktree).conflicted
    if not conflicts:
        worktree.output_of(git, "cherry-pick")
    return conflicts


def _merge_commits(
    worktree: LastingWorktree, earlier: AttemptRow, commits: str, saved: str
) -> None:
    """The merge may land, so hooks judge it. If it fails, its changes arrive uncommitted."""
    message = f"Continue from attempt {earlier.number} at {earlier.task_id}"
    if worktree.attempt(*MERGE, "--ff", "--no-edit", "-m", message, commits).status == 0:
        return
    worktree.attempt("merge", "--abort")
    if not worktree.is_ancestor(commits, saved):
        worktree.ctx.warn(
            "The last attempt's commits conflict, and its saved files may lack some of "
            f"their changes. `git log HEAD..{commits[:12]}` lists them."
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
