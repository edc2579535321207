"""Moving a checkout from one commit to another, all or nothing.

The files change first, then the index, then the ref, all under the index's lock. An interrupted
move is rolled back if the ref has not moved, and completed if it has.

`git merge --ff-only` and `git switch` cannot serve. They free the index before they move the ref,
so a person's commit could take our files as its own, and they run their `post-` hook at once,
which would hold up the writer.
"""

import os
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.errors import Busy, Failed, Rejected
from soda_state.git import plain_commit
from soda_state.git.checkout import Checkout, as_input, is_limit_of_process, refusal_over
from soda_state.git.index import LockedIndex, PrivateIndex
from soda_state.git.runner import WriterRunner
from soda_state.git.status import (
    LINK,
    NO_FILE,
    SUBMODULE,
    Change,
    Status,
    TreeEntry,
    changes_between,
    read_status,
)
from soda_state.system import faults, files, processes
from soda_state.system.processes import Finished

FILES_PER_STEP, _MAX_STEPS = 100, 50
_RESERVE_BYTES, _RESERVE_BYTES_PER_FILE = 2**20, 512
_CANNOT_WRITE = b"error: unable to write file"
_IN_ENGLISH = {"LANGUAGE": "C"}  # For the runs of git whose messages we read.


class Move(msgspec.Struct):
    old: str | None
    new: str
    source: str  # The tree of `old`, but like `new` in each file that is to be left alone.
    left: list[Change] = []  # The changes that reach the index, but not the working files.
    size: int = 0  # How many files change.
    submodules: list[bytes] = []  # Those whose commit changes.
    branch: str | None = None  # The one that the checkout is on, before the move.


def changes_to_leave(changes: list[Change], leave_alone: Container[str]) -> list[Change]:
    """A symbolic link is never left alone, because only git knows how to write one safely."""
    return [c for c in changes if c.path in leave_alone and LINK not in (c.old.mode, c.new.mode)]


def prepare(index: LockedIndex, new: str, leave_alone: Container[str]) -> tuple[Move, PrivateIndex]:
    """Check that nobody's work is in the way. Nothing changes.

    The working files in `leave_alone` will not be touched, and only their index entries move.
    """
    runner = index.runner
    runner.require_finished()
    plain_commit.repair_index(index)
    status = read_status(runner)
    changes = changes_between(runner, status.head, new)
    left = changes_to_leave(changes, leave_alone)
    alone = [c.new for c in (*left, *(c for c in changes if status.staged.get(c.path) == c.new))]
    _refuse_overwriting(runner, status, changes, {entry.path for entry in alone})
    source, private = status.head or runner.empty_tree, index.copy()
    if alone:
        tree = index.empty()
        tree.run("read-tree", source)
        tree.put(alone)
        source = tree.write_tree()
        private.put(alone)
        private.skip_absent(alone)
    private.refresh()
    # Git knows of more, such as edits to a file that it was told to assume unchanged.
    dry_run = runner.attempt("read-tree", "-m", "-u", "--dry-run", source, new, env=private.env)
    if dry_run.status != 0:
        raise _in_the_way(runner, dry_run)
    submodules = [os.fsencode(c.path) for c in changes if c.new.mode == SUBMODULE]
    return Move(status.head, new, source, left, len(changes), submodules, status.branch), private


def apply(
    index: LockedIndex,
    move: Move,
    private: PrivateIndex,
    move_ref: Callable[[], object],
    has_moved: Callable[[], bool],
) -> None:
    runner = index.runner
    reserve = index.scratch / "reserve"  # It leaves room to undo a move that fills the disk.
    reserve.write_bytes(bytes(_RESERVE_BYTES + _RESERVE_BYTES_PER_FILE * move.size))
    try:
        _write_files(index, move, private)
        faults.point("git.files_moved")
        index.install(private)
        move_ref()
    except BaseException:
        reserve.unlink()
        processes.wait_for_orphan(runner.ctx.project.child_record)  # It may yet move the ref.
        if not has_moved():
            undo(index, move)
        raise
    reserve.unlink()
    plain_commit.guard_move(index, move.old, move.new)
    _update_submodules(runner, move)


def finish(index: LockedIndex, move: Move) -> None:
    """After a crash, complete a move whose ref was updated."""
    index.catch_up({change.path for change in changes_between(index.runner, move.old, move.new)})
    _update_submodules(index.runner, move)


def undo(index: LockedIndex, move: Move) -> None:
    """Roll back a move whose ref was not updated. A file that was edited since is kept."""
    runner = index.runner
    changes = changes_between(runner, move.source, move.new)
    if (head := runner.find_commit("HEAD")) != move.old:
        if head is None:
            return
        # Git moves HEAD after it frees the index. The files that it changed are now its own.
        theirs = {change.path for change in changes_between(runner, move.old, head)}
        changes = [change for change in changes if change.path not in theirs]
    remove_written(index, changes)
    real, ours = PrivateIndex(runner, index.real), {c.new for c in (*changes, *move.left)}
    staged = [c.old for c in real.staged(head or runner.empty_tree) if c.new in ours]
    private = index.copy() if staged else real  # A full disk may have no room for a copy.
    private.put(staged)
    lost = [c.path for c in changes if c.old.is_file and not os.path.lexists(runner.path / c.path)]
    try:
        # It overwrites nothing, and fails for a file that a sparse checkout leaves out.
        git = _write(
            runner, private, changes, "checkout-index", "-q", "-z", "--stdin", stdin=as_input(lost)
        )
        if _CANNOT_WRITE in git.stderr:
            runner.output_of(git, "checkout-index")
    except Busy:
        raise
    except Failed as error:
        names, details = refusal_over(lost)
        message = f"{error} Then bring back these files with `git restore`: {names}."
        raise Failed(error.code, message, details) from error
    finally:
        if staged:
            index.install(private)
    if staged and runner.is_sparse:  # `put` has brought the entries outside it inside.
        private = index.copy()
        runner.attempt("sparse-checkout", "reapply", env=private.env)
        index.install(private)


def remove_written(index: LockedIndex, changes: list[Change]) -> None:
    """Remove the files that git wrote for these changes, or had begun to."""
    runner = index.runner
    for change in changes:
        if change.new.mode == SUBMODULE != change.old.mode:
            with suppress(OSError):
                (runner.path / change.path).rmdir()
    present = [change for change in changes if _is_file(runner.path / change.path)]
    untouched = index.matching(change.old for change in present)
    written = index.matching(change.new for change in present)
    for change in present:
        if change.path in untouched:
            continue
        if change.path in written or _save_if_torn(runner, *change):
            (runner.path / change.path).unlink()
            with suppress(OSError):
                for folder in Path(change.path).parents[:-1]:
                    (runner.path / folder).rmdir()
    faults.point("git.files_removed")


def _write_files(index: LockedIndex, move: Move, private: PrivateIndex) -> None:
    """Git checks every file for edits before it writes any. Small steps keep that window short."""
    runner, current = index.runner, move.source
    changes = changes_between(runner, move.source, move.new)
    for tree in (*_steps(index, move.source, changes), move.new):
        git = _write(runner, private, changes, "read-tree", "-m", "-u", current, tree)
        if b"not uptodate" in git.stderr or b"would be overwritten" in git.stderr:
            raise _in_the_way(runner, git)
        runner.output_of(git, "read-tree")
        current = tree


def _write(
    runner: WriterRunner,
    private: PrivateIndex,
    changes: list[Change],
    *args: str,
    stdin: bytes = b"",
) -> Finished:
    """Run a git that writes working files. On a full disk it leaves torn ones, which we remove."""
    git = runner.attempt(*args, stdin=stdin, env={**private.env, **_IN_ENGLISH})
    for change in changes:
        if b"%s %s\n" % (_CANNOT_WRITE, os.fsencode(change.path)) in git.stderr:
            (runner.path / change.path).unlink(missing_ok=True)
    return git


def _steps(index: LockedIndex, source: str, changes: list[Change]) -> Iterator[str]:
    """Trees on the way to the new commit. Attributes change first, and then deletions make room."""
    if len(changes) <= 2 * FILES_PER_STEP:
        return
    entries = [change.new for change in changes]
    entries.sort(key=lambda e: (not e.path.endswith(".gitattributes"), e.mode != NO_FILE))
    size, tree = max(FILES_PER_STEP, len(entries) // _MAX_STEPS), index.empty()
    tree.run("read-tree", source)
    for start in range(0, len(entries) - size, size):
        tree.put(entries[start : start + size])
        yield tree.write_tree()


def _in_the_way(checkout: Checkout, git: Finished) -> Rejected:
    if is_limit_of_process(git):
        checkout.output_of(git, "read-tree")
    message = f"Work in {checkout.path} is in the way. Commit it. {git.error_text}"
    return Rejected("uncommitted_work", message)


def _update_submodules(runner: WriterRunner, move: Move) -> None:
    """Where `submodule.recurse` asks for it. The move stands, whatever becomes of this."""
    if not move.submodules or not runner.is_set("submodule.recurse"):
        return
    paths = [f":(literal){os.fsdecode(path)}" for path in move.submodules]
    git = runner.attempt("submodule", "update", "--checkout", "--recursive", "--no-fetch", *paths)
    if git.status != 0:
        runner.ctx.warn(
            f"A submodule in {runner.path} is still at its old commit. Run `git submodule update` "
            "there before you commit with all."
        )


def _save_if_torn(checkout: Checkout, *versions: TreeEntry) -> bool:
    """Whether the file looks like git's partial write of one of these versions.

    One that ends with a whole line is more likely a person's, and stays. Of any other, a copy
    is kept, since it may be a person's too.
    """
    file = checkout.path / versions[0].path
    if file.is_symlink() or (content := file.read_bytes()).endswith(b"\n"):
        return False
    wholes = (checkout.content_of(v.path, v.object) for v in versions if v.is_file)
    if not any(whole.startswith(content) for whole in wholes):
        return False
    copy = checkout.shared_folder / "soda-state-saved" / os.urandom(4).hex() / file.name
    copy.parent.mkdir(parents=True)
    files.replace(copy, content)
    checkout.ctx.warn(f"{file} seemed half written by git, and was replaced. Its copy is {copy}.")
    return True


def _is_file(path: Path) -> bool:
    """A symlink counts as a file, but a path through one does not."""
    is_beyond_link = os.path.realpath(path.parent) != str(path.parent)
    return not is_beyond_link and (path.is_symlink() or path.is_file())


def _refuse_overwriting(
    checkout: Checkout, status: Status, changes: list[Change], left_alone: set[str]
) -> None:
    moving = [change for change in changes if change.path not in left_alone]
    tracked = {change.path for change in moving if change.old.mode != NO_FILE}
    edited = {*status.staged, *status.unstaged}
    at_risk = {*status.conflicted, *(change.path for change in moving if change.path in edited)}
    for change in moving:
        if change.old.mode in (NO_FILE, SUBMODULE) and change.new.mode != NO_FILE:
            at_risk.update(set(_files_in_the_way(checkout.path, change.new)) - tracked)
    at_risk -= _renamed_in_case(checkout.path, at_risk - edited, tracked)
    if at_risk:
        names, details = refusal_over(at_risk)
        raise Rejected(
            "uncommitted_work",
            f"This would overwrite uncommitted or ignored files in {checkout.path}: {names}. "
            "Commit them or move them away, then try again.",
            details,
        )


def _renamed_in_case(top: Path, found: set[str], tracked: set[str]) -> set[str]:
    """Where names ignore case, as on macOS, a tracked `readme` is also found as `README`."""
    by_folded = {path.casefold(): path for path in tracked}
    return {
        path
        for path in found - tracked
        if (old := by_folded.get(path.casefold()))
        and files.inode(top / old) == files.inode(top / path) is not None
    }


def _files_in_the_way(top: Path, entry: TreeEntry) -> Iterator[str]:
    """The files that git would remove to make room. It removes ignored ones without warning."""
    for place in (*reversed(Path(entry.path).parents[:-1]), Path(entry.path)):
        if (top / place).is_symlink() or (top / place).is_file():
            yield str(place)
            return
    if entry.is_file:
        for folder, folders, names in os.walk(top / entry.path):
            links = [name for name in folders if Path(folder, name).is_symlink()]
            yield from (str(Path(folder, name).relative_to(top)) for name in (*names, *links))
