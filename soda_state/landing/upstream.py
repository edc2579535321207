"""What sets a merge from upstream apart from other landings.

Its changes are the team's, so only the check judges them. It brings the tracker's files too, merged
by field. Where a task makes the merge, that task's own changes are judged as usual.
"""

import os
from pathlib import Path

from soda_state.db import merge_tasks
from soda_state.errors import Failed
from soda_state.git.checkout import Checkout
from soda_state.git.index import scratch_index
from soda_state.git.runner import GitRunner
from soda_state.git.status import Change, TreeEntry, changes_between
from soda_state.landing.rows import AttemptRow
from soda_state.trackers.select import backend
from soda_state.trackers.trace.paths import FILE as TRACE_FILE


def commit_for(repository: Checkout, work: AttemptRow) -> str | None:
    """The commit that the attempt's task is to merge, if it is such a task."""
    commit = merge_tasks.commit_of(repository.ctx.db, work.task_id, work.target)
    return commit and repository.find_commit(commit)


def without_theirs(
    repository: Checkout, changes: list[Change], base: str, upstream: str
) -> list[Change]:
    """Leave out the files that upstream changed, if they are just as it has them."""
    fork = repository.find("merge-base", base, upstream)
    theirs = {change.new for change in changes_between(repository, fork, upstream)}
    return [change for change in changes if change.new not in theirs]


def with_tasks_merged(repository: GitRunner, tree: str, base: str, upstream: str) -> str:
    """The tree, which has the tracker's files of `base`, with upstream's changes to them."""
    fork, trackers = repository.find("merge-base", base, upstream), backend(repository.ctx)
    theirs = [one for one in changes_between(repository, fork, upstream) if one.path in trackers]
    if not theirs:
        return tree
    ours = {change.path: change.new for change in changes_between(repository, fork, base)}
    entries = [_merged(repository, old, ours.get(new.path, old), new) for old, new in theirs]
    with scratch_index(repository) as index:
        index.run("read-tree", tree)
        index.put(entries)
        return index.run("write-tree").decode().strip()


def _merged(repository: GitRunner, old: TreeEntry, ours: TreeEntry, theirs: TreeEntry) -> TreeEntry:
    """An edit wins over a deletion. Of a file that has no fields, upstream's version wins."""
    from soda_state.trackers.merge_jsonl import merge_jsonl
    from soda_state.trackers.sudocode.merge.git_driver import merge_file

    if ours in (old, theirs) or not ours.is_file:
        return theirs
    if not theirs.is_file:
        return ours
    if not theirs.path.endswith((".jsonl", ".json", ".md")):
        return theirs
    base, own, new = (
        repository.read("cat-file", "blob", entry.object) if entry.is_file else b""
        for entry in (old, ours, theirs)
    )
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
    return theirs._replace(object=os.fsdecode(blob).strip())
