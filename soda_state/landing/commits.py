"""Making commits in an attempt's worktree: committing its files, and merging into it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from soda_state.commands.git import CommitFiles
from soda_state.commands.tasks import Task
from soda_state.errors import Failed, Rejected
from soda_state.git import commit_paths, hooks
from soda_state.git.checkout import HEADS, as_input
from soda_state.git.status import read_status
from soda_state.landing.candidate import CommitObject, read_commit, tracker_paths, with_trailers
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree
from soda_state.system import faults
from soda_state.trackers.merge_jsonl import merge_jsonl

_COMMIT = ("commit", "--quiet", "--cleanup=whitespace", "--file=-")


def commit_message(text: str | None, task: Task, actor: str, reviewer: str | None = None) -> str:
    trailers = {"Task": task.id, "Actor": actor, "Reviewed-by": reviewer}
    return with_trailers(text or " ".join(task.title.split()), trailers)


def commit_worktree(worktree: LastingWorktree, attempt: AttemptRow, message: str) -> CommitObject:
    """Commit all its files, the tracker's too, and give the tip of the attempt's branch."""
    ctx = worktree.ctx
    if (held := worktree.held_branch()) != attempt.branch:
        problem = "is gone. Move it back, or run"
        if held:
            problem = "holds another attempt, as it may after a restore. Run"
        raise Failed(
            "bad_checkout",
            f"The worktree {worktree.path} {problem} `soda-state task begin` to make it again "
            "from what was committed.",
        )
    ctx.report("Committing")
    worktree.wait_for_git()
    if not _commit_directly(worktree, attempt.branch, message):
        _require_on_branch(worktree, attempt.branch)
        code = CommitFiles(message, all=True, branch=attempt.branch, worktree=str(worktree.path))
        has_committed = ctx.call(code).commit is not None
        _commit_tracker_files(worktree, message, amend=has_committed)
    faults.point("attempt.committed")
    return read_commit(worktree, HEADS + attempt.branch)


def merge_into_worktree(
    worktree: LastingWorktree, other: str, *, squash: bool = False
) -> list[str]:
    """Merge without committing, and give the files that are left with conflict markers.

    A squash brings in an earlier attempt's work, and any other merge brings in the target.
    """
    how = ("--squash", "--ff") if squash else ("--no-commit", "--no-ff")
    git = worktree.attempt("merge", "--quiet", "--no-overwrite-ignore", *how, other)
    if git.status == 0:
        return []
    conflicts, trackers = read_status(worktree).conflicted, tracker_paths(worktree)
    if not conflicts:
        worktree.output_of(git, "merge")
    for path in conflicts:
        if path in trackers:
            _settle_tracker_file(worktree, path, work_is_theirs=squash)
    return [path for path in conflicts if path not in trackers]


def _settle_tracker_file(worktree: LastingWorktree, path: str, *, work_is_theirs: bool) -> None:
    """Keep both sides' edits to a tracker's file, and the attempt's where they clash.

    Taking one side whole would drop the attempt's edits, or make it seem to undo the target's.
    """
    base, ours, theirs = (worktree.ask("cat-file", "blob", f":{n}:{path}").stdout for n in "123")
    work, target = (theirs, ours) if work_is_theirs else (ours, theirs)
    if path.endswith(".jsonl"):
        (worktree.path / path).write_bytes(merge_jsonl(base, work, target)[0])
    elif work and target:
        with tempfile.TemporaryDirectory(prefix="soda-merge-") as folder:
            versions = {f"{folder}/work": work, f"{folder}/base": base, f"{folder}/target": target}
            for name, content in versions.items():
                Path(name).write_bytes(content)
            merged = worktree.read("merge-file", "--stdout", "--ours", *versions)
        (worktree.path / path).write_bytes(merged)
    # Where one side has deleted the file, git has left the other side's version in place.
    _stage(worktree, [path])


def _require_on_branch(worktree: LastingWorktree, branch: str) -> None:
    """Agents often make a branch of their own, out of habit."""
    if not worktree.unfinished() and (current := worktree.branch()) != branch:
        raise Rejected(
            "wrong_status",
            f"The worktree {worktree.path} has left its attempt's branch. There, run `git switch "
            f"{branch}`, then `git merge {current or worktree.find_commit('HEAD')}` if you have "
            "committed since, and try again.",
        )


def _commit_directly(worktree: LastingWorktree, branch: str, message: str) -> bool:
    """Nobody else commits here, so the plain case needs no writer, and far fewer runs of git.

    False leaves it to `git.commit`, which knows what to do about hooks, merges and the rest.
    """
    if worktree.unfinished() or hooks.may_have_any(worktree):
        return False
    status = read_status(worktree)
    paths = commit_paths.select_all(worktree, status, ())
    if status.branch != branch or paths != status.uncommitted or status.conflicted:
        return False
    if any(_has_marker(worktree.path / path) for path in paths):
        return False
    if not paths:
        return True
    changed = paths.intersection([*status.unstaged, *status.untracked])
    hooks.check_filters(worktree, changed, "clean", {})
    _stage(worktree, changed)
    return worktree.attempt(*_COMMIT, stdin=message.encode()).status == 0


def _commit_tracker_files(worktree: LastingWorktree, message: str, *, amend: bool) -> None:
    """`git.commit` leaves these out. They need no hooks, as no candidate takes them."""
    trackers = tracker_paths(worktree)
    if paths := [path for path in read_status(worktree).uncommitted if path in trackers]:
        _stage(worktree, paths)
        how = ("commit", "--quiet", "--amend", "--no-edit") if amend else _COMMIT
        worktree.run("-c", "core.hooksPath=/dev/null", *how, stdin=message.encode())


def _stage(worktree: LastingWorktree, paths: Iterable[str]) -> None:
    update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    worktree.run(*update, stdin=as_input(sorted(paths)))


def _has_marker(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return any(line.startswith((b"<<<<<<<", b">>>>>>>")) for line in file)
