"""Merges gone wrong: conflicts that nobody has resolved, and changes that were dropped."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from soda_state.git import merging
from soda_state.git.build_commit import OWN_EMAIL
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.runner import GitRunner
from soda_state.git.status import changes_between
from soda_state.landing.brought import Brought
from soda_state.landing.candidate import tracker_paths

_MARKER = re.compile(rb"(<{7,}|>{7,}) ")


def with_markers(worktree: Checkout, paths: Iterable[str], target: str) -> list[str]:
    """Only markers that the target lacks count, so a file about conflicts can still be edited."""
    found = []
    for path in paths:
        if count := _count_in_file(worktree.path / path):
            before = worktree.ask("cat-file", "blob", f"{HEADS}{target}:{path}").stdout
            if count > _count(before.splitlines()):
                found.append(path)
    return found


def untouched(repository: GitRunner, brought: Brought, target: str) -> list[str]:
    """The files that conflicted in a merge, and that are still just as git left them.

    Git leaves no markers in a binary file, or in one that a side deleted. Each merge is made again
    to find them, which also finds those of an agent's own `git merge` and of an earlier holder's.
    """
    found, trackers = set[str](), tracker_paths(repository)
    for parents in (one.commit.parents for one in brought.commits):
        if len(parents) != 2:
            continue
        merge = merging.try_merge_tree(repository, target, *parents)
        if merge is None or merge.is_clean:
            continue
        changed = {one.path for one in changes_between(repository, merge.tree, brought.head.id)}
        for paths in _conflicts(merge.messages):
            if changed.isdisjoint(paths):
                found.update(path for path in paths if path not in trackers)
    return sorted(found)


def undone(repository: GitRunner, brought: Brought, target: str) -> list[str]:
    """The files that a merge changed without a conflict, and that are back as they were before it.

    `git restore` during a merge does that, and git then takes it for the author's own change.
    """
    found, trackers = set[str](), tracker_paths(repository)
    for one in brought.commits:
        # Our own commits with two parents only join histories, and are not made by merging them.
        if len(parents := one.commit.parents) != 2 or one.committer_email == OWN_EMAIL:
            continue
        if (merge := merging.try_merge_tree(repository, target, *parents)) is None:
            continue
        merged, kept = (
            {change.path for change in changes_between(repository, parents[0], side)}
            for side in (merge.tree, brought.head.id)
        )
        found |= merged.difference(kept, merge.conflicted)
    changed = (change.path for change in brought.changes)
    return [path for path in changed if path in found and path not in trackers]


def _conflicts(messages: list[str]) -> Iterator[list[str]]:
    """The paths of each conflict that the messages of a `TreeMerge` tell of."""
    records = iter(messages)
    for count in records:
        if not count.isdigit():  # Advice on submodules may follow the last message.
            return
        paths = [next(records) for _ in range(int(count))]
        kind, _ = next(records), next(records)
        if kind.startswith("CONFLICT"):
            yield paths


def _count_in_file(path: Path) -> int:
    if path.is_symlink() or not path.is_file():
        return 0
    with path.open("rb") as file:
        return _count(file)


def _count(lines: Iterable[bytes]) -> int:
    return sum(1 for line in lines if _MARKER.match(line))
