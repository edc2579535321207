"""Making a commit as `git commit` would, hooks and signature included, but moving no ref.

`git commit` itself cannot serve. It runs the hooks, which belong in the caller, and moves the
branch, which belongs in the writer, in one process.
"""

import os
import re
import shutil
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from soda_state.errors import CannotRunHere, Failed, Rejected
from soda_state.git import checkout_locks, hooks
from soda_state.git.checkout import Checkout, as_input, fields, refusal_over, shown
from soda_state.git.index import PrivateIndex, copy_index
from soda_state.git.runner import GitRunner
from soda_state.git.status import Status, read_status
from soda_state.system import faults, files

_CONFLICT_EDGES = (re.compile(rb"^<{7,} ", re.MULTILINE), re.compile(rb"^>{7,} ", re.MULTILINE))
OWN_EMAIL = "soda-state@localhost"


class CommitRequest(NamedTuple):
    message: str
    branch: str | None  # Where the checkout must be: empty for a detached HEAD, None for anywhere.
    select: Callable[[Status], set[str]]
    may_end_merge: bool = False
    allows_markers: bool = False
    allows_empty: bool = False
    hidden: Container[str] = ()  # Files that the writer may change while the hooks run.


class Position(msgspec.Struct):
    """What decides where a checkout's next commit goes, and what its parents are."""

    branch: bytes | None
    head: str | None
    merging: list[str]
    unfinished: str | None

    @classmethod
    def of(cls, checkout: Checkout, branch: str | None, head: str | None) -> "Position":
        merging = (files.read(checkout.own_folder / "MERGE_HEAD") or b"").decode().split()
        return cls(os.fsencode(branch) if branch else None, head, merging, checkout.unfinished())

    @property
    def branch_name(self) -> str | None:
        return os.fsdecode(self.branch) if self.branch else None

    def is_current(self, checkout: Checkout) -> bool:
        return self == Position.of(checkout, checkout.branch(), checkout.find_commit("HEAD"))


class BuiltCommit(msgspec.Struct):
    position: Position
    commit: str | None = None  # None if nothing has changed.
    paths: list[bytes] = []


def build_commit(runner: GitRunner, request: CommitRequest) -> BuiltCommit:
    with checkout_locks.files_lock(runner), _scratch_folder(runner) as scratch:
        status = read_status(runner)
        _check(runner, status, request)
        position = Position.of(runner, status.branch, status.head)
        paths, ends_merge = request.select(status), bool(position.merging)
        may_be_empty, head = ends_merge or request.allows_empty, status.head or runner.empty_tree
        if not (paths or may_be_empty):
            return BuiltCommit(position)
        private = copy_index(runner, scratch / "index")
        _stage(runner, private, status, paths, ends_merge)
        if not (may_be_empty or private.staged(head)):
            return BuiltCommit(position)
        if not request.allows_markers:
            _refuse_markers(runner, private, status)
        faults.point("commit.staged")
        env = {**private.env, **runner.identity()}
        if request.hidden:
            _hide(private, request.hidden)
        message = _run_hooks(runner, request.message, env)
        faults.point("commit.hooks_ran")
        if not may_be_empty and not private.staged(head):
            return BuiltCommit(position)  # A hook took the change back.
        tree = private.write_tree()
    parents = [status.head, *position.merging] if status.head else []
    return BuiltCommit(
        position, commit_tree(runner, tree, parents, message), [*map(os.fsencode, paths)]
    )


def commit_tree(
    runner: GitRunner,
    tree: str,
    parents: list[str],
    message: bytes,
    author: Mapping[str, str] | None = None,
) -> str:
    """A commit by the caller, or by git's variables in `author`, signed if git is set up to."""
    signing = ["-S"] if runner.is_set("commit.gpgSign") else []
    options = [word for parent in parents for word in ("-p", parent)]
    env = {**runner.identity(), **(author or {})}
    made = runner.run("commit-tree", *signing, *options, tree, stdin=message, env=env)
    return made.decode().strip()


def own_identity(date: str | None = None) -> dict[str, str]:
    """Git's variables for a commit of our own, which must work for a caller with no identity.

    With a `date`, the same content always gives the same commit.
    """
    parts = {"NAME": "soda-state", "EMAIL": OWN_EMAIL} | ({"DATE": date} if date else {})
    return {f"GIT_{role}_{part}": parts[part] for role in ("AUTHOR", "COMMITTER") for part in parts}


def accepted_message(runner: GitRunner, *forms: bytes) -> bytes:
    """The first form of a message that the `commit-msg` hook accepts, as that hook leaves it.

    This is for a commit that is made in no checkout, and so runs no other hook.
    """
    if not hooks.may_have_any(runner):
        return forms[0]
    options, refusals = hooks.options_for(runner), []
    with checkout_locks.files_lock(runner), _scratch_folder(runner) as scratch:
        file = scratch / "COMMIT_EDITMSG"
        for form in forms:
            file.write_bytes(form)
            if hooks.is_installed(runner, "commit-msg"):  # Some hooks read git's own file instead.
                (runner.own_folder / file.name).write_bytes(form)
            git = hooks.run(
                runner, "commit-msg", str(file), env={"GIT_EDITOR": ":"}, options=options
            )
            if git.status == 0:
                return runner.read("stripspace", stdin=file.read_bytes()) or form
            refusals.append(git)
    raise hooks.refusal(runner, refusals[0])


def check_message(message: str) -> bytes:
    if "\0" in message:
        raise Rejected("invalid", "The message holds a NUL character, which git cannot store.")
    return message.encode()


@contextmanager
def _scratch_folder(runner: GitRunner) -> Iterator[Path]:
    """All commits share this folder, since only the holder of the files lock uses it."""
    scratch = runner.own_folder / "soda-state-commit"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _check(checkout: Checkout, status: Status, request: CommitRequest) -> None:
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
    runner: GitRunner, private: PrivateIndex, status: Status, paths: set[str], ends_merge: bool
) -> None:
    """Make the index hold HEAD with just these paths changed."""
    head = status.head or runner.empty_tree
    if not ends_merge:
        private.put(change.old for change in private.staged(head) if change.path not in paths)
    private.put(entry for path, entry in status.missing.items() if path in paths)
    on_disk = paths.intersection([*status.unstaged, *status.untracked]).difference(status.missing)
    if not paths.isdisjoint(status.untracked):
        _require_ignore_file(runner)
    hooks.check_filters(runner, on_disk, "clean", private.env)
    private.add(sorted(on_disk))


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
            "allow_conflict_markers to git.commit.",
            details,
        )


def _require_ignore_file(checkout: Checkout) -> None:
    if path := hooks.unseen_file(checkout, "ignore_file"):
        raise CannotRunHere(
            "io_error",
            f"The writer cannot read {path}, so it cannot tell which new files to ignore. Wait for "
            "the commit instead of submitting it, or mount that file in the writer's container.",
        )


def _hide(private: PrivateIndex, paths: Container[str]) -> None:
    """The writer changes them while hooks run, and pre-commit's stash would roll that back."""
    tracked = fields(private.read("ls-files", "-z"))
    if hidden := as_input(path for path in tracked if path in paths):
        private.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=hidden)


def _run_hooks(runner: GitRunner, message: str, env: Mapping[str, str]) -> bytes:
    """Gives the message as the hooks leave it."""

    def run(hook: str, *args: str) -> None:
        git = hooks.run(runner, hook, *args, env={**env, "GIT_EDITOR": ":"}, options=options)
        if git.status != 0:
            raise hooks.refusal(runner, git)

    cleaned = runner.read("stripspace", stdin=message.encode())
    hooks.warn_of_unseen_settings(runner)
    if not hooks.may_have_any(runner):
        return cleaned
    options = hooks.options_for(runner)
    run("pre-commit")
    # A plain git that commits here meanwhile takes its message from COMMIT_EDITMSG.
    file = Path(env["GIT_INDEX_FILE"]).with_name("COMMIT_EDITMSG")
    file.write_bytes(cleaned)
    run("prepare-commit-msg", str(file), "message")
    if options or hooks.is_installed(runner, "commit-msg"):  # Some read git's own file instead.
        (runner.own_folder / file.name).write_bytes(file.read_bytes())
    run("commit-msg", str(file))
    if final := runner.read("stripspace", stdin=file.read_bytes()):
        return final
    raise Failed("hook_refused", "A git hook left the commit message empty.")
