"""One caller's way through the landing queue.

It sleeps until another caller has landed its change, or until it is first. The first leads: it
builds a batch of those that wait, checks the last candidate, and proposes them all to the writer.

A batch that fails becomes a group of suspects, of which only the first half is checked next. Halves
that pass land, so a bad change comes to be first and alone. Only then does it fail: in its own
caller, and on the target's real tip.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from soda_state.commands.receipt import Receipt
from soda_state.core.context import QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected, StoreError
from soda_state.git.runner import CallerRunner
from soda_state.landing import causes, holder, landing_queue, owed_receipts
from soda_state.landing.batch import Built, Offer, build_on, build_one
from soda_state.landing.candidate import AnyChange, has_same_code
from soda_state.landing.landing_queue import Group, Place, QueueEntry, Waiter
from soda_state.landing.rows import AttemptRow
from soda_state.landing.slots import Slot, take_free_slot
from soda_state.landing.target import Proposal, tip_of_target, wait_for_checkout
from soda_state.landing.trials import Result, Trial, Trials
from soda_state.system import faults

CANDIDATES = "refs/soda/candidates/"

_SLEEP_SECONDS = 1.0  # A caller that dies wakes nobody, so a waiter also looks this often.
_SLOT_SECONDS = 0.05
_RECEIPT_SECONDS = 10.0  # To get a receipt, even when the caller's time is up.
# While a change that hangs is sought, a check gets this many times the target's time, and a margin.
_SLOW_FACTOR, _SLOW_MARGIN_SECONDS = 2, 0.5


class _OutdatedError(Exception):
    """The batch must be built again."""


class Turn:
    """`verify` raises for an attempt that can no longer land."""

    def __init__(
        self,
        ctx: PreparationContext,
        entry: QueueEntry,
        change: AnyChange,
        verify: Callable[[QueryContext, AttemptRow], object] = holder.require_live,
    ) -> None:
        self._ctx, self._target, self._verify = ctx, entry.target, verify
        self._repository = CallerRunner(ctx, ctx.root)
        self._settings = ctx.gate_settings(entry.target)
        self._offer = Offer.of(ctx, change, has_check=bool(self._settings.check_command))
        self._place = Place(ctx.project, entry, self._offer.encode())
        self._trials = Trials(ctx, self._place)
        self._base = ""  # The target's tip, on which the batch is built.
        self._batch: list[Built] = []
        self._slots: list[Slot] = []
        self._edited: set[str] = set()  # The places of members whose worktrees have changed.
        self._proposed: list[list[str]] = []  # Each proposal's base and places.
        self._has_ref = False

    def proposals(self) -> Iterator[Proposal]:
        """Each is for the writer. A stale one gets no receipt, and the batch is built again."""
        is_repeat = False
        while self._ctx.receipt is None:
            proposal = self._next_proposal()
            wait_for_checkout(self._ctx, proposal, is_repeat=is_repeat)
            yield proposal
            is_repeat = True

    def _next_proposal(self) -> Proposal:
        faults.point("landing.queued")
        try:
            while self._wait_until_first():
                with ExitStack() as slots:
                    try:
                        proposal = self._lead(slots)
                    except _OutdatedError:
                        continue
                if proposal:
                    break
            else:
                proposal = Proposal(self._target)
        except StoreError:
            raise
        except (Failed, Rejected) as error:
            # Only the writer knows whether another caller is landing this change just now.
            proposal = Proposal(self._target, failure=Receipt.of_error(error, None, None))
        proposal.flaky = self._trials.flaky
        self._ctx.restart_wait()
        self._ctx.deadline = max(self._ctx.deadline, time.monotonic() + _RECEIPT_SECONDS)
        return proposal

    def close(self) -> None:
        self._place.wake(member.waiter.entry.id for member in self._batch[1:])
        self._place.close()
        if self._has_ref:
            self._delete_refs()

    def _wait_until_first(self) -> bool:
        """False if another caller has landed the change meanwhile."""
        reported = 0
        while not owed_receipts.has_landed(self._ctx):
            self._require_time()
            if not (ahead := self._place.count_ahead()):
                return True
            self._place.publish(state="waiting", batch={}, output_path=None)
            if not reported or ahead <= reported // 2:
                self._ctx.report(f"{ahead} ahead in the landing queue", is_delay=True)
                reported = ahead
            self._place.sleep(min(_SLEEP_SECONDS, self._ctx.seconds_left))
        return False

    def _lead(self, slots: ExitStack) -> Proposal | None:
        """One round as the first in the queue. None if it only narrowed down the suspects."""
        self._settings, group = self._ctx.gate_settings(self._target), self._place.waiter.group()
        self._take_slots(slots, group)
        waiters = [
            waiter
            for waiter in self._place.behind()
            if waiter.group() == group and waiter.entry.id not in self._edited
        ]
        if error := self._build(group, waiters):
            return Proposal(self._target, self._base, failure=Receipt.of_error(error, None, None))
        if not self._settings.check_command:
            return self._propose_passed(self._batch, None)

        sizes = _sizes_to_check(len(self._batch), len(self._slots))
        trials = self._check([self._batch[size - 1].candidate for size in sizes], group)
        size_of = {member.candidate: size for size, member in enumerate(self._batch, 1)}
        passed = next((trial for trial in reversed(trials) if trial.error is None), None)
        good = size_of[passed.commit] if passed else 0
        if failed := next((trial for trial in trials if size_of[trial.commit] > good), None):
            if size_of[failed.commit] == 1:
                return self._fail_alone(failed, group, waiters)
            suspects = self._batch[good : size_of[failed.commit]]
            self._suspect(suspects, failed, group, waiters)
        return self._propose_passed(self._batch[:good], passed) if passed else None

    def _take_slots(self, slots: ExitStack, group: Group) -> None:
        """One slot, and for a bisection any others that are free."""
        self._slots = []
        if not self._settings.check_command:
            return
        while (slot := take_free_slot(self._ctx)) is None:
            self._place.publish(state="waiting", batch={}, output_path=None)
            self._require_time()
            time.sleep(_SLOT_SECONDS)
        while slot:
            self._slots.append(slots.enter_context(closing(slot)))
            slot = take_free_slot(self._ctx) if group.is_suspect else None

    def _build(self, group: Group, waiters: list[Waiter]) -> Rejected | None:
        """Build the batch on the target's tip, or give why this caller's own change cannot be."""
        self._place.publish(state="merging", batch={}, output_path=None)
        previous, self._base = self._base, tip_of_target(self._repository, self._target)
        if previous not in ("", self._base):
            self._ctx.report(
                f"{self._target} has moved, so the landing starts again", is_delay=True
            )
        try:
            first = build_one(self._repository, self._place.waiter, self._offer, self._base, {})
        except Rejected as error:
            return error
        size = self._settings.max_batch_size
        if group.is_suspect:
            parts = max(len(self._slots), 1)
            size = min(size, (len(waiters) + 1) * parts // (parts + 1))
        now = holder.as_of_now(self._ctx)
        self._batch = build_on(self._repository, first, waiters, size, partial(self._verify, now))
        if self._settings.check_command:
            self._has_ref = True
            ref = CANDIDATES + self._place.id
            self._repository.run("update-ref", ref, self._batch[-1].candidate)
        self._place.publish(batch={one.waiter.entry.id: one.candidate for one in self._batch})
        faults.point("landing.merged")
        return None

    def _check(self, commits: list[str], group: Group) -> list[Trial]:
        """A failure of several changes blames nobody, so only that of one is tried again."""
        return self._trials.run(
            *(self._settings, commits, self._slots, self._watch),
            limit_seconds=group.limit_seconds,
            retries=self._settings.check_retries if len(self._batch) == 1 else 0,
        )

    def _watch(self) -> None:
        """Stop a check whose batch has lost a member, or whose target has new code."""
        self._require_time()
        if self._place.count_ahead():
            raise _OutdatedError
        members = {member.waiter.entry.id for member in self._batch[1:]}
        if members and not members <= landing_queue.waiting_ids(self._ctx.project):
            raise _OutdatedError
        tip = tip_of_target(self._repository, self._target)
        if tip != self._base and not has_same_code(self._repository, self._base, tip):
            raise _OutdatedError

    def _propose_passed(self, batch: list[Built], trial: Trial | None) -> Proposal | None:
        self._require_unedited(batch)
        places = [self._base, *(member.waiter.entry.id for member in batch)]
        if len(batch) > 1 and self._proposed[-2:] == [places, places]:
            # The writer cannot land this batch, as when a person's edit is in one member's way.
            _regroup([member.waiter for member in batch], Group(_new_id(), is_suspect=True))
            return None
        self._proposed.append(places)
        self._place.publish(state="passed")
        return self._proposal(batch, trial)

    def _require_unedited(self, batch: list[Built]) -> None:
        """An author that has gone back to its files no longer wants the old ones to land."""
        if self._offer.is_outdated(self._ctx):
            raise Failed(
                "abandoned",
                "Your worktree changed while it was landing, so the files from before were not "
                "landed. Land again.",
                {"edited": True},
            )
        if edited := {one.waiter.entry.id for one in batch[1:] if one.offer.is_outdated(self._ctx)}:
            self._edited |= edited
            raise _OutdatedError

    def _suspect(
        self, suspects: list[Built], trial: Trial, group: Group, waiters: list[Waiter]
    ) -> None:
        """These failed together, so the rest of their group is no longer suspected."""
        self._ctx.report(
            f"{len(suspects)} landings failed together, and are checked in parts", is_delay=True
        )
        limit = group.limit_seconds
        if trial.has_timed_out and (target := self._result_of(self._base)).has_passed:
            limit = _SLOW_FACTOR * target.seconds + _SLOW_MARGIN_SECONDS
        if group.is_suspect:
            _regroup(waiters, _cleared(group))
        known = self._trials.fresh_result(self._settings, self._base)
        if known and not known.has_passed:
            _separate([member.waiter for member in suspects])
        else:
            _regroup([member.waiter for member in suspects], Group(_new_id(), True, limit))

    def _fail_alone(self, trial: Trial, group: Group, waiters: list[Waiter]) -> Proposal | None:
        assert trial.error is not None
        self._batch = self._batch[:1]
        if trial.was_cut_short:
            # It may only be slow, so it gets the whole time limit, once the others have landed.
            self._ctx.report(
                "The check is slow with this change, which now waits for the others", is_delay=True
            )
            _regroup(waiters, _cleared(group))
            _separate([self._place.waiter])
            self._place.go_to_the_back()
            return None
        self._watch()
        error = causes.with_cause(self._repository, trial, self._offer, self._base, self._result_of)
        if error.details.get("cause") == "target" and group.is_suspect:
            _separate(waiters)
        elif group.is_suspect:
            _regroup(waiters, _cleared(group))
        self._place.publish(state="failed")
        proposal = self._proposal(self._batch, trial)
        proposal.failure = Receipt.of_error(error, None, None)
        return proposal

    def _result_of(self, commit: str) -> Result:
        """Whether a commit passes by itself, which is checked unless that is known."""
        if known := self._trials.fresh_result(self._settings, commit):
            return known
        self._ctx.report(f"Checking {commit[:12]} by itself, to find the cause of a failure")
        retries = self._settings.check_retries
        (trial,) = self._trials.run(
            self._settings, [commit], self._slots, self._watch, retries=retries
        )
        if result := self._trials.fresh_result(self._settings, commit):
            return result
        raise trial.error or _OutdatedError

    def _proposal(self, batch: list[Built], trial: Trial | None) -> Proposal:
        members = [member.as_member() for member in batch]
        line = self._settings.check_command or None
        return Proposal(self._target, self._base, members, line, trial.check if trial else None)

    def _require_time(self) -> None:
        self._ctx.restart_wait()
        if not self._ctx.seconds_left:
            raise Failed(
                "time_limit",
                "The wait ended in the landing queue, and nothing was landed. Try again with a "
                "longer timeout.",
            )

    def _delete_refs(self) -> None:
        """Ours, and those of callers that died. They are listed first, as more may come."""
        refs = self._repository.line("for-each-ref", "--format=%(refname)", CANDIDATES).split()
        in_use = {CANDIDATES + id for id in landing_queue.waiting_ids(self._ctx.project)}
        deletions = "".join(f"delete {ref}\n" for ref in refs if ref not in in_use)
        self._repository.attempt("update-ref", "--stdin", stdin=deletions.encode())


def _sizes_to_check(members: int, slots: int) -> list[int]:
    """How many members each slot's candidate holds, evenly spread and ending in all of them."""
    return sorted({-(-members * slot // slots) for slot in range(1, slots + 1)})


def _regroup(waiters: list[Waiter], group: Group) -> None:
    for waiter in waiters:
        waiter.set_group(group)


def _separate(waiters: list[Waiter]) -> None:
    """Have each checked alone, as on a failing target, where halves would only fail again."""
    for waiter in waiters:
        waiter.set_group(Group(_new_id()))


def _cleared(group: Group) -> Group:
    """For those no longer suspected. They keep a short limit, as one of them may yet hang."""
    return Group(_new_id(), False, group.limit_seconds) if group.limit_seconds else Group()


def _new_id() -> str:
    return os.urandom(6).hex()
