"""Making commits in an attempt's worktree: committing its files, and merging into it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Protocol

from soda_state.commands.tasks import Task
from soda_state.errors import Failed, Rejected
from soda_state.git import hooks
from soda_state.git.checkout import HEADS, as_input
from soda_state.git.status import Status, read_status
from soda_state.landing.candidate import fit_for, tracker_paths, with_trailers
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree
from soda_state.system import faults
from soda_state.trackers.merge_jsonl import merge_jsonl

# What is merged here is the target, or our own saved work, and neither needs a signature.
MERGE = ("merge", "--quiet", "--no-overwrite-ignore", "--no-verify-signatures")


class OnBranch(Protocol):
    """An attempt, as far as a clone on another machine knows it too."""

    branch: str
    target: str
    base: str | None


def commit_message(
    db: Connection, text: str | None, task: Task, work: AttemptRow, reviewer: str | None = None
) -> str:
    trailers = {"Task": task.id, "Actor": work.actor, "Reviewed-by": reviewer}
    return fit_for(db, work.target, with_trailers(text or " ".join(task.title.split()), trailers))


def begin_commit(worktree: LastingWorktree, attempt: OnBranch) -> Status:
    """Put the worktree on its attempt's branch, and give its status as it was found."""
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
    worktree.require_finished(but="merge")
    status = read_status(worktree, "--ignore-submodules=dirty")
    if status.branch != attempt.branch:
        _return_to_branch(worktree, attempt, status.head)
    return status


def commit_paths(worktree: LastingWorktree, status: Status, paths: set[str], message: str) -> bool:
    """Commit these files, with all that is staged, and end any merge. False if there was nothing.

    Nobody else commits here, so this is a plain `git commit` and needs no writer.
    """
    paths = {path for path in paths if not path.endswith("/")}
    if not (paths or worktree.unfinished()):
        return False
    if changed := paths.intersection([*status.unstaged, *status.untracked]):
        if hooks.may_have_attributes(worktree, changed):
            hooks.check_filters(worktree, changed, "clean", {})
        _stage(worktree, changed)
    try:
        return commit_index(worktree, message)
    except Failed:
        # The author's answer to a hook may be to have git ignore a new file.
        untrack(worktree, paths.intersection(status.untracked))
        raise


def commit_index(worktree: LastingWorktree, message: str) -> bool:
    commit = ("commit", "--quiet", "--cleanup=whitespace", "--file=-")
    git = worktree.attempt(*hooks.options_for(worktree), *commit, stdin=message.encode())
    if git.status == 1:
        is_empty = worktree.ask("diff-index", "--cached", "--quiet", "HEAD", "--").status == 0
        if is_empty and not worktree.unfinished():
            return False
        if hooks.may_have_any(worktree):
            raise hooks.refusal(worktree, git)
    worktree.output_of(git, "commit")
    faults.point("attempt.committed")
    return True


def untrack(worktree: LastingWorktree, paths: Iterable[str]) -> None:
    """Take files out of the index, and leave them on disk."""
    if lines := as_input(paths):
        worktree.run("update-index", "--force-remove", "-z", "--stdin", stdin=lines)


def merge_into_worktree(
    worktree: LastingWorktree, other: str, *, squash: bool = False
) -> list[str]:
    """Merge without committing, and give the files that are left with conflict markers.

    A squash brings in an earlier attempt's work, and any other merge brings in the target.
    """
    how = ("--squash", "--ff") if squash else ("--no-commit", "--no-ff")
    git = worktree.attempt(*MERGE, *how, other)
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
        with tempfile.TemporaryDirectory(
            prefix="soda-merge-", ignore_cleanup_errors=True
        ) as folder:
            versions = {f"{folder}/work": work, f"{folder}/base": base, f"{folder}/target": target}
            for name, content in versions.items():
                Path(name).write_bytes(content)
            merged = worktree.read("merge-file", "--stdout", "--ours", *versions)
        (worktree.path / path).write_bytes(merged)
    # Where one side has deleted the file, git has left the other side's version in place.
    _stage(worktree, [path])


def _return_to_branch(worktree: LastingWorktree, attempt: OnBranch, head: str | None) -> None:
    """Agents often make a branch of their own. The attempt's takes its place, and no file changes.

    Committing on that other branch instead could move one that is shared, such as the target.
    """
    ref = HEADS + attempt.branch
    tip = worktree.find_commit(ref)
    if tip and (head is None or _has_other_work(worktree, attempt, head, tip)):
        raise Rejected(
            "wrong_status",
            f"The worktree {worktree.path} has left {attempt.branch}, which has work that it "
            f"lacks. There, run `git merge {attempt.branch}` to land that too, or `git branch -D "
            f"{attempt.branch}` to drop it. Then try again.",
        )
    if head:
        worktree.run("update-ref", "-m", "soda-state: follow the worktree", ref, head)
    worktree.run("symbolic-ref", "HEAD", ref)


def _has_other_work(worktree: LastingWorktree, attempt: OnBranch, head: str, tip: str) -> bool:
    """Commits that were only rebased or cherry-picked do not count."""
    unmatched = ("--cherry-pick", "--right-only", "--no-merges", f"{head}...{tip}")
    landed = ("--ignore-missing", "--not", attempt.base or head, HEADS + attempt.target)
    return bool(worktree.read("rev-list", "--max-count=1", *unmatched, *landed, "--"))


def _stage(worktree: LastingWorktree, paths: Iterable[str]) -> None:
    update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    worktree.run(*update, stdin=as_input(sorted(paths)))
