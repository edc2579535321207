"""Judging what a landing brings, before it joins the queue. docs/landing.md has the rules."""

from collections.abc import Iterable
from typing import NamedTuple

from soda_state.core.context import CommandContext
from soda_state.db import notices
from soda_state.errors import Rejected
from soda_state.git import submodules
from soda_state.git.build_commit import OWN_EMAIL
from soda_state.git.checkout import HEADS, Checkout, refusal_over, shown
from soda_state.git.runner import GitRunner
from soda_state.git.status import NO_FILE, SUBMODULE, Change, Status
from soda_state.landing import commits, conflicts, mirror, risks, stray_work, team_file, unwanted
from soda_state.landing.brought import Brought, read_brought
from soda_state.landing.candidate import CommitObject, fit_for, tracker_paths
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree
from soda_state.settings import TEAM_FILE

_CACHE = "is a cache or an install"
_MARKERS = "has conflict markers"
_NO_MARKERS = "is unchanged since it conflicted"
_UNDONE = "undoes what was merged in"


class Content(NamedTuple):
    head: CommitObject
    squash: bool  # Its commits hold something that its last tree does not, and that must not land.
    files: int
    risk: str | None  # A sentence for the notice of a risky change.
    needs_person: str | None  # Why only a person may approve it, in words that follow "it".
    is_new: bool = False  # This command made `head`.


def commit_and_judge(
    worktree: LastingWorktree, attempt: AttemptRow, message: str, allow_paths: list[str]
) -> Content:
    """Commit what the author's worktree holds, and reject it unless all of that may land."""
    assert attempt.base is not None
    allowance = _Allowance(worktree, allow_paths)
    status = commits.begin_commit(worktree, attempt)
    _refuse_stray_work(worktree, attempt, status, allowance)
    caches = unwanted.caches(worktree, status.untracked, attempt.base)
    left_out = {path: top for path, top in caches.items() if not allowance.covers(path)}
    paths = status.uncommitted.difference(left_out)
    _refuse_markers(worktree, attempt, paths, allowance)
    is_new = commits.commit_paths(worktree, status, paths, message)
    brought = read_brought(worktree, attempt, HEADS + attempt.branch)

    caches = _caches_in(worktree, brought.changes, attempt.base)
    if committed := {path: top for path, top in caches.items() if not allowance.covers(path)}:
        commits.untrack(worktree, committed)
        commits.commit_index(worktree, message)
        brought = read_brought(worktree, attempt, HEADS + attempt.branch)
    if tops := {*left_out.values(), *committed.values()}:
        unwanted.warn_of_caches(worktree, tops)
    allowance.used |= {top: _CACHE for path, top in caches.items() if path not in committed}
    changed = {change.path for change in brought.changes}
    _refuse_markers(worktree, attempt, changed - paths, allowance)
    _refuse_untouched_conflicts(worktree, attempt, brought, allowance)
    _refuse_undone_merges(worktree, attempt, brought, allowance)
    _refuse_unwanted(worktree, attempt, brought, allowance)
    return _judge(worktree, attempt, brought, allowance.used)._replace(is_new=is_new)


def judge_reviewed(repository: GitRunner, work: AttemptRow) -> Content:
    """What the author put up for review. Whatever offends in it, the author had to allow."""
    assert work.base and work.head
    brought = read_brought(repository, work, work.head)
    found = unwanted.offences(repository, work.target, brought.changes)
    allowed = {entry.path: why for entry, why in found.items()}
    caches = _caches_in(repository, brought.changes, work.base)
    allowed |= dict.fromkeys(caches.values(), _CACHE)
    allowed |= dict.fromkeys(conflicts.untouched(repository, brought, work.target), _NO_MARKERS)
    allowed |= dict.fromkeys(conflicts.undone(repository, brought, work.target), _UNDONE)
    return _judge(repository, work, brought, allowed)


def report_risk(ctx: CommandContext, work: AttemptRow, risk: str | None) -> None:
    """Call it once the work has landed."""
    if risk:
        notices.add(ctx.db, "risky_change", str(work.id), risk, ctx.now, work.task_id)
        ctx.warn(f"{risk} A person is told of it, as a risky_change.")


class _Allowance:
    """A command's `allow_paths`, and the offences that it has let through."""

    def __init__(self, worktree: Checkout, allow_paths: list[str]) -> None:
        self._patterns = [path.removeprefix(f"{worktree.path}/") for path in allow_paths]
        self.used: dict[str, str] = {}

    def covers(self, path: str) -> bool:
        return bool(self._patterns) and unwanted.matches(shown(path), self._patterns)

    def refused(self, offences: dict[str, str]) -> dict[str, str]:
        """Those that it does not cover."""
        self.used |= {path: why for path, why in offences.items() if self.covers(path)}
        return {path: why for path, why in offences.items() if not self.covers(path)}


def _judge(
    repository: GitRunner, work: AttemptRow, brought: Brought, allowed: dict[str, str]
) -> Content:
    trackers = tracker_paths(repository)
    changes = [change for change in brought.changes if change.path not in trackers]
    # The author can mend a broken file now, and could not once it awaited a person's review.
    changes_settings = any(change.path == TEAM_FILE for change in changes)
    if changes_settings and (broken := team_file.refusal(repository, work.target, brought.head.id)):
        raise broken
    for_a_person = []
    settings = repository.ctx.gate_settings(work.target)
    if protected := risks.protected(repository, work.target, changes, settings):
        for_a_person.append(f"changes what is protected: {refusal_over(protected)[0]}")
    if secrets := [path for path, why in allowed.items() if why.startswith(unwanted.SECRET)]:
        for_a_person.append(f"adds secrets in {refusal_over(secrets)[0]}")
    found = [*for_a_person, *risks.to_the_tests(repository, changes)]
    if others := {path: why for path, why in allowed.items() if path not in secrets}:
        found.append(f"was let through with allow_paths, though {_in_words(others)}")
    return Content(
        head=brought.head,
        squash=_has_unfit_history(repository, work, brought),
        files=len(changes),
        risk=f"{work.task_id} by {work.actor} {'; it '.join(found)}." if found else None,
        needs_person="; it ".join(for_a_person) or None,
    )


def _has_unfit_history(repository: Checkout, work: AttemptRow, brought: Brought) -> bool:
    """Saved work is unfit too, because no hook has seen its commits and nobody has signed them."""
    assert work.base is not None
    if any(one.committer_email == OWN_EMAIL for one in brought.commits):
        return True
    if _acts_on_a_forge(repository, work, brought):
        return True
    final = {change.new for change in brought.changes}
    earlier = [c for one in brought.commits for c in one.changes if c.new not in final]
    if _caches_in(repository, earlier, work.base):
        return True
    if unwanted.offences(repository, work.target, earlier):
        return True
    return any(change.new.mode == SUBMODULE for change in earlier)


def _acts_on_a_forge(repository: Checkout, work: AttemptRow, brought: Brought) -> bool:
    """Whether a commit would close an issue or mention somebody. Those of a remote already have."""
    db, commits = repository.ctx.db, (one.commit for one in brought.commits)
    acting = {one.id for one in commits if fit_for(db, work.target, one.message) != one.message}
    unpublished = ("rev-list", *acting, "--not", "--remotes", "--")
    return bool(acting and acting.intersection(repository.line(*unpublished).split()))


def _caches_in(repository: Checkout, changes: list[Change], base: str) -> dict[str, str]:
    added = [change.path for change in changes if change.old.mode == NO_FILE]
    return unwanted.caches(repository, added, base)


def _refuse_stray_work(
    worktree: LastingWorktree, attempt: AttemptRow, status: Status, allowance: _Allowance
) -> None:
    in_a_clone = mirror.require_current(worktree, attempt)
    if refused := allowance.refused(
        stray_work.in_other_repositories(worktree, status) | in_a_clone
    ):
        raise Rejected(
            "unwanted_files",
            f"Some of your work cannot land: {_in_words(refused)}. Commit and push a submodule's "
            "edits there. Delete a nested repository's .git to land its files, or have git ignore "
            "it. To land without that work, give allow_paths.",
            refusal_over(refused)[1],
        )
    stray_work.warn_of_stashes(worktree, attempt.branch, status.branch)
    stray_work.warn_of_hidden_edits(worktree)


def _refuse_markers(
    worktree: Checkout, attempt: AttemptRow, paths: Iterable[str], allowance: _Allowance
) -> None:
    marked = conflicts.with_markers(worktree, paths, attempt.target)
    if refused := allowance.refused(dict.fromkeys(marked, _MARKERS)):
        names, details = refusal_over(refused)
        raise Rejected(
            "conflict",
            f"There are conflict markers in {names}. Resolve them, or if they are meant, give "
            "allow_paths.",
            details,
        )


def _refuse_untouched_conflicts(
    worktree: GitRunner, attempt: AttemptRow, brought: Brought, allowance: _Allowance
) -> None:
    untouched = conflicts.untouched(worktree, brought, attempt.target)
    if refused := allowance.refused(dict.fromkeys(untouched, _NO_MARKERS)):
        names, details = refusal_over(refused)
        raise Rejected(
            "conflict",
            f"The conflict in {names} is not resolved. Git left no markers there, and kept only "
            f"one side's change. See the other with `git log -p --full-history -- FILE`, and make "
            "the file hold both, as by generating it again. To land it as it is, give allow_paths.",
            details,
        )


def _refuse_undone_merges(
    worktree: GitRunner, attempt: AttemptRow, brought: Brought, allowance: _Allowance
) -> None:
    undone = conflicts.undone(worktree, brought, attempt.target)
    if refused := allowance.refused(dict.fromkeys(undone, _UNDONE)):
        names, details = refusal_over(refused)
        source = brought.merged or attempt.target
        raise Rejected(
            "conflict",
            f"Your work would undo what others have landed in {names}, which a merge had brought "
            f"in. Get that back with `git restore --source {source} -- FILE`. If you mean "
            "to undo it, give allow_paths.",
            details,
        )


def _refuse_unwanted(
    worktree: LastingWorktree, attempt: AttemptRow, brought: Brought, allowance: _Allowance
) -> None:
    found = unwanted.offences(worktree, attempt.target, brought.changes, on_disk=True)
    offences = {entry.path: why for entry, why in found.items()}
    if not (refused := allowance.refused(offences | _unfetchable(worktree, brought.changes))):
        return
    # They are made untracked again, so that adding them to .gitignore is a way out.
    added = {change.path for change in brought.changes if change.old.mode == NO_FILE}
    commits.untrack(worktree, added.intersection(refused))
    raise Rejected(
        "unwanted_files",
        f"These files may not land: {_in_words(refused)}. Correct that, delete them or add them to "
        ".gitignore, and try again. If they are meant to land, give allow_paths.",
        refusal_over(refused)[1],
    )


def _unfetchable(worktree: Checkout, changes: list[Change]) -> dict[str, str]:
    """The links to commits of other repositories that nobody else could check out."""
    links = [change.new for change in changes if change.new.mode == SUBMODULE]
    declared, found = submodules.paths_in(worktree) if links else [], {}
    for link in links:
        folder = worktree.path / link.path
        if link.path not in declared:
            found[link.path] = "is a repository of its own"
        elif (folder / ".git").exists() and not submodules.is_published(
            worktree.at(folder), link.object
        ):
            found[link.path] = "is a submodule at a commit that has not been pushed"
    return found


def _in_words(offences: dict[str, str]) -> str:
    phrases = [f"{shown(path)} {why}" for path, why in sorted(offences.items())]
    more = f", and {len(phrases) - 20} more" if len(phrases) > 20 else ""
    return ", ".join(phrases[:20]) + more
