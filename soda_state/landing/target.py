"""Moving the target: the steps that landings, reverts and merges share, in the order of use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from soda_state.commands.attempt_results import Check
from soda_state.commands.receipt import Receipt
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.db import notices
from soda_state.errors import Busy, Failed, Rejected, StalePreparation, StoreError
from soda_state.git import checkout_locks, hooks
from soda_state.git.advance_branch import Advance, advance, recover
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.index_lock import FOREIGN_LOCK_SECONDS
from soda_state.git.preparing import wait_for_locks
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import CallerRunner, Plans, WriterRunner, open_runner
from soda_state.landing import failures, rows, task_updates
from soda_state.landing.rows import AttemptRow
from soda_state.system import faults
from soda_state.system.polling import poll
from soda_state.trackers.select import backend

_IN_THE_WAY = "checkout_in_the_way"


class Member(msgspec.Struct):
    """One change of a proposal."""

    command_id: str
    place_id: str
    actor: str | None
    attempt_ids: list[int]  # The attempt that it lands, or those that it reverts.
    commits: list[str]  # What it adds to the members before it.
    own_attempt_id: int | None = None  # Its caller's attempt, which may be a review of the work.
    head: str | None = None  # The tip of the branch that it lands.
    files: int = 0
    risk: str | None = None
    is_merge: bool = False  # It is from upstream, and so may change the tracker's files.


class Proposal(msgspec.Struct):
    """A caller's verdict, for the writer. One that failed is sent too, so that it is recorded.

    The first member is the caller's own. There is none if no candidate came to be judged.
    """

    target: str
    base: str = ""  # The target's tip, on which the members were built.
    members: list[Member] = []
    check_command: str | None = None
    check: Check | None = None
    failure: Receipt | None = None
    flaky: dict[str, str] = {}  # Each tree that failed and then passed, with its commit.
    has_waited_in_vain: bool = False  # A merge or a rebase in the target's checkout did not end.


def tip_of_target(repository: Checkout, target: str) -> str:
    if tip := repository.find_commit(HEADS + target):
        return tip
    raise Rejected(
        "not_found",
        f"The target, branch {target!r}, does not exist or has no commits. Create it with "
        "`soda-state git branch`. For new attempts, `soda-state run update` can name another.",
    )


# The caller's steps.


def wait_for_checkout(ctx: PreparationContext, proposal: Proposal, *, is_repeat: bool) -> None:
    if proposal.members and proposal.failure is None:
        repository = CallerRunner(ctx, ctx.root)
        _wait_for_others(repository, proposal.target)
        if is_repeat:
            proposal.has_waited_in_vain = not _is_finished_soon(repository, proposal.target)


def run_post_merge_hook(ctx: PreparationContext, target: str) -> None:
    """Run it where the target is checked out, if the writer has moved the target."""
    repository = CallerRunner(ctx, ctx.root)
    has_moved = ctx.receipt is not None and ctx.receipt.error is None
    if has_moved and hooks.may_have_any(repository) and (holder := holder_of(repository, target)):
        hooks.notify(repository.at(holder.path), "post-merge", "0")


def _wait_for_others(main: CallerRunner, target: str) -> None:
    """Wait here for a hook or a git in the main checkout, so that the writer need not."""
    signs = (main.hook_record, main.own_folder / "index.lock")
    is_in_the_way = any(sign.exists() for sign in signs) and main.branch() == target
    if is_in_the_way:
        with checkout_locks.files_lock(main):
            pass
    wait_for_locks(main, target, index=is_in_the_way)


def _is_finished_soon(main: CallerRunner, target: str) -> bool:
    """Whether the target's checkout is, or soon comes, out of any merge or rebase."""
    holder = holder_of(main, target)
    if holder is None or not (holder.path / ".git").exists():
        return True
    checkout, seconds = main.at(holder.path), min(FOREIGN_LOCK_SECONDS, main.ctx.seconds_left)
    if verb := checkout.unfinished():
        main.ctx.report(f"Waiting for the {verb} in {checkout.path} to end")
    return poll(lambda: checkout.unfinished() is None, seconds)


# The writer's steps.


def has_moved_before_a_crash(ctx: CommandContext) -> bool:
    """Finish or undo what an earlier try at this command did, and say whether the target moved."""
    runner, plans = open_runner(ctx).at(ctx.root), Plans(ctx, Advance)
    return plans.last is not None and recover(runner, plans.last)


@contextmanager
def recording_the_verdict(ctx: CommandContext, proposal: Proposal) -> Iterator[None]:
    """Record the check's result. All that is written within this block outlasts a refusal."""
    own = _own_attempt(ctx, proposal)
    if own and proposal.check:
        rows.add_check(ctx.db, own.id, proposal.check)
    failures.note_flaky(ctx, proposal.flaky, own.task_id if own else None)
    try:
        if not proposal.members:
            assert proposal.failure is not None
            proposal.failure.raise_for_error()
        yield
    except (Busy, StoreError):
        raise
    except (Failed, Rejected):
        _reconcile(ctx, proposal)
        ctx.commit()
        raise


def require_passed_and_current(
    ctx: CommandContext, proposal: Proposal, attempt: AttemptRow | None
) -> None:
    """`attempt` is the one against which a failure counts."""
    if error := proposal.failure and proposal.failure.as_error():
        failures.record(ctx, proposal.target, attempt, error)
        raise error
    backend(ctx).require_writable(ctx)
    has_moved = WriterRunner(ctx, ctx.root).find_commit(HEADS + proposal.target) != proposal.base
    line = ctx.gate_settings(proposal.target).check_command or None
    if has_moved or proposal.check_command != line:
        raise StalePreparation("conflict", "The target or the check has changed.")


def move(ctx: CommandContext, proposal: Proposal) -> None:
    """Move the target to the proposal's last commit. This is a landing's commit point."""
    plan = Advance(proposal.target, proposal.base, proposal.members[-1].commits[-1])
    main = WriterRunner(ctx, ctx.root)
    try:
        combines = _has_merge(proposal) and main.branch() == proposal.target
        live = backend(ctx).before_move(main, plan.new, "combine") if combines else ()
        advance(main, plan, Plans(ctx, Advance), ctx.envelope.kind, live)
    except (Busy, StoreError):
        raise
    except (Failed, Rejected) as error:
        if "under_way" in error.details:
            # A person's pull takes a moment, and a refusal would waste the check.
            if not proposal.has_waited_in_vain:
                raise StalePreparation("conflict", error.message) from error
        elif len(proposal.members) > 1:
            # The cause may be any member's change, so the caller goes on with fewer.
            _reconcile(ctx, proposal)
            ctx.commit()
            raise StalePreparation("conflict", error.message) from error
        if error.code in ("uncommitted_work", "wrong_status"):
            task_id = own.task_id if (own := _own_attempt(ctx, proposal)) else None
            text = f"Work cannot land on {proposal.target}: {error.message}"
            notices.add(ctx.db, _IN_THE_WAY, proposal.target, text, ctx.now, task_id)
        raise


def record_move(ctx: CommandContext, proposal: Proposal) -> None:
    """End the proposal's attempts and their claims, and the notices that the move disproves."""
    faults.point("landing.target_moved")
    plan = Plans(ctx, Advance).last if _has_merge(proposal) else None
    if plan and plan.move and plan.checkout == os.fsencode(ctx.root):
        backend(ctx).after_move(WriterRunner(ctx, ctx.root), plan.move.left)
    for attempt in _attempts(ctx, proposal):
        task_updates.record(ctx, attempt)
    notices.remove(ctx.db, _IN_THE_WAY, proposal.target)
    failures.note_that_target_passes(ctx, proposal.target)


def warn_if_unchecked(ctx: CommandContext, check: Check | None) -> None:
    if check is None:
        ctx.warn("Nothing was checked, as the project has no check. `soda-state init` sets one up.")


def _has_merge(proposal: Proposal) -> bool:
    return any(member.is_merge for member in proposal.members)


def _own_attempt(ctx: CommandContext, proposal: Proposal) -> AttemptRow | None:
    """A merge from upstream has none."""
    ids = proposal.members[0].attempt_ids if proposal.members else []
    return rows.by_id(ctx.db, ids[0]) if ids else None


def _attempts(ctx: CommandContext, proposal: Proposal) -> list[AttemptRow]:
    return [rows.by_id(ctx.db, id) for member in proposal.members for id in member.attempt_ids]


def _reconcile(ctx: CommandContext, proposal: Proposal) -> None:
    for attempt in _attempts(ctx, proposal):
        if attempt.needs_task_update:
            task_updates.reconcile(ctx, attempt)
