"""Clearing away the worktrees, branches and old saved work of finished attempts."""

import time
from contextlib import closing
from pathlib import Path

from soda_state.commands.attempts import PrunedWorktrees, PruneWorktrees
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.git.checkout import HEADS, shown
from soda_state.git.resolve_paths import Registered, list_worktrees
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.git.status import read_status
from soda_state.landing import handover, holder, rows, saved_work, shell
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import Worktree, check_path, lock_of, work_path
from soda_state.system import clock, faults, files


@prepares(PruneWorktrees)
def clear_finished(command: PruneWorktrees, ctx: PreparationContext) -> None:
    with closing(files.FileLock(ctx.project.runtime / "pruning")) as lock:
        ctx.wait_until(lambda: lock.acquire(wait=False) or None)
        pruned = _clear(ctx)
    ctx.apply(pruned)


@handles(PruneWorktrees, Effect.EXTERNAL)
def prune_worktrees(command: PruneWorktrees, ctx: CommandContext) -> PrunedWorktrees:
    return holder.require_prepared(ctx, PrunedWorktrees)


def _clear(ctx: PreparationContext) -> PrunedWorktrees:
    repository, pruned = CallerRunner(ctx, ctx.root), PrunedWorktrees([], [], [], [])
    cutoff = time.time() - ctx.project.settings().retention_days * clock.DAY_SECONDS
    _expire(repository, cutoff, pruned)
    folders = (work_path(ctx, "any").parent, check_path(ctx, "any").parent)
    for registered in list_worktrees(repository):
        if registered.path.parent in (folder.resolve() for folder in folders):
            _remove_worktree(ctx, registered, pruned)
    in_use = {registered.branch for registered in list_worktrees(repository)}
    branches = repository.branches()
    for attempt in rows.select(ctx.db, "ending != 'review_requested' AND NOT needs_task_update"):
        if attempt.branch in branches and attempt.branch not in in_use:
            if _has_unlanded_commits(repository, attempt, branches[attempt.branch]):
                saved_work.save_branch(repository, attempt, branches[attempt.branch])
                pruned.saved += [attempt.saved_ref, attempt.commits_ref]
            repository.run("update-ref", "-d", HEADS + attempt.branch, branches[attempt.branch])
            faults.point("attempt.branch_deleted")
            pruned.branches.append(attempt.branch)
    pruned.saved = sorted(set(pruned.saved))
    return pruned


def _remove_worktree(ctx: PreparationContext, found: Registered, pruned: PrunedWorktrees) -> None:
    repository, worktree = CallerRunner(ctx, ctx.root), Worktree(ctx, found.path)
    with closing(lock_of(ctx, found.path)) as lock:
        if found.is_locked or not lock.acquire(wait=False) or _is_in_use(ctx, found.path):
            return
        is_actors = found.path.parent.name == "actors"
        fallback = f"{rows.SAVED}{found.path.name}-{found.commit}"
        if is_actors and found.path.exists():
            if not worktree.exists() or _holds_repositories(worktree):
                ctx.warn(f"{found.path} was kept: it holds work that no ref can save.")
                return
            pruned.saved += filter(None, [handover.vacate(worktree, fallback)])
        elif is_actors and found.commit and not saved_work.has_ref(repository, found.commit):
            saved_work.save_commit(repository, fallback, found.commit)
            pruned.saved.append(fallback)
        worktree.remove()
        pruned.worktrees.append(shown(str(found.path)))


def _is_in_use(ctx: PreparationContext, path: Path) -> bool:
    unended = rows.select(ctx.db, "ending IS NULL")
    return any(rows.safe_name(attempt.actor) == path.name for attempt in unended)


def _holds_repositories(worktree: Worktree) -> bool:
    """A repository of its own, or a submodule with changes or with commits that are not pushed."""
    if any(path.endswith("/") for path in read_status(worktree).untracked):
        return True
    unsaved = "git status --porcelain; git rev-list -1 HEAD --branches --not --remotes"
    has_submodules = (worktree.own_folder / "modules").exists()
    return has_submodules and bool(
        worktree.read("submodule", "foreach", "-q", "--recursive", unsaved)
    )


def _has_unlanded_commits(repository: GitRunner, attempt: AttemptRow, tip: str) -> bool:
    if attempt.review_of and tip == rows.by_id(repository.ctx.db, attempt.review_of).head:
        return False
    if attempt.landed_commit and tip == attempt.head:
        return False
    return not repository.is_ancestor(tip, HEADS + attempt.target)


def _expire(repository: GitRunner, cutoff: float, pruned: PrunedWorktrees) -> None:
    """Delete the saved work and the checks' outputs that are older than the cutoff."""
    ctx = repository.ctx
    unfinished = rows.select(
        ctx.db, "ending IS NULL OR ended_at > ?", clock.timestamp(max(cutoff, 0))
    )
    kept = {ref for attempt in unfinished for ref in (attempt.saved_ref, attempt.commits_ref)}
    for ref in repository.line("for-each-ref", "--format=%(refname)", rows.SAVED).split():
        if ref not in kept and _last_saved(repository, ref) < cutoff:
            repository.run("update-ref", "-d", ref)
            pruned.expired.append(ref)
    for output in shell.output_folder(ctx.project).glob("*.log"):
        if output.stat().st_mtime < cutoff:
            output.unlink(missing_ok=True)


def _last_saved(repository: GitRunner, ref: str) -> float:
    """Git prints `REF@{SECONDS}`, or nothing once the reflog has expired."""
    entry = repository.line("log", "--walk-reflogs", "-1", "--date=unix", "--format=%gd", ref, "--")
    return float(entry.rpartition("{")[2].rstrip("}") or 0)
