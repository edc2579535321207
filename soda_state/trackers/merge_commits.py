"""Merging two commits' versions of the tracker's files by field, with no driver installed."""

import os
from contextlib import suppress
from pathlib import Path

from soda_state.errors import Failed
from soda_state.git.checkout import Checkout
from soda_state.git.index import tree_with
from soda_state.git.runner import GitRunner
from soda_state.git.status import NO_FILE, Change, TreeEntry, changes_between
from soda_state.trackers.select import backend
from soda_state.trackers.trace.paths import FILE as TRACE_FILE


def with_tasks_merged(repository: GitRunner, tree: str, ours: str, theirs: str) -> str:
    """The tree, which has our version of the tracker's files, with their changes to them."""
    fork = repository.find("merge-base", ours, theirs)
    if not (their_changes := _changes(repository, fork, theirs)):
        return tree
    our_changes, entries = _changes(repository, fork, ours), []
    for key, (old, new) in their_changes.items():
        own = our_changes[key].new if key in our_changes else old
        merged = _merged(repository, old, own, new)
        if own.path != merged.path:
            entries.append(TreeEntry(NO_FILE, "0" * len(own.object), own.path))
        entries.append(merged)
    return tree_with(repository, tree, sorted(entries, key=lambda entry: entry.is_file))


def _changes(repository: Checkout, fork: str | None, commit: str) -> dict[str, Change]:
    """A page goes by its task's id, since a new title renames it. Other files go by their paths."""
    trackers, found = backend(repository.ctx), dict[str, Change]()
    for old, new in changes_between(repository, fork, commit):
        if new.path in trackers:
            key = _id_of_page(repository, new if new.is_file else old) or new.path
            other = found.get(key)
            if other and old.is_file != other.old.is_file and new.is_file != other.new.is_file:
                found[key] = Change(old, other.new) if old.is_file else Change(other.old, new)
            else:
                found[new.path if other else key] = Change(old, new)
    return found


def _id_of_page(repository: Checkout, entry: TreeEntry) -> str | None:
    from soda_state.trackers.sudocode.markdown.frontmatter import PageError
    from soda_state.trackers.sudocode.markdown.pages import Page

    if entry.path.endswith(".md"):
        with suppress(PageError):
            return Page(_content(repository, entry), "issue").id
    return None


def _merged(repository: GitRunner, old: TreeEntry, ours: TreeEntry, theirs: TreeEntry) -> TreeEntry:
    """An edit wins over a deletion. Of a file that has no fields, their version wins."""
    from soda_state.trackers.merge_jsonl import merge_jsonl
    from soda_state.trackers.sudocode.merge.git_driver import merge_file

    if ours in (old, theirs) or not ours.is_file:
        return theirs
    if not theirs.is_file:
        return ours
    if not theirs.path.endswith((".jsonl", ".json", ".md")):
        return theirs
    base, own, new = (_content(repository, entry) for entry in (old, ours, theirs))
    if theirs.path == TRACE_FILE:
        content, _ = merge_jsonl(base, own, new)
    else:
        try:
            content = merge_file(Path(theirs.path), base, own, new).content
        except Failed:
            if not theirs.path.endswith(".md"):
                raise
            return theirs  # The page is then read as an edit, and the history keeps what lost.
    blob = repository.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
    renamed = theirs if ours.path == old.path else ours
    return renamed._replace(object=os.fsdecode(blob).strip())


def _content(repository: Checkout, entry: TreeEntry) -> bytes:
    return repository.read("cat-file", "blob", entry.object) if entry.is_file else b""
