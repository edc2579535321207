"""Building candidates: the commits that a landing or a revert would give its target.

A change is plain data, and `build` is a function of a change and a base that touches no checkout.
So any caller can build any change, on the target's tip or on top of other candidates.
"""

import os
import re
from collections.abc import Callable, Container, Mapping
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from soda_state.errors import Rejected
from soda_state.forges.text import defused
from soda_state.git import build_commit, merging
from soda_state.git.checkout import HEADS, Checkout, refusal_over
from soda_state.git.index import tree_with
from soda_state.git.runner import CallerRunner, GitRunner
from soda_state.git.status import changes_between
from soda_state.landing import landed, team_file
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree, path_of
from soda_state.trackers.merge_commits import with_tasks_merged
from soda_state.trackers.select import backend

_ENDS_IN_TRAILERS = re.compile(r"\n\n([\w-]+: .*\n)+\Z")

_Commit = Callable[[str, list[str], str], str]  # Makes one from a tree, parents and a message.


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
    upstream: str | None = None  # The commit that its task was to merge, which stays a parent.


class RevertChange(NamedTuple):
    """A change that undoes landings on one target, newest first, each with one commit."""

    landings: list[AttemptRow]
    messages: list[str]
    force: bool = False  # It may change what is protected.


class MergeChange(NamedTuple):
    """A change that merges a commit from upstream into a target."""

    target: str
    upstream: str
    message: str


AnyChange = LandingChange | RevertChange | MergeChange


class MergedTree(NamedTuple):
    id: str
    conflicts: list[str]
    changes_code: bool = False
    changes_tasks: bool = False  # The change edits the tracker's files, which this tree does not.


def build(
    repository: GitRunner,
    change: AnyChange,
    base: str,
    author: Mapping[str, str],
) -> list[str] | Rejected:
    """The commits to put on top of `base`, oldest first, or why there can be none.

    `author` has git's variables for the change's owner, who need not be the one that builds it.
    """
    commit = partial(_commit, repository, author)
    if isinstance(change, LandingChange):
        target, built = change.attempt.target, _build_landing(repository, change, base, commit)
    elif isinstance(change, MergeChange):
        target, built = change.target, _build_merge(repository, change, base, commit)
    else:
        target, built = change.landings[0].target, _build_revert(repository, change, base, commit)
    if isinstance(built, Rejected):
        return built
    return team_file.refusal(repository, target, built[-1]) or built


def with_accepted_message(worktree: LastingWorktree, landing: LandingChange) -> LandingChange:
    """A merge's message goes through the `commit-msg` hook here, in its author's own process."""
    if _is_single(landing):
        return landing
    runner = worktree if worktree.exists() else CallerRunner(worktree.ctx, worktree.ctx.root)
    message = build_commit.accepted_message(runner, os.fsencode(landing.message))
    return landing._replace(message=os.fsdecode(message))


def plan_revert(repository: GitRunner, landings: list[AttemptRow], why: str | None) -> RevertChange:
    present = landed.present_commits(repository, landings)
    messages = []
    for landing in landings:
        if (commit := present[landing.id]) is None:
            raise _no_longer_there(landing)
        subject = read_commit(repository, commit).message.partition("\n")[0]
        body = f"\n\nThis reverts commit {commit}.\n\n{why or ''}"
        trailers = {"Reverts-task": landing.task_id, "Actor": repository.ctx.actor}
        # A hook may refuse git's own form, as one for Conventional Commits does.
        subjects = (f'Revert "{subject}"', f"revert: {subject}", subject)
        texts = (with_trailers(one + body, trailers) for one in subjects)
        forms = [os.fsencode(fit_for(repository.ctx.db, landing.target, text)) for text in texts]
        messages.append(os.fsdecode(build_commit.accepted_message(repository, *forms)))
    return RevertChange(landings, messages)


def commit_to_merge(repository: GitRunner, attempt: AttemptRow, base: str, head: str) -> str:
    """`base`, unless the target was rebased or rewound, and lost commits that `head` holds.

    Merging would bring those back. A stand-in with `base`'s files has them as ancestors, so that a
    merge with it takes only the attempt's own changes. It is the same commit each time, so that a
    conflict which was resolved against it stays resolved.
    """
    began = attempt.base
    assert began is not None
    if began == base or repository.is_ancestor(began, base):
        return base
    if not repository.is_ancestor(began, head):
        return base
    # The attempt may have merged a later tip of the target before that was rewritten.
    later = repository.find("merge-base", "--fork-point", HEADS + attempt.target, head)
    fork = later if later and repository.is_ancestor(began, later) else began
    stand_in = ("commit-tree", "-p", base, "-p", fork, "-m", "The target", f"{base}^{{tree}}")
    return repository.run(*stand_in, env=build_commit.own_identity("@0 +0000")).decode().strip()


def _is_single(landing: LandingChange) -> bool:
    attempt, head = landing.attempt, landing.head
    trailers = f"\nTask: {attempt.task_id}\nActor: {attempt.actor}\n"
    return head.parents == [attempt.base] and trailers in head.message and not landing.squash


def _build_landing(
    repository: GitRunner, landing: LandingChange, base: str, commit: _Commit
) -> list[str] | Rejected:
    """A single commit that `task.land` made lands as one commit. Anything more lands as a merge."""
    attempt, head, is_single = landing.attempt, landing.head, _is_single(landing)
    ours = commit_to_merge(repository, attempt, base, head.id)
    is_on_base = is_single and base == attempt.base
    if is_on_base:
        tree = _with_tasks_of(repository, base, head.id)
    else:
        tree = merge_code(repository, attempt.target, ours, head.id)
    if tree.conflicts:
        return _conflict(attempt, tree.conflicts)
    if theirs := landing.upstream:
        merged = with_tasks_merged(repository, tree.id, base, theirs)
        keeps_history = ours == base and not landing.squash
        return [commit(merged, [base, head.id if keeps_history else theirs], landing.message)]
    if not (tree.changes_code or tree.changes_tasks or landing.allow_empty):
        return Rejected(
            "no_changes",
            f"Landing {attempt.task_id} would change nothing on {attempt.target}. Edit the files "
            f"in {path_of(repository.ctx, attempt)}, or give allow_empty.",
        )
    if is_on_base and not tree.changes_tasks:
        return [head.id]
    if is_single:
        return [commit(tree.id, [base], head.message)]
    keeps_history = tree.changes_code and ours == base and not landing.squash
    return [commit(tree.id, [base, head.id] if keeps_history else [base], landing.message)]


def _build_revert(
    repository: GitRunner, revert: RevertChange, base: str, commit: _Commit
) -> list[str] | Rejected:
    commits, present = [base], landed.present_commits(repository, revert.landings)
    for landing, message in zip(revert.landings, revert.messages, strict=True):
        if (now := present[landing.id]) is None:
            return _no_longer_there(landing)
        # The commit that landed holds the whole change, which a rebase may have spread over many.
        undone = repository.find_commit(f"{landing.landed_commit}") or now
        # `merge-tree` takes no merge base before git 2.40, so both sides get `undone` as a parent.
        ours, theirs = (
            repository.line("commit-tree", "-p", undone, "-m", "Revert", f"{side}^{{tree}}")
            for side in (commits[-1], f"{undone}^")
        )
        tree = merge_code(repository, landing.target, ours, theirs)
        if tree.conflicts:
            names, details = refusal_over(tree.conflicts)
            return Rejected(
                "conflict",
                f"Later work has changed what {landing.task_id} did in {names}, so nothing was "
                "reverted. Revert that work first, or make a task of it.",
                details,
            )
        commits.append(commit(tree.id, commits[-1:], message))
    return commits[1:]


def _build_merge(
    repository: GitRunner, merge: MergeChange, base: str, commit: _Commit
) -> list[str] | Rejected:
    if repository.is_ancestor(base, merge.upstream):
        return [merge.upstream]
    tree = merge_code(repository, merge.target, base, merge.upstream)
    if tree.conflicts:
        names, details = refusal_over(tree.conflicts)
        return Rejected("conflict", f"The merge conflicts in {names}.", details)
    merged = with_tasks_merged(repository, tree.id, base, merge.upstream)
    return [commit(merged, [base, merge.upstream], merge.message)]


def _no_longer_there(landing: AttemptRow) -> Rejected:
    return Rejected(
        "wrong_status",
        f"{landing.target} no longer holds {landing.landed_commit!s:.12}, which landed "
        f"{landing.task_id}. To open the task again, use task.reopen.",
    )


def read_commit(checkout: Checkout, name: str) -> CommitObject:
    (entry,) = checkout.log("%H %P%n%B", "-1", name)
    ids, _, message = entry.partition("\n")
    id, *parents = ids.split()
    return CommitObject(id, parents, message)


def with_trailers(text: str, trailers: dict[str, str | None]) -> str:
    """Git reads trailers only from the last paragraph, so ours join any that the text ends in."""
    build_commit.check_message(text)
    text = text.strip() + "\n"
    lines = "".join(f"{name}: {value}\n" for name, value in trailers.items() if value)
    return text + ("" if _ENDS_IN_TRAILERS.search(text) else "\n") + lines


def fit_for(db: Connection, target: str, message: str) -> str:
    """A run's branch is there to be published, and a forge acts on the messages that it merges."""
    is_a_runs = db.execute("SELECT 1 FROM runs WHERE milestone_branch = ?", (target,)).fetchone()
    return defused(message) if is_a_runs else message


def has_same_code(checkout: Checkout, one: str, other: str) -> bool:
    """Whether two commits differ in nothing but the tracker's files."""
    trackers = tracker_paths(checkout)
    return all(change.path in trackers for change in changes_between(checkout, one, other))


def tracker_paths(checkout: Checkout) -> Container[str]:
    return backend(checkout.ctx)


def merge_code(repository: GitRunner, target: str, base: str, theirs: str) -> MergedTree:
    """The tracker's files come from `base`, so a conflict in them does not count."""
    merge = merging.merge_tree(repository, target, base, theirs)
    if not merge.is_clean:
        paths, trackers = merge.conflicted or ["renamed folders"], tracker_paths(repository)
        if conflicts := [path for path in paths if path not in trackers]:
            return MergedTree(merge.tree, conflicts)
    return _with_tasks_of(repository, base, merge.tree)


def _with_tasks_of(repository: GitRunner, base: str, tree: str) -> MergedTree:
    """The tree, with the tracker's files put back as `base` has them."""
    changes, trackers = changes_between(repository, base, tree), tracker_paths(repository)
    put_back = [change.old for change in changes if change.path in trackers]
    if put_back:
        tree = tree_with(repository, tree, put_back)
    return MergedTree(tree, [], len(changes) > len(put_back), changes_tasks=bool(put_back))


def _commit(
    repository: GitRunner, author: Mapping[str, str], tree: str, parents: list[str], message: str
) -> str:
    return build_commit.commit_tree(repository, tree, parents, os.fsencode(message), author)


def _conflict(attempt: AttemptRow, paths: list[str]) -> Rejected:
    names, details = refusal_over(paths)
    way_out = "Your worktree now has conflict markers there. Resolve them, and land again."
    if attempt.review_of:
        way_out = "Send it back with `soda-state task request-changes`."
    message = f"{attempt.task_id} conflicts with {attempt.target} in {names}. {way_out}"
    return Rejected("conflict", message, details)
