"""Adding and listing worktrees.

`git worktree add` cannot be resumed after a kill, so it only registers the worktree. The branch
before it and the files after it are steps of ours, which a later writer can finish.
"""

import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from soda_state.commands.git import AddWorktree, ListWorktrees, Worktree, Worktrees
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Busy, Failed, Rejected
from soda_state.git import hooks, update_checkout
from soda_state.git.branch_names import check_name
from soda_state.git.checkout import Checkout, fields, shown
from soda_state.git.index import locked_index
from soda_state.git.preparing import prepares_git, result_of, wait_for_locks
from soda_state.git.resolve_paths import find_worktree, list_worktrees, path_from
from soda_state.git.runner import CallerRunner, Plans, WriterRunner, open_runner
from soda_state.git.status import changes_between
from soda_state.handlers.git import branches
from soda_state.handlers.git.branches import NewBranch
from soda_state.landing.worktree import ACTORS, CHECKS
from soda_state.system import faults, files


class _AddPlan(msgspec.Struct):
    branch: NewBranch
    folder: bytes
    earlier_records: list[bytes]  # What `.git/worktrees/` held before.

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.folder))


@handles(ListWorktrees)
def list_all(query: ListWorktrees, ctx: QueryContext) -> Worktrees:
    return Worktrees([worktree.as_result() for worktree in list_worktrees(Checkout(ctx))])


@prepares_git(AddWorktree)
def prepare_worktree(command: AddWorktree, runner: CallerRunner) -> None:
    check_name(runner, command.branch)
    wait_for_locks(runner, command.branch, index=False)
    receipt = runner.ctx.apply(True)  # Any prepared value tells the writer to leave us the hook.
    if (result := result_of(command, receipt)) and result.commit:
        worktree = runner.at(find_worktree(runner, result.branch or result.path).path)
        hooks.notify(worktree, "post-checkout", "0" * len(result.commit), result.commit, "1")


@handles(AddWorktree, Effect.EXTERNAL)
def add_worktree(command: AddWorktree, ctx: CommandContext) -> Worktree:
    runner, plans = open_runner(ctx), Plans(ctx, _AddPlan)
    plan = plans.last
    is_registered = plan is not None and _is_registered(ctx, plan)
    if plan is not None and not is_registered:
        _unregister(runner, plan)  # First, since most git commands fail on a partial record.
    if plan is None or not (is_registered or branches.is_created(runner, plan.branch)):
        branch = branches.plan_branch(runner, command.branch, command.base)
        path = _choose_path(runner, command.path, branch.name)
        records = [os.fsencode(record.name) for record in _records(runner)]
        plan = plans.intend(_AddPlan(branch, os.fsencode(path), records))
        branches.create(runner, branch)
    name, commit = plan.branch.name, plan.branch.commit
    try:
        if not is_registered:
            _register(runner, plan)
        _fill(runner.at(plan.path), commit, is_resumed=is_registered)
    except Busy:
        raise
    except (Failed, OSError):
        _roll_back(runner, plan)
        raise
    worktree = runner.at(plan.path)
    hooks.warn_of_missing_hooks(worktree)
    hooks.notify_unless_caller_will(worktree, "post-checkout", "0" * len(commit), commit, "1")
    return Worktree(shown(str(plan.path)), name, commit)


def _choose_path(checkout: Checkout, given: str | None, branch: str) -> Path:
    home = checkout.ctx.project.worktree_root()
    taken = {worktree.path for worktree in list_worktrees(checkout)}
    if given is None:
        taken |= {(home / name).resolve() for name in (ACTORS, CHECKS)}
        name = re.sub(r"[^\w.-]+", "-", branch).encode()[:200].decode(errors="ignore")
        paths = (home / (name if n == 1 else f"{name}-{n}") for n in count(1))
        return next(path for path in paths if path not in taken and not os.path.lexists(path))
    path = Path(os.path.realpath(path_from(checkout, given)))
    if checkout.ctx.envelope.remote and path.parent != home:
        raise Rejected(
            "local_only", "A remote caller's worktree goes in worktree_root. Leave out path."
        )
    if path == home or path.is_relative_to(checkout.shared_folder) or "\n" in given:
        raise Rejected("invalid", f"A worktree cannot go in {given!r}. Give another path.")
    if path in taken or (os.path.lexists(path) and (not path.is_dir() or any(path.iterdir()))):
        raise Rejected("conflict", f"{path} is in use. Give a new or empty folder, or no path.")
    return path


def _register(runner: WriterRunner, plan: _AddPlan) -> None:
    faults.point("worktree.before_add")
    runner.run("worktree", "add", "--quiet", "--no-checkout", str(plan.path), plan.branch.name)
    runner.ctx.intend(plan.branch.mark, bool, lambda: True)


def _is_registered(ctx: CommandContext, plan: _AddPlan) -> bool:
    return bool(ctx.recall(plan.branch.mark, bool)) and (plan.path / ".git").exists()


def _fill(worktree: WriterRunner, commit: str, *, is_resumed: bool) -> None:
    with locked_index(worktree) as index:
        if is_resumed and (worktree.own_folder / "index").exists():
            return
        private = index.empty()
        if is_resumed:
            update_checkout.remove_written(index, changes_between(worktree, None, commit))
        if os.listdir(worktree.path) == [".git"]:
            private.run("read-tree", "-m", "-u", commit)
        else:  # Somebody has started work here. This fails for their files, and keeps them.
            private.run("read-tree", commit)
            worktree.attempt("checkout-index", "--all", "-q", "-u", env=private.env)
        paths = fields(private.read("ls-files", "-z"))
        hooks.check_filters(worktree, paths, "smudge", private.env)
        index.install(private)


def _roll_back(runner: WriterRunner, plan: _AddPlan) -> None:
    """Remove the worktree and its branch, unless somebody's files are in it."""
    if _is_registered(runner.ctx, plan):
        worktree = runner.at(plan.path)
        with locked_index(worktree) as index:
            update_checkout.remove_written(
                index, changes_between(worktree, None, plan.branch.commit)
            )
        if os.listdir(plan.path) != [".git"]:
            return
    _unregister(runner, plan)
    branches.delete(runner, plan.branch.name, plan.branch.commit)


def _unregister(checkout: Checkout, plan: _AddPlan) -> None:
    """Remove what git had written of our worktree's record, and of no other."""
    link = plan.path / ".git"
    for record in _records(checkout):
        if os.fsencode(record.name) in plan.earlier_records:
            continue
        named = os.fsdecode(files.read(record / "gitdir") or b"").strip()
        if not named or (record / named).resolve() == link:
            if link.is_file():
                link.unlink()
            shutil.rmtree(record)
    with suppress(OSError):
        plan.path.rmdir()


def _records(checkout: Checkout) -> list[Path]:
    return list(checkout.shared_folder.glob("worktrees/*"))
