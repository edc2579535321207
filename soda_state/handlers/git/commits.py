"""Committing some files and no others.

A waiting caller builds the commit, and the writer only moves the ref to it. For a command that
nobody waits for, the writer does both.
"""

import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress

import msgspec

from soda_state.commands.embedded import SyncTracker
from soda_state.commands.git import CommitFiles, CommitTasks, Committed
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.git import checkout_locks, commit_paths, hooks, locks, plain_commit, plain_merge
from soda_state.git.advance_branch import moved_meanwhile
from soda_state.git.build_commit import BuiltCommit, CommitRequest, build_commit
from soda_state.git.checkout import HEADS, Checkout, shown
from soda_state.git.index import LockedIndex, locked_index
from soda_state.git.preparing import (
    lock_checkout,
    prepares_git,
    result_of,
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
from soda_state.git.status import Status, changes_between, with_ancestors
from soda_state.system import files
from soda_state.trackers import select
from soda_state.trackers.trace.paths import FILE as TRACE_FILE

_Versions = list[files.Version | None]


class _PreparedCommit(msgspec.Struct):
    built: BuiltCommit
    tracker_versions: _Versions


class _CommitPlan(msgspec.Struct):
    mark: str
    branch: str | None
    parent: str | None
    paths: list[bytes]
    ends_merge: bool


@prepares_git(CommitFiles)
def prepare_files(command: CommitFiles, own: CallerRunner) -> None:
    runner = in_worktree(own, command.worktree)
    with _noting_head(runner):
        _prepare(command, runner, _files_request(command, runner))


@prepares_git(CommitTasks)
def prepare_tasks(command: CommitTasks, own: CallerRunner) -> None:
    ctx, runner = own.ctx, own.at(own.ctx.root)
    if select.tracker_name(ctx) == "sudocode" and not _target_elsewhere(ctx):
        ctx.call(SyncTracker(quick=True))  # The files may lag behind the tasks.
    if not _target_elsewhere(ctx):
        _prepare(command, runner, _tasks_request(command, runner))


@handles(CommitFiles, Effect.EXTERNAL)
def commit_files(command: CommitFiles, ctx: CommandContext) -> Committed:
    runner = in_worktree(open_runner(ctx), command.worktree)
    with _noting_head(runner):
        return _commit(runner, _files_request(command, runner), ctx.prepared(_PreparedCommit))


@handles(CommitTasks, Effect.EXTERNAL)
def commit_tasks(command: CommitTasks, ctx: CommandContext) -> Committed:
    if target := _target_elsewhere(ctx):
        from soda_state.trackers.sudocode.committing import commit_on

        return commit_on(target, command, ctx)
    runner, prepared = open_runner(ctx).at(ctx.root), ctx.prepared(_PreparedCommit)
    select.backend(ctx).before_commit(ctx)
    if prepared and prepared.tracker_versions != _tracker_versions(runner):
        # It may hold half a file. The writer builds the commit, as the tasks may never stand still.
        prepared = None
    committed = _commit(runner, _tasks_request(command, runner), prepared)
    select.backend(ctx).after_move(runner, [])
    return committed


def require_not_made_since(command: CommitFiles, ctx: QueryContext, head: str | None) -> None:
    """Reject the retry of a commit that failed on `head`, if its files have been committed since.

    It would take whatever they hold now, which is the start of their author's next change.
    """
    checkout = in_worktree(Checkout(ctx), command.worktree)
    if (now := checkout.find_commit("HEAD")) in (None, head):
        return
    assert now is not None
    changes = changes_between(checkout, head, now)
    changed = {part for change in changes for part in with_ancestors(change.path)}
    if command.all or any(commit_paths.relative(checkout, x) in changed for x in command.paths):
        raise Rejected(
            "wrong_status",
            f"Its files in {checkout.path} have been committed since it failed, so a retry would "
            "commit later edits under its message. Dismiss it, or make a new commit.",
        )


@contextmanager
def _noting_head(checkout: Checkout) -> Iterator[None]:
    """A failure records where HEAD was, for `require_not_made_since`."""
    try:
        yield
    except (Failed, Rejected) as error:
        with suppress(SodaError):
            error.details["head"] = checkout.find_commit("HEAD")
        raise


def _target_elsewhere(ctx: QueryContext) -> str | None:
    """Trace's file is always committed in the main checkout, since that is its store."""
    if select.tracker_name(ctx) == "trace":
        return None
    from soda_state.trackers.sudocode.committing import target_elsewhere

    return target_elsewhere(ctx)


def _files_request(command: CommitFiles, runner: GitRunner) -> CommitRequest:
    def choose(status: Status) -> set[str]:
        tracker_files = select.backend(runner.ctx)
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
        hidden=_hidden_from_hooks(runner),
    )


def _hidden_from_hooks(runner: GitRunner) -> Container[str]:
    """Trace's files are its live tasks, which pre-commit's stash would roll back."""
    is_live = runner.is_main and select.tracker_name(runner.ctx) == "trace"
    return select.backend(runner.ctx) if is_live else ()


def _tasks_request(command: CommitTasks, runner: GitRunner) -> CommitRequest:
    def choose(status: Status) -> set[str]:
        return commit_paths.select_only(status, select.backend(runner.ctx))

    hidden = _hidden_from_hooks(runner)
    return CommitRequest(command.message, command.branch, choose, hidden=hidden)


def _prepare(
    command: CommitFiles | CommitTasks, runner: CallerRunner, request: CommitRequest
) -> None:
    ctx, branch = runner.ctx, runner.branch()
    with lock_checkout(runner, branch):
        while ctx.receipt is None:
            tracker_versions = _tracker_versions(runner) if isinstance(command, CommitTasks) else []
            prepared = _PreparedCommit(_build(runner, request), tracker_versions)
            wait_for_locks(runner, branch)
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
                result = _finish(runner, plan, commit)
                index.catch_up(_paths_of(runner, plan, commit))
        else:
            if prepared is None:
                _require_unlocked(runner)
            built = prepared.built if prepared else _build(runner, request)
            with locked_index(runner) as index:
                result = _apply(index, plans, built)
        if result.commit:
            hooks.notify_unless_caller_will(runner, "post-commit")
    return result


def _build(runner: GitRunner, request: CommitRequest) -> BuiltCommit:
    """A person's merge that fails takes the uncommitted work out of the checkout for a moment."""
    plain_merge.wait_for(runner.path)
    return build_commit(runner, request)


def _require_unlocked(runner: WriterRunner) -> None:
    """Look for git's locks before the hooks run, since each retry would run them again."""
    for lock in (runner.own_folder / "index.lock", *runner.ref_locks(runner.branch(), None)):
        if locks.is_foreign(lock, runner.ctx.project):
            raise locks.held(lock)


def _apply(index: LockedIndex, plans: Plans[_CommitPlan], built: BuiltCommit) -> Committed:
    """The index changes before the ref, so that no git reads the new HEAD and the old index."""
    runner, position, branch = index.runner, built.position, built.position.branch_name
    moved = moved_meanwhile(runner.ctx, branch or "HEAD")
    if not position.is_current(runner):
        raise moved
    plain_commit.repair_index(index)
    if built.commit is None:
        return Committed(None, branch and shown(branch), [])
    plan = _CommitPlan(new_mark(), branch, position.head, built.paths, bool(position.merging))
    plans.intend(plan)
    before = index.copy()
    index.catch_up(_paths_of(runner, plan, built.commit), built.commit)
    try:
        _move_head(runner, plan, built.commit)
    except Failed as error:
        if not runner.logged(branch, plan.mark):
            index.install(before)
            raise (error if position.is_current(runner) else moved) from None
    plain_commit.guard_move(index, plan.parent, built.commit)
    return _finish(runner, plan, built.commit)


def _paths_of(runner: GitRunner, plan: _CommitPlan, commit: str) -> set[str]:
    """The paths that were chosen, and any more that a hook added."""
    changes = changes_between(runner, plan.parent, commit)
    return {*(change.path for change in changes), *map(os.fsdecode, plan.paths)}


def _move_head(runner: WriterRunner, plan: _CommitPlan, commit: str) -> None:
    subject = runner.line("log", "-1", "--no-show-signature", "--format=%<(200,trunc)%s", commit)
    runner.run(
        *("update-ref", "--no-deref", "-m", f"commit ({plan.mark}): {subject}"),
        *(HEADS + plan.branch if plan.branch else "HEAD", commit, plan.parent or ""),
        takes=runner.ref_locks(plan.branch, commit),
    )


def _finish(runner: WriterRunner, plan: _CommitPlan, commit: str) -> Committed:
    committed = [change.path for change in changes_between(runner, plan.parent, commit)]
    if plan.ends_merge and runner.is_ancestor("MERGE_HEAD", commit):
        runner.run("merge", "--quit")
    for name in ("MERGE_MSG", "SQUASH_MSG"):  # Plain git would reuse these messages.
        (runner.own_folder / name).unlink(missing_ok=True)
    return Committed(commit, plan.branch and shown(plan.branch), [*map(shown, committed)])


def _tracker_versions(runner: GitRunner) -> _Versions:
    """Only Trace rewrites its file in place, so only there can a caller read half of one."""
    ctx = runner.ctx
    if select.tracker_name(ctx) != "trace":
        return []
    return [files.version(ctx.root / TRACE_FILE)]
