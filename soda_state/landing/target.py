"""Moving the target: the steps that a landing and a revert share, in the order of their use."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from soda_state.commands.attempt_results import Check
from soda_state.commands.receipt import Receipt
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Busy, Failed, Rejected, StalePreparation, StoreError
from soda_state.git import checkout_locks, hooks
from soda_state.git.advance_branch import Advance, advance, recover
from soda_state.git.checkout import HEADS
from soda_state.git.index_lock import FOREIGN_LOCK_SECONDS
from soda_state.git.preparing import wait_for_locks
from soda_state.git.resolve_paths import holder_of
from soda_state.git.runner import CallerRunner, Plans, WriterRunner, open_runner
from soda_state.landing import rows, task_updates
from soda_state.landing.rows import AttemptRow
from soda_state.landing.speculation import Verdict
from soda_state.system import faults
from soda_state.system.polling import poll
from soda_state.trackers.select import backend


class Proposal(msgspec.Struct):
    """A caller's verdict, for the writer. One that failed is sent too, so that it is recorded."""

    attempt_ids: list[int]  # The attempts that it lands or reverts.
    target: str
    head: str | None = None  # The tip of the branch that it lands.
    base: str = ""  # The target's tip, on which `commits` were built.
    commits: list[str] = []
    files: int = 0
    risk: str | None = None
    check_command: str | None = None
    check: Check | None = None
    failure: Receipt | None = None
    has_waited_in_vain: bool = False  # A merge or a rebase in the target's checkout did not end.


# The caller's steps.


def propose(ctx: PreparationContext, proposal: Proposal, verdict: Verdict) -> None:
    """Send the verdict to the writer. If that leaves no `ctx.receipt`, the verdict was stale."""
    repository, was_stale_before = CallerRunner(ctx, ctx.root), bool(proposal.base)
    proposal.base, proposal.commits = verdict.base, verdict.commits
    proposal.check_command, proposal.check = verdict.check_command, verdict.check
    proposal.failure = Receipt.of_error(verdict.error, None, None) if verdict.error else None
    if verdict.error is None:
        _wait_for_others(repository, proposal.target)
        if was_stale_before:
            proposal.has_waited_in_vain = not _is_finished_soon(repository, proposal.target)
    ctx.apply(proposal)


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
def recording_the_check(ctx: CommandContext, proposal: Proposal) -> Iterator[None]:
    """Record the check's result. It, and a renewed lease, outlast a refusal within this block."""
    if proposal.check:
        rows.add_check(ctx.db, proposal.attempt_ids[0], proposal.check)
    try:
        yield
    except (Busy, StoreError):
        raise
    except (Failed, Rejected):
        for attempt_id in proposal.attempt_ids:
            if (attempt := rows.by_id(ctx.db, attempt_id)).needs_task_update:
                task_updates.reconcile(ctx, attempt)
        ctx.commit()
        raise


def require_passed_and_current(ctx: CommandContext, proposal: Proposal) -> None:
    if proposal.failure:
        proposal.failure.raise_for_error()
    backend(ctx).require_writable(ctx)
    has_moved = WriterRunner(ctx, ctx.root).find_commit(HEADS + proposal.target) != proposal.base
    line = ctx.gate_settings(proposal.target).check_command or None
    if has_moved or proposal.check_command != line:
        raise StalePreparation("conflict", "The target or the check has changed.")


def move(ctx: CommandContext, proposal: Proposal) -> None:
    """Move the target to the proposal's last commit. This is a landing's commit point."""
    plan = Advance(proposal.target, proposal.base, proposal.commits[-1])
    try:
        advance(WriterRunner(ctx, ctx.root), plan, Plans(ctx, Advance), ctx.envelope.kind)
    except Rejected as error:
        # A person's pull takes a moment, and a refusal would waste the check.
        if "under_way" in error.details and not proposal.has_waited_in_vain:
            raise StalePreparation("conflict", error.message) from error
        raise


def record_move(ctx: CommandContext, proposal: Proposal) -> list[AttemptRow]:
    """End the proposal's attempts and their claims, and give the attempts as they now are."""
    faults.point("landing.target_moved")
    for attempt_id in proposal.attempt_ids:
        task_updates.record(ctx, rows.by_id(ctx.db, attempt_id))
    return [rows.by_id(ctx.db, attempt_id) for attempt_id in proposal.attempt_ids]
