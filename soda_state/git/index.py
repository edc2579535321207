"""Changing an index all or nothing: git works on a private copy, while we hold the real lock."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from os.path import lexists
from pathlib import Path

from soda_state.git import checkout_locks, index_lock, plain_merge
from soda_state.git.checkout import as_input, fields
from soda_state.git.runner import GitRunner, WriterRunner
from soda_state.git.status import Change, TreeEntry, parse_changes
from soda_state.system import faults, files

_REFRESH = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


class PrivateIndex:
    def __init__(self, runner: GitRunner, path: Path) -> None:
        self.path = path
        self.env = {"GIT_INDEX_FILE": str(path)}
        self._runner = runner

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        return self._runner.run(*args, stdin=stdin, env=self.env)

    def read(self, *args: str) -> bytes:
        return self._runner.read(*args, env=self.env)

    def staged(self, tree: str) -> list[Change]:
        """How this index differs from a tree."""
        raw = self.read("diff-index", "--cached", "-z", "--ignore-submodules=none", tree, "--")
        return parse_changes(raw)

    def put(self, entries: Iterable[TreeEntry]) -> None:
        """Add, replace or remove entries, whatever the files hold."""
        if lines := as_input(f"{entry.mode} {entry.object}\t{entry.path}" for entry in entries):
            self.run("update-index", "-z", "--index-info", stdin=lines)

    def add(self, paths: Iterable[str]) -> None:
        """Stage these files as they are now."""
        if lines := as_input(paths):
            self.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=lines)

    def skip_absent(self, entries: Iterable[TreeEntry]) -> None:
        """Mark the entries that `put` added outside a sparse checkout, lest they look deleted."""
        runner = self._runner
        if runner.is_sparse:
            absent = (e.path for e in entries if e.is_file and not lexists(runner.path / e.path))
            if lines := as_input(absent):
                self.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=lines)

    def refresh(self) -> None:
        self.run(*_REFRESH)

    def write_tree(self) -> str:
        return self.run("write-tree").decode().strip()


@contextmanager
def scratch_index(runner: GitRunner) -> Iterator[PrivateIndex]:
    # After an error git may still write there, and a failed clean-up would hide that error.
    with tempfile.TemporaryDirectory(prefix="soda-index-", ignore_cleanup_errors=True) as folder:
        yield PrivateIndex(runner, Path(folder, "index"))


def tree_with(runner: GitRunner, tree: str, entries: Iterable[TreeEntry]) -> str:
    """The tree with these entries added, replaced or removed."""
    with scratch_index(runner) as index:
        index.run("read-tree", tree)
        index.put(entries)
        return index.write_tree()


def copy_index(runner: GitRunner, path: Path) -> PrivateIndex:
    with suppress(FileNotFoundError):
        shutil.copy2(runner.own_folder / "index", path)  # Git trusts entries by the index's mtime.
    return PrivateIndex(runner, path)


class LockedIndex:
    """A checkout's real index, with a scratch folder for the copies that may replace it."""

    def __init__(self, runner: WriterRunner, scratch: Path) -> None:
        self.runner, self.scratch = runner, scratch
        self.real = runner.own_folder / "index"
        self._names = (scratch / f"index-{number}" for number in count())

    def empty(self) -> PrivateIndex:
        return PrivateIndex(self.runner, next(self._names))

    def copy(self) -> PrivateIndex:
        return copy_index(self.runner, next(self._names))

    def install(self, private: PrivateIndex) -> None:
        faults.point("git.before_index")
        if private.path.exists():
            private.path.replace(self.real)
            files.sync_folder(self.real.parent)
        faults.point("git.index_installed")

    def catch_up(self, paths: Collection[str], commit: str = "HEAD") -> None:
        """Make these paths match the commit. Other staged changes stay staged."""
        private = self.copy()
        entries = [change.old for change in private.staged(commit) if change.path in paths]
        private.put(entries)
        private.skip_absent(entries)
        # A refresh only saves later work, and may need a filter that runs only in the caller.
        self.runner.attempt(*_REFRESH, env=private.env)
        self.install(private)

    def matching(self, entries: Iterable[TreeEntry]) -> set[str]:
        """The paths whose files hold just what these entries say."""
        wanted, private = [entry for entry in entries if entry.is_file], self.empty()
        if not wanted:
            return set()
        private.put(wanted)
        private.refresh()
        different = fields(private.read("diff-files", "--name-only", "-z"))
        return {entry.path for entry in wanted}.difference(different)


@contextmanager
def locked_index(runner: WriterRunner) -> Iterator[LockedIndex]:
    with checkout_locks.files_lock(runner):
        try:
            index_lock.take(runner.ctx.project, runner.path)
            scratch = index_lock.scratch(runner.ctx.project, runner.own_folder)
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            yield LockedIndex(runner, scratch)
            # A merge that began meanwhile may have read the old HEAD, and would reset the files to
            # it. Let it fail on our lock instead.
            plain_merge.wait_for(runner.path)
        finally:
            index_lock.release(runner.ctx.project)
