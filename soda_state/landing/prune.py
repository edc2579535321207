"""Clearing away the worktrees, branches and old saved work of finished attempts."""

import time
from contextlib import closing, suppress
from pathlib import Path

from soda_state.commands.attempts import PrunedWorktrees, PruneWorktrees
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Failed
from soda_state.git import submodules
from soda_state.git.checkout import HEADS, shown
from soda_state.git.resolve_paths import list_worktrees
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.git.status import read_status
from soda_state.landing import handover, holder, rows, saved_work, stray_work, unwanted
from soda_state.landing.rows import AttemptRow
from soda_state.landing.slots import is_slot
from soda_state.landing.worktree import (
    ACTORS,
    LastingWorktree,
    folder_name,
    holding,
    lasting_paths,
    lock_of,
    path_of,
    work_path,
)
from soda_state.system import clock, faults, files
from soda_state.trackers.select import read_view

_SPARE_WORKTREES = 3


@prepares(PruneWorktrees)
def clear_finished(command: PruneWorktrees, ctx: PreparationContext) -> None:
    with holding(ctx, _pruning_lock(ctx), "Waiting for another prune"):
        pruned = _clear(ctx)
    ctx.apply(pruned)


@handles(PruneWorktrees, Effect.EXTERNAL)
def prune_worktrees(command: PruneWorktrees, ctx: CommandContext) -> PrunedWorktrees:
    return holder.require_prepared(ctx, PrunedWorktrees)


def clear_idle(ctx: PreparationContext) -> None:
    """Remove, unasked, the idle worktrees that no attempt is likely to use again.

    Their work is saved first. One is spared if a program, such as an agent's shell, is still
    running in it, or if its ignored files may be needed.
    """
    pruned = PrunedWorktrees([], [], [], [])
    idle = {path for path in _former_paths(ctx) if not _is_in_use(ctx, path)} | _left_behind(ctx)
    idle = {path for path in idle if not _has_ignored_work(LastingWorktree(ctx, path))}
    if not idle:
        return
    occupied = [ctx.location.checkout, *_working_directories()]
    idle = {path for path in idle if not any(one.is_relative_to(path) for one in occupied)}
    with closing(_pruning_lock(ctx)) as lock:
        if lock.acquire(wait=False):
            _remove_worktrees(ctx, idle, pruned)
    if pruned.saved:
        ctx.warn(
            "Idle worktrees were removed. The work that they held is saved to "
            f"{', '.join(pruned.saved)}."
        )


def _left_behind(ctx: PreparationContext) -> set[Path]:
    """The worktrees of actors that have gone, other than the newest few, if they hold nothing.

    Only a command that has made a worktree looks, so a steady fleet pays nothing. An actor that has
    come back before is expected to again, and keeps its builds for a day.
    """
    link = work_path(ctx, ctx.actor or "") / ".git"
    if not link.exists() or link.stat().st_mtime < ctx.envelope.accepted_at - 1:
        return set()
    present, a_day_ago = lasting_paths(ctx), clock.timestamp(time.time() - clock.DAY_SECONDS)
    gone = ctx.db.execute(
        "SELECT actor FROM attempts GROUP BY actor HAVING count(*) = count(ending) "
        "AND (count(*) = 1 OR max(ended_at) < ?) ORDER BY max(ended_at) DESC, max(id) DESC",
        (a_day_ago,),
    )
    paths = [path for (actor,) in gone if (path := work_path(ctx, actor)) in present]
    return {path for path in paths[_SPARE_WORKTREES:] if _holds_nothing(LastingWorktree(ctx, path))}


def _holds_nothing(worktree: LastingWorktree) -> bool:
    """Nothing, that is, but what is committed, or ignored."""
    with suppress(Failed):
        return worktree.exists() and not read_status(worktree).uncommitted
    return False


def _pruning_lock(ctx: PreparationContext) -> files.FileLock:
    return files.FileLock(ctx.project.runtime / "pruning")


def _former_paths(ctx: PreparationContext) -> set[Path]:
    """The worktrees under an earlier `worktree_root`, and those that an actor had for its checks.

    The repository may also have those of another project, as under another `SODA_HOME`. So one
    counts only if its attempt is known here, or failing an attempt, its actor. A slot counts if a
    worktree beside it does.
    """

    def is_known(path: Path) -> bool:
        if is_slot(path):
            return any(
                other.parent.parent == path.parent.parent and not is_slot(other) and is_known(other)
                for other in lasting_paths(ctx)
            )
        if branch := LastingWorktree(ctx, path).held_branch():
            return rows.newest(ctx.db, "branch = ?", branch) is not None
        actors = ctx.db.execute(
            "SELECT actor FROM attempts UNION ALL "
            "SELECT actor FROM receipts WHERE kind = 'task.revert'"
        )
        return any(folder_name(actor) == path.name for (actor,) in actors)

    root = ctx.project.worktree_root()
    return {
        path
        for path in lasting_paths(ctx)
        if path.parent.parent != root or not (path.parent.name == ACTORS or is_slot(path))
        if is_known(path)
    }


def _has_ignored_work(worktree: LastingWorktree) -> bool:
    """Whether it has ignored files other than caches, and its task is not yet closed."""
    branch = worktree.held_branch()
    attempt = rows.newest(worktree.ctx.db, "branch = ?", branch) if branch else None
    if attempt is None or not _is_open(worktree.ctx, attempt):
        return False
    ignored = read_status(worktree, "--ignored=matching").ignored
    return not all(unwanted.is_cache(worktree, path) for path in ignored)


def _is_open(ctx: QueryContext, attempt: AttemptRow) -> bool:
    task = read_view(ctx).task(attempt.task_id)
    return task is not None and task.status != "closed"


def _working_directories() -> list[Path]:
    import psutil

    found = (process.info["cwd"] for process in psutil.process_iter(["cwd"]))
    return [Path(folder) for folder in found if folder]


def _clear(ctx: PreparationContext) -> PrunedWorktrees:
    repository, pruned = CallerRunner(ctx, ctx.root), PrunedWorktrees([], [], [], [])
    cutoff = time.time() - ctx.project.settings().retention_days * clock.DAY_SECONDS
    _expire(repository, cutoff, pruned)
    root = ctx.project.worktree_root()
    present = {path for path in lasting_paths(ctx) if path.parent.parent == root}
    for path in _remove_worktrees(ctx, present | _former_paths(ctx), pruned):
        ctx.warn(f"{path} was kept: it holds work that no ref can save.")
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


def _remove_worktrees(
    ctx: PreparationContext, paths: set[Path], pruned: PrunedWorktrees
) -> list[Path]:
    """Remove those that are idle, and give those that are kept because they cannot be saved."""
    unsavable = []
    for found in list_worktrees(CallerRunner(ctx, ctx.root)):
        if found.path not in paths or found.is_locked:
            continue
        with closing(lock_of(ctx, found.path.name)) as lock:
            if not lock.acquire(wait=False) or _is_in_use(ctx, found.path):
                continue
            worktree = LastingWorktree(ctx, found.path)
            if not _can_be_saved(worktree) or _has_ignored_work(worktree):
                unsavable.append(found.path)
                continue
            if found.path.parent.name == ACTORS and (ref := _save(worktree, found.commit)):
                pruned.saved.append(ref)
            worktree.remove()
            pruned.worktrees.append(shown(str(found.path)))
        if (root := found.path.parent.parent) != ctx.project.worktree_root():
            with suppress(OSError):  # A former root goes once it is empty.
                found.path.parent.rmdir()
                root.rmdir()
    return unsavable


def _is_in_use(ctx: PreparationContext, path: Path) -> bool:
    return any(
        path == path_of(ctx, attempt)
        for attempt in rows.select(ctx.db, "ending IS NULL")
        if folder_name(attempt.actor) == path.name
    )


def _can_be_saved(worktree: LastingWorktree) -> bool:
    """A folder that is no longer this repository's worktree may be another's, and is left alone."""
    if not worktree.path.exists():
        return True
    is_for_checks = worktree.path.parent.name != ACTORS
    return worktree.exists() and (is_for_checks or not _holds_repositories(worktree))


def _save(worktree: LastingWorktree, head: str | None) -> str | None:
    """Gives the ref that holds the worktree's work, if any had to be saved."""
    repository = CallerRunner(worktree.ctx, worktree.ctx.root)
    ref = f"{rows.SAVED}{worktree.path.name}-{head}"
    if worktree.exists():
        return handover.vacate(worktree, ref)
    if head is None or saved_work.has_ref(repository, head):
        return None
    saved_work.save_commit(repository, ref, head)
    return ref


def _holds_repositories(worktree: LastingWorktree) -> bool:
    """A repository of its own, or a submodule with changes or with commits that are not pushed."""
    if stray_work.in_other_repositories(worktree, read_status(worktree)):
        return True
    return submodules.have_own_commits(worktree, worktree.own_folder)


def _has_unlanded_commits(repository: GitRunner, attempt: AttemptRow, tip: str) -> bool:
    if attempt.review_of and tip == rows.by_id(repository.ctx.db, attempt.review_of).head:
        return False
    if attempt.landed_commit and tip == attempt.head:
        return False
    return not repository.is_ancestor(tip, HEADS + attempt.target)


def _expire(repository: GitRunner, cutoff: float, pruned: PrunedWorktrees) -> None:
    """Delete the checks' outputs and closed tasks' saved work that are older than the cutoff."""
    ctx, oldest = repository.ctx, clock.timestamp(max(cutoff, 0))
    attempts = rows.select(ctx.db, "true")
    owners = {ref: one for one in attempts for ref in (one.saved_ref, one.commits_ref)}
    for ref in repository.line("for-each-ref", "--format=%(refname)", rows.SAVED).split():
        owner = owners.get(ref)
        if owner and (not owner.ended_at or owner.ended_at > oldest or _is_open(ctx, owner)):
            continue
        if _last_saved(repository, ref) < cutoff:
            repository.run("update-ref", "-d", ref)
            pruned.expired.append(ref)
    for output in ctx.project.logs.glob("*.log"):
        if output.stat().st_mtime < cutoff:
            output.unlink(missing_ok=True)


def _last_saved(repository: GitRunner, ref: str) -> float:
    """Git prints `REF@{SECONDS}`, or nothing once the reflog has expired."""
    entry = repository.line("log", "--walk-reflogs", "-1", "--date=unix", "--format=%gd", ref, "--")
    return float(entry.rpartition("{")[2].rstrip("}") or 0)
