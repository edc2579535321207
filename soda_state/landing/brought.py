"""What a landing would bring to its target: its commits, and the changes that they add up to."""

from collections.abc import Iterable
from typing import NamedTuple

from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.runner import GitRunner
from soda_state.git.status import Change, TreeEntry, parse_changes
from soda_state.landing import upstream
from soda_state.landing.candidate import CommitObject, read_commit
from soda_state.landing.rows import AttemptRow

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none")


class BroughtCommit(NamedTuple):
    commit: CommitObject
    committer_email: str
    changes: list[Change]  # For a merge, only the files that differ from every parent.


class Brought(NamedTuple):
    head: CommitObject
    commits: list[BroughtCommit]
    changes: list[Change]
    merged: str | None = None  # For a merge of upstream, the tree that `changes` start from.


def read_brought(repository: GitRunner, work: AttemptRow, head: str) -> Brought:
    """A single commit, which is what most landings bring, takes one run of git."""
    assert work.base is not None
    theirs = upstream.commit_for(repository, work)
    log = repository.log(
        "%H %P%n%ce%n%B",
        *(*_RAW, "-c", "--root", "--topo-order", "--no-relative", "--no-notes", "--ignore-missing"),
        *(head, "--not", work.base, HEADS + work.target, *filter(None, [theirs])),
    )
    commits = _parse_log(log)
    if not commits:
        return Brought(read_commit(repository, head), [], [])
    tip = commits[0].commit
    if theirs and repository.is_ancestor(theirs, tip.id):
        start = repository.line("merge-base", HEADS + work.target, tip.id)
        merged = upstream.merged_by_git(repository, work.target, start, theirs)
        diff = repository.read("diff-tree", "-r", *_RAW, merged, tip.id)
        return Brought(tip, commits, parse_changes(diff), merged)
    if len(commits) == 1 and len(tip.parents) < 2:
        return Brought(tip, commits, commits[0].changes)
    ids = {one.commit.id for one in commits}
    forks = sorted({parent for one in commits for parent in one.commit.parents} - ids)
    if len(forks) > 1:
        forks = repository.line("merge-base", "--independent", *forks).split()
    fork = forks[0] if forks else repository.empty_tree
    diff = repository.read("diff-tree", "-r", *_RAW, fork, tip.id)
    return Brought(tip, commits, parse_changes(diff))


def read_blobs(repository: Checkout, entries: Iterable[TreeEntry]) -> dict[str, bytes]:
    """The files' contents by their objects' ids, in at most one run of git."""
    return repository.read_blobs(entry.object for entry in entries if entry.is_file)


def _parse_log(records: list[str]) -> list[BroughtCommit]:
    commits: list[BroughtCommit] = []
    remaining = iter(records)
    for record in remaining:
        record = record.lstrip("\n")
        if record.startswith(":"):
            # There is a colon for each parent. Each of them has a mode and an id, as has the file.
            count, words, path = record.count(":"), record.lstrip(":").split(" "), next(remaining)
            old = TreeEntry(words[0], words[count + 1], path)
            new = TreeEntry(words[count], words[2 * count + 1], path)
            commits[-1].changes.append(Change(old, new))
        elif record:
            ids, email, message = record.split("\n", 2)
            id, *parents = ids.split()
            commits.append(BroughtCommit(CommitObject(id, parents, message), email, []))
    return commits
