"""Committing some files and no others.

A waiting caller builds the commit, and the writer only moves the ref to it. For a command that
nobody waits for, the writer does both.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.commands.git import CommitFiles, CommitTasks, Committed
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Busy, Failed, Rejected, StalePreparation
from soda_state.git import checkout_locks, commit_paths, hooks, locks
from soda_state.git.build_commit import BuiltCommit, CommitRequest, build_commit
from soda_state.git.checkout import HEADS, shown
from soda_state.git.index import IndexCopies, LockedIndex, PrivateIndex, locked_index
from soda_state.git.preparing import (
    lock_checkout,
    prepares_git,
    result_of,
    scratch_folder,
    wait_for_locks,
)
from soda_state.git.resolve_paths import in_worktree
from soda_state.git.runner import (
    CallerRunner,
    GitRunner,
    Plans,
    WriterRunner,
    new_mark,
    open_runner,
)
from soda_state.git.status import Status, changes_between
from soda_state.system import files
from soda_state.trackers import select
from soda_state.trackers.tracker_files import TrackerPaths

_Versions = list[files.Version | None]


class _PreparedCommit(msgspec.Struct):
    built: BuiltCommit
    tracker_versions: _Versions
    index_versions: _Versions = []
    next_index: bytes = b""  # The index after the commit, which is slow to make under filters.


class _CommitPlan(msgspec.Struct):
    mark: str
    branch: str | None
    parent: str | None
    paths: list[bytes]
    ends_merge: bool


@prepares_git(CommitFiles)
def prepare_files(command: CommitFiles, own: CallerRunner) -> None:
    runner = in_worktree(own, command.worktree)
    _prepare(command, runner, _files_request(command, runner))


@prepares_git(CommitTasks)
def prepare_tasks(command: CommitTasks, own: CallerRunner) -> None:
    runner = own.at(own.ctx.root)
    _prepare(command, runner, _tasks_request(command, runner))


@handles(CommitFiles, Effect.EXTERNAL)
def commit_files(command: CommitFiles, ctx: CommandContext) -> Committed:
    runner = in_worktree(open_runner(ctx), command.worktree)
    return _commit(runner, _files_request(command, runner), ctx.prepared(_PreparedCommit))


@handles(CommitTasks, Effect.EXTERNAL)
def commit_tasks(command: CommitTasks, ctx: CommandContext) -> Committed:
    runner, prepared = open_runner(ctx).at(ctx.root), ctx.prepared(_PreparedCommit)
    select.backend(ctx).before_git(ctx)
    if prepared and prepared.tracker_versions != _tracker_versions(runner):
        # It may hold half a file. The writer builds the commit, as the tasks may never stand still.
        prepared = None
    return _commit(runner, _tasks_request(command, runner), prepared)


def _files_request(command: CommitFiles, runner: GitRunner) -> CommitRequest:
    def choose(status: Status) -> set[str]:
        tracker_files = TrackerPaths(runner.ctx, with_generated=True)
        if command.all:
            return commit_paths.select_all(runner, status, tracker_files)
        for path in (commit_paths.relative(runner, name) for name in command.paths):
            if path in tracker_files:
                message = f"{path} is the tracker's. Commit it with `soda-state task commit`."
                raise Rejected("invalid", message)
        return commit_paths.select_named(runner, status, command.paths, tracker_files)

    origin = runner.ctx.envelope.origin
    branch = command.branch or (None if command.worktree else origin.get("branch"))
    return CommitRequest(
        command.message,
        branch,
        choose,
        command.all,
        command.allow_conflict_markers,
        command.allow_empty,
        hidden=TrackerPaths(runner.ctx, with_generated=True) if runner.is_main else (),
    )


def _tasks_request(command: CommitTasks, runner: GitRunner) -> CommitRequest:
    def choose(status: Status) -> set[str]:
        return commit_paths.select_only(status, TrackerPaths(runner.ctx))

    hidden = TrackerPaths(runner.ctx, with_generated=True)
    return CommitRequest(command.message, command.branch, choose, hidden=hidden)


def _prepare(
    command: CommitFiles | CommitTasks, runner: CallerRunner, request: CommitRequest
) -> None:
    ctx, branch = runner.ctx, runner.branch()
    with lock_checkout(runner, branch), scratch_folder(runner) as scratch:
        index = IndexCopies(runner, scratch)
        while ctx.receipt is None:
            tracker_versions = _tracker_versions(runner) if isinstance(command, CommitTasks) else []
            prepared = _PreparedCommit(build_commit(runner, request), tracker_versions)
            wait_for_locks(runner, branch)
            if commit := prepared.built.commit:
                prepared.index_versions = _versions(index.real)
                changes = changes_between(runner, prepared.built.position.head, commit)
                paths = {*(c.path for c in changes), *map(os.fsdecode, prepared.built.paths)}
                prepared.next_index = os.fsencode(index.caught_up(paths, commit).path)
            ctx.apply(prepared)
        if (result := result_of(command, ctx.receipt)) and result.commit:
            hooks.notify(runner, "post-commit")


def _commit(
    runner: WriterRunner, request: CommitRequest, prepared: _PreparedCommit | None
) -> Committed:
    plans = Plans(runner.ctx, _CommitPlan)
    plan = plans.last
    with checkout_locks.files_lock(runner):
        if plan and (commit := runner.logged(plan.branch, plan.mark)):
            with locked_index(runner) as index:
                result = _finish(index, plan, commit, None)
        else:
            if prepared is None:
                _require_unlocked(runner)
            built = prepared.built if prepared else build_commit(runner, request)
            with locked_index(runner) as index:
                result = _apply(index, plans, built, prepared)
        if result.commit:
            hooks.notify_unless_caller_will(runner, "post-commit")
    return result


def _require_unlocked(runner: WriterRunner) -> None:
    """Before the hooks, or each retry would run them again."""
    for lock in (runner.own_folder / "index.lock", *runner.ref_locks(runner.branch(), None)):
        if locks.is_foreign(lock, runner.ctx.project):
            raise locks.held(lock)


def _apply(
    index: LockedIndex,
    plans: Plans[_CommitPlan],
    built: BuiltCommit,
    prepared: _PreparedCommit | None,
) -> Committed:
    runner, position, branch = index.runner, built.position, built.position.branch_name
    moved = (StalePreparation if prepared else Busy)(
        "locked", f"Another program keeps moving the HEAD of {runner.path}. Try again."
    )
    if not position.is_current(runner):
        raise moved
    if built.commit is None:
        return Committed(None, branch and shown(branch), [])
    plan = _CommitPlan(new_mark(), branch, position.head, built.paths, bool(position.merging))
    plans.intend(plan)
    try:
        _move_head(runner, plan, built.commit)
    except Failed as error:
        if not runner.logged(branch, plan.mark):
            raise (error if position.is_current(runner) else moved) from None
    return _finish(index, plan, built.commit, prepared)


def _move_head(runner: WriterRunner, plan: _CommitPlan, commit: str) -> None:
    subject = runner.line("log", "-1", "--no-show-signature", "--format=%<(200,trunc)%s", commit)
    runner.run(
        *("update-ref", "--no-deref", "-m", f"commit ({plan.mark}): {subject}"),
        *(HEADS + plan.branch if plan.branch else "HEAD", commit, plan.parent or ""),
        takes=runner.ref_locks(plan.branch, commit),
    )


def _finish(
    index: LockedIndex, plan: _CommitPlan, commit: str, prepared: _PreparedCommit | None
) -> Committed:
    runner = index.runner
    committed = [change.path for change in changes_between(runner, plan.parent, commit)]
    if private := prepared and _take_next_index(index, prepared):
        index.install(private)
    else:
        index.catch_up({*committed, *map(os.fsdecode, plan.paths)})
    if plan.ends_merge and runner.is_ancestor("MERGE_HEAD", commit):
        runner.run("merge", "--quit")
    for name in ("MERGE_MSG", "SQUASH_MSG"):  # Or plain git would offer them for its next commit.
        (runner.own_folder / name).unlink(missing_ok=True)
    return Committed(commit, plan.branch and shown(plan.branch), [*map(shown, committed)])


def _take_next_index(index: LockedIndex, prepared: _PreparedCommit) -> PrivateIndex | None:
    """None if somebody has staged something since, or the caller has given up and removed it."""
    if prepared.index_versions == _versions(index.real):
        with suppress(FileNotFoundError):
            private = index.empty()
            os.rename(prepared.next_index, private.path)
            return private
    return None


def _tracker_versions(runner: GitRunner) -> _Versions:
    """Only Trace rewrites its file in place, so only there can a caller read half of one."""
    ctx = runner.ctx
    if select.tracker_name(ctx) != "trace":
        return []
    return _versions(*(ctx.root / path for path in select.backend(ctx).tracked_paths(ctx.root)))


def _versions(*paths: Path) -> _Versions:
    return [files.version(path) for path in paths]
