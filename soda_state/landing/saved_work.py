"""Unlanded work as commits, and the refs under `refs/soda/saved/` that keep them."""

import shutil
from collections.abc import Iterator, Mapping

from soda_state.errors import Failed
from soda_state.git.build_commit import own_identity
from soda_state.git.checkout import HEADS, as_input, refusal_over
from soda_state.git.index import scratch_index
from soda_state.git.runner import GitRunner
from soda_state.git.status import TreeEntry, hidden_edits, read_status
from soda_state.landing import stray_work, unwanted
from soda_state.landing.candidate import read_commit
from soda_state.landing.rows import SAVED, AttemptRow
from soda_state.landing.worktree import LastingWorktree

_JOINS_HISTORY = "Keep earlier saved work"


def snapshot(worktree: LastingWorktree) -> str:
    """A commit of the files as they are, or HEAD if nothing has changed.

    It leaves out caches and ignored files, and warns of work that no commit here can hold.
    """
    merging = "MERGE_HEAD" if worktree.unfinished() == "merge" else None
    with scratch_index(worktree) as index:
        try:
            status, hidden = read_status(worktree), hidden_edits(worktree)
            shutil.copy2(worktree.own_folder / "index", index.path)
        except Failed:  # A crash can leave the index empty, and the files are what counts.
            index.run("read-tree", "HEAD")
            status, hidden = read_status(worktree, env=index.env), []
            index.skip_absent(TreeEntry("100644", "", path) for path in status.missing)
            status = read_status(worktree, env=index.env)
        if stray := stray_work.in_other_repositories(worktree, status):
            worktree.ctx.warn(
                f"Work in {refusal_over(stray)[0]} in {worktree.path} cannot be saved or handed "
                "over, because it is in a submodule or a repository of its own."
            )
        caches = unwanted.caches(worktree, status.untracked, status.head or worktree.empty_tree)
        paths = {path for path in status.uncommitted.difference(caches) if not path.endswith("/")}
        if status.head and not (paths or hidden or merging):
            return status.head
        reveal(worktree, hidden, index.env)
        index.add(sorted({*paths, *hidden}))
        tree = index.write_tree()
    return make_commit(worktree, tree, status.head, merging)


def reveal(worktree: GitRunner, paths: list[str], env: Mapping[str, str] | None = None) -> None:
    """Make git stop overlooking these files."""
    for option in ("--no-assume-unchanged", "--no-skip-worktree") if paths else ():
        worktree.run("update-index", option, "-z", "--stdin", stdin=as_input(paths), env=env)


def save_commit(repository: GitRunner, ref: str, commit: str) -> str:
    """Add a version to the ref, unless it holds that commit already, and give the ref's tip."""
    while True:
        new, old = commit, repository.find_commit(ref)
        if old and not repository.is_ancestor(old, commit):
            if repository.is_ancestor(commit, old):
                return old
            new = make_commit(repository, f"{commit}^{{tree}}", commit, old, message=_JOINS_HISTORY)
        git = repository.attempt("update-ref", "--create-reflog", ref, new, old or "")
        if git.status == 0 or repository.find_commit(ref) == old:
            repository.output_of(git, "update-ref")
            return new


def save_branch(repository: GitRunner, attempt: AttemptRow, tip: str) -> None:
    """Save a branch before its deletion. Its own ref keeps it from hiding the saved files."""
    save_commit(repository, attempt.commits_ref, tip)
    if repository.find_commit(attempt.saved_ref) is None:
        save_commit(repository, attempt.saved_ref, tip)


def versions(repository: GitRunner, tip: str) -> Iterator[str]:
    """The commits that were saved to a ref, newest first.

    The commits that only join two versions are left out, because merging one of those would undo
    the older version's changes.
    """
    while (commit := read_commit(repository, tip)).message.strip() == _JOINS_HISTORY:
        newer, tip = commit.parents
        yield newer
    yield tip


def has_ref(repository: GitRunner, commit: str) -> bool:
    """Whether a branch or saved work holds the commit."""
    return bool(repository.read("for-each-ref", "--count=1", f"--contains={commit}", HEADS, SAVED))


def make_commit(
    repository: GitRunner, tree: str, *parents: str | None, message: str = "Save unlanded work"
) -> str:
    options = [word for parent in parents if parent for word in ("-p", parent)]
    made = repository.run("commit-tree", *options, "-m", message, tree, env=own_identity())
    return made.decode().strip()
