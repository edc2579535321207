"""Removing a worktree. Its folder is first renamed, so that nobody ever finds half of one."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from soda_state.commands.git import RemoveWorktree, Worktree
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.git import checkout_locks, locks, submodules
from soda_state.git.checkout import Checkout, refusal_over
from soda_state.git.preparing import lock_checkout, prepares_git
from soda_state.git.resolve_paths import Registered, find_worktree, list_worktrees
from soda_state.git.runner import CallerRunner, GitRunner, Plans, open_runner
from soda_state.git.status import hidden_edits, read_status
from soda_state.system import faults, files


class _RemovePlan(msgspec.Struct):
    worktree: Worktree
    folder: bytes
    trash: bytes
    record: bytes  # Its folder in `.git/worktrees/`.


@prepares_git(RemoveWorktree)
def prepare_removal(command: RemoveWorktree, runner: CallerRunner) -> None:
    worktree = find_worktree(runner, command.worktree)
    if not worktree.is_main and (worktree.path / ".git").exists():
        with lock_checkout(runner.at(worktree.path)):
            runner.ctx.apply()


@handles(RemoveWorktree, Effect.EXTERNAL)
def remove_worktree(command: RemoveWorktree, ctx: CommandContext) -> Worktree:
    # Recovery needs no checkout, as the caller's own may be the one that has gone.
    plans = Plans(ctx, _RemovePlan)
    plan = plans.last
    if plan is None or os.path.lexists(plan.folder):
        plan = plans.intend(_plan(open_runner(ctx), command))
        if os.path.lexists(plan.folder):
            os.rename(plan.folder, plan.trash)
        faults.point("worktree.set_aside")
    for folder in (plan.record, plan.trash):
        if os.path.lexists(folder):
            _delete(os.fsdecode(folder))
        faults.point("worktree.deleted")
    return plan.worktree


def _plan(checkout: GitRunner, command: RemoveWorktree) -> _RemovePlan:
    worktree = find_worktree(checkout, command.worktree)
    if worktree.is_main:
        raise Rejected("invalid", f"{worktree.path} is the main checkout, which always stays.")
    record = _record_of(checkout, worktree)
    _check_free(checkout, worktree, record)
    if os.path.lexists(worktree.path):
        present = checkout.at(worktree.present_path())
        # While a hook has edits stashed, the worktree would look clean.
        with checkout_locks.files_lock(present):
            _check_files(present, command.discard_ignored)
    trash = worktree.path.with_name(f".soda-removing-{os.urandom(6).hex()}")
    return _RemovePlan(worktree.as_result(), *map(os.fsencode, (worktree.path, trash, record)))


def _record_of(checkout: Checkout, worktree: Registered) -> Path:
    return next(
        record
        for record in checkout.shared_folder.glob("worktrees/*")
        for named in [os.fsdecode(files.read(record / "gitdir") or b"").strip()]
        if (record / named).resolve() == (worktree.path / ".git").resolve()
    )


def _check_free(checkout: Checkout, worktree: Registered, record: Path) -> None:
    path, commit = worktree.path, worktree.commit
    inner = [w.path for w in list_worktrees(checkout) if path in w.path.parents]
    if worktree.is_locked:
        reason = "is locked. Run `git worktree unlock` on it"
    elif inner:
        reason = f"holds the worktree {inner[0]}. Remove that"
    elif submodules.have_own_commits(checkout, record):
        reason = "holds submodules with commits that are nowhere else. Push or delete those"
    elif commit and not worktree.branch and not checkout.is_referenced(commit):
        reason = f"is at {commit}, which is on no branch. Make one from it"
    elif (record / "index.lock").exists():
        raise locks.held(record / "index.lock")
    else:
        return
    raise Rejected("wrong_status", f"The worktree {path} {reason}.")


def _check_files(worktree: Checkout, discard_ignored: bool) -> None:
    worktree.require_finished()
    status = read_status(worktree, "--ignored=matching", "--ignore-submodules=none")
    if at_risk := status.uncommitted.union(hidden_edits(worktree)):
        what, way_out = "uncommitted work", "Commit it, or delete it"
    elif not discard_ignored and (at_risk := {*status.ignored, *_ignored_in_submodules(worktree)}):
        what, way_out = "ignored files", "Give discard_ignored"
    else:
        return
    names, details = refusal_over(at_risk)
    raise Rejected(
        "uncommitted_work", f"{worktree.path} holds {what}: {names}. {way_out}.", details
    )


def _ignored_in_submodules(checkout: Checkout) -> Iterator[str]:
    for path in submodules.paths_in(checkout):
        if (checkout.path / path / ".git").exists():
            submodule = checkout.at(checkout.path / path)
            ignored = read_status(submodule, "--ignored=matching").ignored
            yield from (f"{path}/{name}" for name in (*ignored, *_ignored_in_submodules(submodule)))


def _delete(top: str) -> None:
    """Some tools leave their caches read-only."""
    for folder, folders, _ in os.walk(top):
        for inner in (Path(folder, name) for name in folders):
            if not inner.is_symlink() and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                inner.chmod(0o700)
    shutil.rmtree(top)
