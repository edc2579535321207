"""What landing and reverting share: the caller gets a verdict, and the writer moves the target."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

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
from soda_state.git.runner import CallerRunner, GitRunner, Plans, open_runner
from soda_state.handlers.tasks.session import TrackerSession
from soda_state.landing import rows, task_updates
from soda_state.landing.landing_queue import Entry
from soda_state.landing.speculation import Build, Speculation, Verdict
from soda_state.system import faults
from soda_state.system.polling import poll
from soda_state.trackers.select import backend


class Proposal(msgspec.Struct):
    """A caller's verdict, for the writer. One that failed comes too, so that it is recorded."""

    attempt_ids: list[int]  # Those that it lands or reverts.
    target: str
    head: str | None = None  # The tip of the branch that it lands.
    base: str = ""
    commits: list[str] = []
    check_command: str | None = None
    check: Check | None = None
    failure: Receipt | None = None
    has_waited_in_vain: bool = False  # For a merge or a rebase in the target's checkout to end.


def propose(
    ctx: PreparationContext,
    entry: Entry,
    proposal: Proposal,
    build: Build,
    on_failure: Callable[[Verdict], None] = lambda verdict: None,
) -> None:
    """Go through the landing queue until the command has its receipt."""
    repository, is_repeat = CallerRunner(ctx, ctx.root), False
    with closing(Speculation(ctx, entry, build)) as speculation:
        while ctx.receipt is None:
            verdict = speculation.verdict()
            proposal.base, proposal.commits = verdict.base, verdict.commits
            proposal.check_command, proposal.check = verdict.check_command, verdict.check
            if verdict.error:
                on_failure(verdict)
                proposal.failure = Receipt.of_error(verdict.error, None, None)
            else:
                _wait_for_others(repository, entry.target)
                if is_repeat:
                    proposal.has_waited_in_vain = not _is_finished_soon(repository, entry.target)
            is_repeat = True
            ctx.apply(proposal)
    notifies = ctx.receipt.error is None and hooks.may_have_any(repository)
    if notifies and (holder := holder_of(repository, entry.target)):
        hooks.notify(repository.at(holder.path), "post-merge", "0")


def move(
    ctx: CommandContext, proposal: Proposal, verify: Callable[[], None], expect: Callable[[], None]
) -> None:
    """Move the target, once, unless `verify` rejects that. `expect` marks the attempts."""
    runner, plans = open_runner(ctx).at(ctx.root), Plans(ctx, Advance)
    if not (plans.last and recover(runner, plans.last)):
        with _keeping_the_record(ctx, proposal):
            _accept(ctx, runner, proposal, verify)
            expect()
            plan = Advance(proposal.target, proposal.base, proposal.commits[-1])
            try:
                advance(runner, plan, plans, ctx.envelope.kind)
            except Rejected as error:
                # A person's pull takes a moment, and a refusal would waste the check.
                if "under_way" in error.details and not proposal.has_waited_in_vain:
                    raise StalePreparation("conflict", error.message) from error
                raise
    faults.point("landing.target_moved")
    for attempt_id in proposal.attempt_ids:
        task_updates.record(ctx, rows.by_id(ctx.db, attempt_id))


def update_tasks(session: TrackerSession, proposal: Proposal) -> None:
    for attempt_id in proposal.attempt_ids:
        task_updates.update_task(session, rows.by_id(session.ctx.db, attempt_id))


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


def _accept(
    ctx: CommandContext, runner: GitRunner, proposal: Proposal, verify: Callable[[], None]
) -> None:
    if proposal.check:
        rows.add_check(ctx.db, proposal.attempt_ids[0], proposal.check)
    verify()
    if proposal.failure:
        proposal.failure.raise_for_error()
    backend(ctx).require_writable(ctx)
    has_moved = runner.find_commit(HEADS + proposal.target) != proposal.base
    if has_moved or proposal.check_command != (ctx.project.settings().check_command or None):
        raise StalePreparation("conflict", "The target or the check has changed.")


@contextmanager
def _keeping_the_record(ctx: CommandContext, proposal: Proposal) -> Iterator[None]:
    """The check's result and the renewed lease outlast an error that ends the command."""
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
