"""Making the commit that a landing or a revert would give its target, outside any checkout."""

import os
from itertools import takewhile
from typing import NamedTuple

from soda_state.git import build_commit, merging
from soda_state.git.checkout import Checkout, as_input, fields
from soda_state.git.runner import GitRunner
from soda_state.git.status import changes_between, read_status
from soda_state.landing.worktree import scratch_index
from soda_state.trackers.tracker_files import TrackerPaths


class Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str


class Merge(NamedTuple):
    tree: str
    conflicts: list[str]
    is_empty: bool = False
    is_rewritten: bool = False  # The tracker's files had to be put back.


def read_commit(checkout: Checkout, name: str) -> Commit:
    output = checkout.read(
        *("log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=format:%H %P%n%B"),
        *(name, "--"),
    )
    ids, _, message = output.partition(b"\n")
    id, *parents = ids.decode().split()
    return Commit(id, parents, os.fsdecode(message))


def merge(runner: GitRunner, into: str, base: str, theirs: str) -> Merge:
    """The tracker's files come from `base`, so they never conflict."""
    git = merging.merge_tree(runner, into, base, theirs)
    has_conflicts = git.status == 1 and bool(git.stdout)
    tree, *rest = fields(git.stdout if has_conflicts else runner.output_of(git, "merge-tree"))
    if has_conflicts:
        paths, trackers = list(takewhile(bool, rest)), _tracker_paths(runner)
        if conflicts := [path for path in paths or ["renamed folders"] if path not in trackers]:
            return Merge(tree, conflicts)
    return on_top_of(runner, base, tree)


def on_top_of(runner: GitRunner, base: str, tree: str) -> Merge:
    """A tree that needs no merging, with the tracker's files as `base` has them."""
    changes, trackers = changes_between(runner, base, tree), _tracker_paths(runner)
    kept = [change.old for change in changes if change.path in trackers]
    if kept:
        with scratch_index(runner) as index:
            index.run("read-tree", tree)
            index.put(kept)
            tree = index.run("write-tree").decode().strip()
    return Merge(tree, [], is_empty=len(kept) == len(changes), is_rewritten=bool(kept))


def revert(runner: GitRunner, into: str, base: str, landed: str) -> Merge:
    """`merge-tree` takes no merge base before git 2.40, so both sides get `landed` as a parent."""
    ours, theirs = (
        runner.line("commit-tree", "-p", landed, "-m", "Revert", f"{side}^{{tree}}")
        for side in (base, f"{landed}^")
    )
    return merge(runner, into, ours, theirs)


def commit(runner: GitRunner, tree: str, parents: list[str], message: str) -> str:
    return build_commit.commit_tree(runner, tree, parents, os.fsencode(message))


def has_same_code(checkout: Checkout, one: str, other: str) -> bool:
    """Whether two commits differ in nothing but the tracker's files."""
    trackers = _tracker_paths(checkout)
    return all(change.path in trackers for change in changes_between(checkout, one, other))


def merge_into_worktree(worktree: GitRunner, theirs: str, *, squash: bool = False) -> list[str]:
    """Merge without committing, and give the files that are left with conflict markers."""
    how = ("--squash", "--ff") if squash else ("--no-commit", "--no-ff")
    git = worktree.attempt("merge", "--quiet", "--no-overwrite-ignore", *how, theirs)
    if git.status == 0:
        return []
    conflicts, trackers = read_status(worktree).conflicted, _tracker_paths(worktree)
    if not conflicts:
        worktree.output_of(git, "merge")
    if settled := as_input(path for path in conflicts if path in trackers):
        source = f"--source={'HEAD' if squash else theirs}"
        paths = ("--pathspec-from-file=-", "--pathspec-file-nul")
        worktree.attempt("restore", "--staged", "--worktree", source, *paths, stdin=settled)
    return [path for path in conflicts if path not in trackers]


def _tracker_paths(checkout: Checkout) -> TrackerPaths:
    return TrackerPaths(checkout.ctx, with_generated=True)
