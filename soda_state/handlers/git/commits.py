"""Committing some files and no others, through `git commit` itself so that every hook runs."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from soda_state.commands.git import CommitFiles, CommitTasks, Committed
from soda_state.core.context import CommandContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Failed, Rejected
from soda_state.git import commit_paths
from soda_state.git.checkout import Checkout, fields, refusal_over, shown
from soda_state.git.index import LockedIndex, PrivateIndex, locked_index
from soda_state.git.resolve_paths import in_worktree
from soda_state.git.runner import Attempts, GitRunner, new_mark, open_runner
from soda_state.git.status import Status, changes_between, read_status
from soda_state.git.tracker_files import TrackerPaths
from soda_state.system.processes import Finished
from soda_state.trackers import select

_CONFLICT_EDGES = (re.compile(rb"^<{7,} ", re.MULTILINE), re.compile(rb"^>{7,} ", re.MULTILINE))


class _CommitRequest(NamedTuple):
    message: str
    branch: str | None  # Where the checkout must be: empty for a detached HEAD, None for anywhere.
    select: Callable[[Status], set[str]]
    may_end_merge: bool = False
    allows_markers: bool = False


class _CommitPlan(msgspec.Struct):
    mark: str
    branch: str | None
    parent: str | None
    paths: list[bytes]
    ends_merge: bool


@handles(CommitFiles, Effect.EXTERNAL)
def commit_files(command: CommitFiles, ctx: CommandContext) -> Committed:
    runner = in_worktree(open_runner(ctx), command.worktree)

    def choose(status: Status) -> set[str]:
        tracker_files = TrackerPaths(ctx, with_generated=True)
        if command.all:
            return commit_paths.select_all(runner, status, tracker_files)
        return commit_paths.select_named(runner, status, command.paths, tracker_files)

    branch = command.branch or (None if command.worktree else ctx.envelope.origin.get("branch"))
    request = _CommitRequest(
        command.message, branch, choose, command.all, command.allow_conflict_markers
    )
    return _commit(runner, request)


@handles(CommitTasks, Effect.EXTERNAL)
def commit_tasks(command: CommitTasks, ctx: CommandContext) -> Committed:
    runner = open_runner(ctx).at(ctx.root)
    select.backend(ctx).before_git(ctx)

    def choose(status: Status) -> set[str]:
        return commit_paths.select_tracker_files(status, TrackerPaths(ctx))

    return _commit(runner, _CommitRequest(command.message, command.branch, choose))


def check_message(message: str) -> bytes:
    if "\0" in message:
        raise Rejected("invalid", "The message holds a NUL character, which git cannot store.")
    return message.encode()


def _commit(runner: GitRunner, request: _CommitRequest) -> Committed:
    attempts = Attempts(runner.writer, _CommitPlan)
    with locked_index(runner) as index:
        plan = attempts.last
        if plan is None or (commit := runner.logged(plan.branch, plan.mark)) is None:
            status = read_status(runner)
            _check(runner, status, request)
            paths, ends_merge = request.select(status), runner.unfinished() == "merge"
            private = _stage(index, status, paths, ends_merge) if paths or ends_merge else None
            if private is None:
                return Committed(None, status.branch and shown(status.branch), [])
            if not request.allows_markers:
                _refuse_markers(runner, private, status)
            plan = attempts.intend(
                _CommitPlan(
                    new_mark(), status.branch, status.head, [*map(os.fsencode, paths)], ends_merge
                )
            )
            commit = _run_commit(runner, private, plan, request.message)
        committed = [change.path for change in changes_between(runner, plan.parent, commit)]
        index.catch_up({*committed, *map(os.fsdecode, plan.paths)})
        if plan.ends_merge and runner.is_ancestor("MERGE_HEAD", commit):
            runner.run("merge", "--quit")  # Git was killed before it could tidy up.
    return Committed(commit, plan.branch and shown(plan.branch), [*map(shown, committed)])


def _check(checkout: Checkout, status: Status, request: _CommitRequest) -> None:
    check_message(request.message)
    branch = shown(status.branch or "")
    if request.branch not in (None, branch):
        actual, expected = (repr(b) if b else "a detached HEAD" for b in (branch, request.branch))
        raise Rejected(
            "wrong_status",
            f"{checkout.path} is on {actual}, not on {expected}, so nothing was committed. "
            "Switch back, or name the branch that you mean.",
        )
    if checkout.unfinished() == "merge" and not request.may_end_merge:
        raise Rejected(
            "wrong_status",
            f"A merge is under way in {checkout.path}, and is committed whole. Resolve it and use "
            "git.commit with all, or run `git merge --abort`.",
        )
    checkout.require_finished(but="merge")


def _stage(
    index: LockedIndex, status: Status, paths: set[str], ends_merge: bool
) -> PrivateIndex | None:
    """An index of HEAD with just these paths changed, or None if that is no change at all."""
    private, head = index.copy(), status.head or index.runner.empty_tree
    if not ends_merge:
        private.put(change.old for change in private.staged(head) if change.path not in paths)
    private.put(entry for path, entry in status.missing.items() if path in paths)
    on_disk = paths.intersection([*status.unstaged, *status.untracked]).difference(status.missing)
    private.add(sorted(on_disk))
    return private if ends_merge or private.staged(head) else None


def _refuse_markers(checkout: Checkout, private: PrivateIndex, status: Status) -> None:
    """Only markers that this commit adds count, so a file about conflicts can still be edited."""
    candidates = private.read(
        *("diff-index", "--cached", "-z", "--name-only", "--diff-filter=d", "-G^(<{7,}|>{7,}) "),
        *(status.head or checkout.empty_tree, "--"),
    )
    marked = [
        path
        for path in fields(candidates)
        for content in [private.read("cat-file", "blob", f":0:{path}")]
        if any(edge.search(content) for edge in _CONFLICT_EDGES)
    ]
    if marked:
        names, details = refusal_over(marked)
        raise Rejected(
            "conflict",
            f"There are conflict markers in {names}. Resolve them, or if they are meant, give "
            "allow_conflict_markers.",
            details,
        )


def _run_commit(runner: GitRunner, private: PrivateIndex, plan: _CommitPlan, message: str) -> str:
    try:
        git = runner.attempt(
            *("commit", "--quiet", "--cleanup=whitespace", "--file=-"),
            stdin=message.encode(),
            env={**private.env, **runner.identity(), "GIT_REFLOG_ACTION": f"commit ({plan.mark})"},
            takes=runner.ref_locks(plan.branch, None),
        )
    except Failed as error:
        if commit := runner.logged(plan.branch, plan.mark):
            runner.ctx.warn(f"The commit was made, but its hooks may not have finished: {error}")
            return commit
        raise
    if commit := runner.logged(plan.branch, plan.mark):
        return commit
    raise _refusal(runner, git)


def _refusal(checkout: Checkout, git: Finished) -> Failed:
    if git.status == 1:  # Git's own errors exit with 128.
        return Failed(
            "hook_refused", f"A git hook refused the commit: {git.error_text or '(no reason)'}"
        )
    return Failed("git_failed", f"`git commit` failed in {checkout.path}: {git.error_text}")
