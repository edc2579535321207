"""Building candidates: the commits that a landing or a revert would give its target.

A change is plain data, and `build` is a function of a change and a base that touches no checkout.
So any caller can build any change, on the target's tip or on top of other candidates.
"""

import os
import re
from collections.abc import Container
from itertools import takewhile
from typing import NamedTuple

from soda_state.errors import Rejected
from soda_state.git import build_commit, merging
from soda_state.git.checkout import Checkout, fields, refusal_over
from soda_state.git.index import scratch_index
from soda_state.git.runner import GitRunner
from soda_state.git.status import changes_between
from soda_state.landing import team_file
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import path_of
from soda_state.trackers.select import backend

_ENDS_IN_TRAILERS = re.compile(r"\n\n([\w-]+: .*\n)+\Z")


class CommitObject(NamedTuple):
    id: str
    parents: list[str]
    message: str


class LandingChange(NamedTuple):
    """A change that merges an attempt's work into its target."""

    attempt: AttemptRow  # The caller's own, which may be a review of the work.
    head: CommitObject
    message: str  # For the merge commit, if one is needed.
    allow_empty: bool
    squash: bool = False  # It lands as one commit with `message`, and without its own commits.
    files: int = 0  # How many it changes.
    risk: str | None = None  # For `content.report_risk`, once it has landed.


class RevertChange(NamedTuple):
    """A change that undoes landings on one target, newest first."""

    landings: list[AttemptRow]
    reason: str | None
    actor: str | None


class _MergedTree(NamedTuple):
    id: str
    conflicts: list[str]
    changes_code: bool = False
    changes_tasks: bool = False  # The change edits the tracker's files, which this tree does not.


def build(
    repository: GitRunner, change: LandingChange | RevertChange, base: str
) -> list[str] | Rejected:
    """The commits to put on top of `base`, oldest first, or why there can be none."""
    if isinstance(change, LandingChange):
        target, built = change.attempt.target, _build_landing(repository, change, base)
    else:
        target, built = change.landings[0].target, _build_revert(repository, change, base)
    if isinstance(built, Rejected):
        return built
    return team_file.refusal(repository, target, built[-1]) or built


def _build_landing(
    repository: GitRunner, landing: LandingChange, base: str
) -> list[str] | Rejected:
    """A single commit that `task.land` made lands as one commit. Anything more lands as a merge."""
    attempt, head = landing.attempt, landing.head
    assert attempt.base is not None
    if base != attempt.base and _was_rewound(repository, attempt.base, base, head.id):
        return Rejected(
            "wrong_status",
            f"{attempt.target} no longer holds {attempt.base[:12]}, where this attempt began, and "
            "landing would bring that back. In the worktree, run `git rebase --onto "
            f"{attempt.target} {attempt.base[:12]}`; then land again.",
        )
    trailers = f"\nTask: {attempt.task_id}\nActor: {attempt.actor}\n"
    is_single = head.parents == [attempt.base] and trailers in head.message and not landing.squash
    is_on_base = is_single and base == attempt.base
    if is_on_base:
        tree = _with_tasks_of(repository, base, head.id)
    else:
        tree = _merge(repository, attempt.target, base, head.id)
    if tree.conflicts:
        return _conflict(attempt, tree.conflicts)
    if not (tree.changes_code or tree.changes_tasks or landing.allow_empty):
        return Rejected(
            "no_changes",
            f"Landing {attempt.task_id} would change nothing on {attempt.target}. Edit the files "
            f"in {path_of(repository.ctx, attempt)}, or give allow_empty.",
        )
    if is_on_base and not tree.changes_tasks:
        return [head.id]
    if is_single:
        return [_commit(repository, tree.id, [base], head.message)]
    parents = [base, head.id] if tree.changes_code and not landing.squash else [base]
    return [_commit(repository, tree.id, parents, landing.message)]


def _build_revert(repository: GitRunner, revert: RevertChange, base: str) -> list[str] | Rejected:
    commits = [base]
    for landing in revert.landings:
        landed, task_id = landing.landed_commit, landing.task_id
        assert landed is not None
        if not repository.is_ancestor(landed, base):
            return Rejected(
                "wrong_status",
                f"{landing.target} no longer holds {landed[:12]}, which landed {task_id}. To open "
                "the task again, use task.reopen.",
            )
        # `merge-tree` takes no merge base before git 2.40, so both sides get `landed` as a parent.
        ours, theirs = (
            repository.line("commit-tree", "-p", landed, "-m", "Revert", f"{side}^{{tree}}")
            for side in (commits[-1], f"{landed}^")
        )
        tree = _merge(repository, landing.target, ours, theirs)
        if tree.conflicts:
            names, details = refusal_over(tree.conflicts)
            return Rejected(
                "conflict",
                f"Later work has changed what {task_id} did in {names}, so nothing was reverted. "
                "Revert that work first, or make a task of it.",
                details,
            )
        subject = read_commit(repository, landed).message.partition("\n")[0]
        text = f'Revert "{subject}"\n\nThis reverts commit {landed}.\n\n{revert.reason or ""}'
        message = with_trailers(text, {"Reverts-task": task_id, "Actor": revert.actor})
        commits.append(_commit(repository, tree.id, commits[-1:], message))
    return commits[1:]


def read_commit(checkout: Checkout, name: str) -> CommitObject:
    output = checkout.read(
        *("log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=format:%H %P%n%B"),
        *(name, "--"),
    )
    ids, _, message = output.partition(b"\n")
    id, *parents = ids.decode().split()
    return CommitObject(id, parents, os.fsdecode(message))


def with_trailers(text: str, trailers: dict[str, str | None]) -> str:
    """Git reads trailers only from the last paragraph, so ours join any that the text ends in."""
    build_commit.check_message(text)
    text = text.strip() + "\n"
    lines = "".join(f"{name}: {value}\n" for name, value in trailers.items() if value)
    return text + ("" if _ENDS_IN_TRAILERS.search(text) else "\n") + lines


def has_same_code(checkout: Checkout, one: str, other: str) -> bool:
    """Whether two commits differ in nothing but the tracker's files."""
    trackers = tracker_paths(checkout)
    return all(change.path in trackers for change in changes_between(checkout, one, other))


def tracker_paths(checkout: Checkout) -> Container[str]:
    return backend(checkout.ctx)


def _merge(repository: GitRunner, target: str, base: str, theirs: str) -> _MergedTree:
    """The tracker's files come from `base`, so a conflict in them does not count."""
    git = merging.merge_tree(repository, target, base, theirs)
    has_conflicts = git.status == 1 and bool(git.stdout)
    tree, *rest = fields(git.stdout if has_conflicts else repository.output_of(git, "merge-tree"))
    if has_conflicts:
        paths, trackers = list(takewhile(bool, rest)), tracker_paths(repository)
        if conflicts := [path for path in paths or ["renamed folders"] if path not in trackers]:
            return _MergedTree(tree, conflicts)
    return _with_tasks_of(repository, base, tree)


def _with_tasks_of(repository: GitRunner, base: str, tree: str) -> _MergedTree:
    """The tree, with the tracker's files put back as `base` has them."""
    changes, trackers = changes_between(repository, base, tree), tracker_paths(repository)
    put_back = [change.old for change in changes if change.path in trackers]
    if put_back:
        with scratch_index(repository) as index:
            index.run("read-tree", tree)
            index.put(put_back)
            tree = index.run("write-tree").decode().strip()
    return _MergedTree(tree, [], len(changes) > len(put_back), changes_tasks=bool(put_back))


def _commit(repository: GitRunner, tree: str, parents: list[str], message: str) -> str:
    return build_commit.commit_tree(repository, tree, parents, os.fsencode(message))


def _was_rewound(repository: GitRunner, began_at: str, base: str, head: str) -> bool:
    return not repository.is_ancestor(began_at, base) and repository.is_ancestor(began_at, head)


def _conflict(attempt: AttemptRow, paths: list[str]) -> Rejected:
    names, details = refusal_over(paths)
    way_out = "Your worktree now has conflict markers there. Resolve them, and land again."
    if attempt.review_of:
        way_out = "Send it back with `soda-state task request-changes`."
    message = f"{attempt.task_id} conflicts with {attempt.target} in {names}. {way_out}"
    return Rejected("conflict", message, details)
