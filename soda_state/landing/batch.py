"""A batch: waiting changes, built one on top of another, to be checked and landed as one."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected, StoreError
from soda_state.git.checkout import Checkout, fields, refusal_over
from soda_state.git.runner import GitRunner
from soda_state.git.status import Change, changes_between
from soda_state.landing import risks, unwanted, upstream
from soda_state.landing.candidate import AnyChange, LandingChange, MergeChange, RevertChange, build
from soda_state.landing.landing_queue import Waiter
from soda_state.landing.rows import AttemptRow
from soda_state.landing.target import Member
from soda_state.landing.worktree import LastingWorktree, path_of
from soda_state.settings import TEAM_FILE


class Offer(msgspec.Struct):
    """All that another caller needs in order to land a change for its owner."""

    command_id: str
    actor: str | None
    is_remote: bool
    landing: LandingChange | None = None
    revert: RevertChange | None = None
    worktree_state: str | None = None  # As it was when the change was committed.
    merge: MergeChange | None = None

    @classmethod
    def of(cls, ctx: PreparationContext, change: AnyChange, has_check: bool) -> "Offer":
        """Without a check a landing takes a moment, so its worktree is not watched."""
        offer = cls(ctx.envelope.id, ctx.actor, bool(ctx.envelope.remote))
        if isinstance(change, RevertChange):
            offer.revert = change
        elif isinstance(change, MergeChange):
            offer.merge = change
        else:
            offer.landing = change
            if has_check and not change.attempt.review_of:
                offer.worktree_state = _worktree_state(ctx, change.attempt)
        return offer

    def encode(self) -> bytes:
        # A commit's message need not be valid Unicode, which only this encoder can carry.
        return json.dumps(msgspec.to_builtins(self)).encode()

    def is_outdated(self, ctx: PreparationContext) -> bool:
        """Whether its author has edited the worktree since it was committed."""
        if self.landing is None or self.worktree_state is None:
            return False
        return _worktree_state(ctx, self.landing.attempt) not in (None, self.worktree_state)


class Built(NamedTuple):
    """A member of a batch, with the commits that it adds to those before it."""

    waiter: Waiter
    offer: Offer
    commits: list[str]
    changes_settings: bool

    @property
    def candidate(self) -> str:
        return self.commits[-1]

    def as_member(self) -> Member:
        offer = self.offer
        member = Member(offer.command_id, self.waiter.entry.id, offer.actor, [], self.commits)
        if offer.landing:
            attempt = offer.landing.attempt
            member.attempt_ids = [attempt.review_of or attempt.id]
            member.own_attempt_id, member.head = attempt.id, offer.landing.head.id
            member.files, member.risk = offer.landing.files, offer.landing.risk
        elif offer.revert:
            member.attempt_ids = [landing.id for landing in offer.revert.landings]
        member.is_merge = bool(offer.merge or (offer.landing and offer.landing.upstream))
        return member


def build_one(
    repository: GitRunner, waiter: Waiter, offer: Offer, base: str, author: Mapping[str, str]
) -> Built:
    change = offer.landing or offer.revert or offer.merge
    assert change is not None
    commits = build(repository, change, base, author)
    if isinstance(commits, Rejected):
        raise commits
    changes = changes_between(repository, base, commits[-1])
    if isinstance(change, LandingChange) and change.upstream:
        merged = upstream.merged_by_git(repository, change.attempt.target, base, change.upstream)
        _refuse_protected(repository, change, changes_between(repository, merged, commits[-1]))
    elif not isinstance(change, MergeChange):
        _refuse_protected(repository, change, changes)
    return Built(waiter, offer, commits, any(one.path == TEAM_FILE for one in changes))


def build_on(
    repository: GitRunner,
    first: Built,
    waiters: list[Waiter],
    size: int,
    verify: Callable[[AttemptRow], object],
) -> list[Built]:
    """The batch that `first` leads.

    A change that cannot join it is passed over. Its caller is told why only once it is first in
    the queue, since the cause may be a change that never lands.
    """
    batch = [first]
    for waiter in waiters if first.offer.landing else []:
        # Those behind a change to the settings are judged by the new ones, in the next batch.
        if len(batch) >= size or batch[-1].changes_settings:
            break
        if not (content := waiter.change()):
            continue
        offer = msgspec.convert(json.loads(content), Offer, strict=False)
        # A remote caller's code must not be run in a local caller's environment, with its secrets.
        if offer.landing is None or offer.is_remote != first.offer.is_remote:
            continue
        try:
            verify(offer.landing.attempt)
            author = _author_of(repository, offer.landing.head.id)
            batch.append(build_one(repository, waiter, offer, batch[-1].candidate, author))
        except StoreError:
            raise
        except (Failed, Rejected):
            continue
    return batch


def _refuse_protected(
    repository: GitRunner, change: LandingChange | RevertChange, changes: list[Change]
) -> None:
    """A landing was judged before it joined the queue, but a merge follows a file's new name."""
    if isinstance(change, LandingChange):
        attempt, is_approved = change.attempt, bool(change.attempt.review_of)
        way_out = f"{attempt.target} is now merged in. Land again, to ask for a person's review."
    else:
        attempt, is_approved = change.landings[0], change.force
        way_out = "A person who means that gives force."
    settings = repository.ctx.gate_settings(attempt.target)
    if not is_approved and (
        protected := risks.protected(repository, attempt.target, changes, settings)
    ):
        names, details = refusal_over(protected)
        message = f"This would change what is protected: {names}. {way_out}"
        raise Rejected("review_required", message, details)


def _author_of(repository: Checkout, commit: str) -> dict[str, str]:
    name, email = repository.log("%an%x00%ae", "-1", commit)
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}


def _worktree_state(ctx: PreparationContext, attempt: AttemptRow) -> str | None:
    """A digest of its HEAD and its uncommitted files' names, or None if it cannot be read."""
    path = path_of(ctx, attempt)
    if not LastingWorktree(ctx, path).exists():
        return None
    checkout, options = Checkout(ctx, path), ("--no-ahead-behind", "--untracked-files=all")
    git = checkout.ask("status", "--porcelain=v2", "--branch", "-z", *options)
    if git.status != 0:
        return None
    entries = fields(git.stdout)
    # A cache would be left out of the landing, so running the tests meanwhile is no edit.
    untracked = [entry.removeprefix("? ") for entry in entries if entry.startswith("? ")]
    caches = unwanted.caches(checkout, untracked, "HEAD")
    state = [entry for entry in entries if entry.removeprefix("? ") not in caches]
    return hashlib.sha256(os.fsencode("\0".join(state))).hexdigest()
