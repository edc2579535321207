"""The writer's end of a mirrored folder. `client/remote_folders.py` is the clone's.

Whatever may run a hook or a filter is a preparation, so the relay gives it to a child process.
"""

import shutil

from soda_state.commands.mirrors import (
    MAX_FETCHED_MEGABYTES,
    Captured,
    CaptureWork,
    CompareWork,
    Comparison,
    Fetched,
    FetchWork,
    Received,
    SendWork,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.errors import Failed, Rejected
from soda_state.git import bundles, submodules
from soda_state.git.checkout import HEADS, Checkout, shown
from soda_state.git.status import read_status
from soda_state.landing import holder, mirror, rows
from soda_state.landing.mirror import IMAGE, Mirrored
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import SETUP, LastingWorktree, actor_lock, path_of
from soda_state.system import faults


@handles(CompareWork)
def compare_work(query: CompareWork, ctx: QueryContext) -> Comparison:
    holder.require_permitted(ctx)
    mark = None
    if query.claim_id:
        attempt = holder.own_attempt(ctx, None, query.claim_id)
        mark = mirror.mark_of(Checkout(ctx, path_of(ctx, attempt)), attempt)
    shared = bundles.commits_among(Checkout(ctx, ctx.root), query.commits)
    # Stray work is looked at again each time, since a submodule's commit may have been pushed.
    return Comparison(shared, mark.received if mark and not mark.stray else None)


@prepares(SendWork)
def receive_work(command: SendWork, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    with holder.locked_attempt(ctx, None, command.claim_id) as attempt:
        worktree = _worktree_of(ctx, attempt)
        heads = bundles.unpack(worktree, command.bundle, strict=True)
        if [*heads] != [IMAGE]:
            raise Rejected("invalid", f"The bundle must name {IMAGE}, and no other ref.")
        worktree.wait_for_git()
        mirror.set_mark(worktree, Mirrored(attempt.branch))  # A folder that is half made is none.
        old = mirror.capture(worktree)
        stray = mirror.apply(worktree, attempt.branch, old, heads[IMAGE], force=True)
        faults.point("mirror.applied")
        stray |= _empty_stale_submodules(worktree)
        stray = {shown(path): shown(why) for path, why in stray.items()}
        mirror.set_mark(worktree, Mirrored(attempt.branch, heads[IMAGE], stray))
    ctx.apply(Received(heads[IMAGE]))


@handles(SendWork, Effect.DATABASE)
def record_received(command: SendWork, ctx: CommandContext) -> Received:
    return holder.require_prepared(ctx, Received)


@prepares(CaptureWork)
def capture_work(command: CaptureWork, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    attempt = _attempt_of(ctx, command.claim_id)
    assert attempt.base is not None
    with actor_lock(ctx, attempt.actor):
        worktree = _worktree_of(ctx, attempt)
        mark = mirror.mark_of(worktree, attempt) or Mirrored(attempt.branch)
        mirror.set_mark(worktree, mark)
        image = mirror.capture(worktree)
        worktree.run("update-ref", IMAGE, image)
        _, _, has_succeeded = worktree.marker(SETUP).partition("\0")
    settings = ctx.settings(attempt.target)
    line = settings.worktree_setup_command if has_succeeded else None
    ctx.apply(Captured(image, mark.received, attempt.base, line, settings.check_timeout_seconds))


@handles(CaptureWork, Effect.DATABASE)
def record_captured(command: CaptureWork, ctx: CommandContext) -> Captured:
    return holder.require_prepared(ctx, Captured)


@handles(FetchWork)
def fetch_work(query: FetchWork, ctx: QueryContext) -> Fetched:
    holder.require_permitted(ctx)
    attempt = _attempt_of(ctx, query.claim_id)
    worktree = Checkout(ctx, path_of(ctx, attempt))
    tip = worktree.find_commit(HEADS + attempt.target)
    refs = [IMAGE, tip] if tip else [IMAGE]
    bundle = bundles.create(worktree, refs, query.shared, MAX_FETCHED_MEGABYTES)
    if bundle is None:
        raise Rejected(
            "too_large",
            f"This clone lacks over {MAX_FETCHED_MEGABYTES} MB of {attempt.target} and the task's "
            "work, which is too much for the relay. Get it with `git fetch`, and try again.",
        )
    return Fetched(bundle, tip)


def _attempt_of(ctx: QueryContext, claim_id: str) -> AttemptRow:
    """It may have ended, since a clone also takes the commit that its landing made."""
    attempt = rows.newest(ctx.db, "claim_id = ? AND base IS NOT NULL", claim_id)
    if attempt is None:
        raise Rejected("not_found", f"The claim {claim_id!r:.100} has not begun a task.")
    return attempt


def _worktree_of(ctx: PreparationContext, attempt: AttemptRow) -> LastingWorktree:
    worktree = LastingWorktree(ctx, path_of(ctx, attempt))
    if worktree.held_branch() != attempt.branch:
        raise Failed(
            "bad_checkout",
            f"The writer's machine has no folder for this attempt at {attempt.task_id} any more. "
            "Run `soda-state task begin`, which keeps your files.",
        )
    return worktree


def _empty_stale_submodules(worktree: LastingWorktree) -> dict[str, str]:
    """Git would take the old commit of one that could not be updated for the author's choice."""
    if not (declared := submodules.paths_in(worktree)):
        return {}
    changed = read_status(worktree, "--ignore-submodules=dirty").unstaged
    stale = [path for path in changed if path in declared and (worktree.path / path).is_dir()]
    for path in stale:
        shutil.rmtree(worktree.path / path)
        (worktree.path / path).mkdir()
    return dict.fromkeys(stale, "is a submodule at a commit that has not been pushed")
