"""Running the check as a landing would, and landing nothing."""

import msgspec
from msgspec.structs import replace

from soda_state.commands.attempts import Checked, RunCheck, TryCheck
from soda_state.core.context import CommandContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db.runs import current_branch
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import HEADS, Checkout, refusal_over
from soda_state.git.runner import CallerRunner
from soda_state.landing import failures, holder, mirror, risks, rows, slots, unwanted
from soda_state.landing.brought import read_brought
from soda_state.landing.candidate import LandingChange, build
from soda_state.landing.checks import CheckRun
from soda_state.landing.rows import AttemptRow
from soda_state.landing.saved_work import snapshot
from soda_state.landing.worktree import LastingWorktree, actor_lock, path_of
from soda_state.settings import Settings
from soda_state.system.polling import poll


@prepares(RunCheck)
def run_check(command: RunCheck, ctx: PreparationContext) -> None:
    holder.require_permitted(ctx)
    attempt = None if command.target_only else rows.under_way(ctx.db, ctx.actor, "base IS NOT NULL")
    target = attempt.target if attempt else _target(ctx)
    settings = ctx.gate_settings(target)
    if not settings.check_command:
        raise Rejected(
            "not_found",
            "Nothing was checked, because there is no check_command. `soda-state init` proposes "
            "one.",
        )
    commit = Checkout(ctx, ctx.root).commit_of(HEADS + target)
    if attempt:
        commit = _merged_work(ctx, attempt, commit, settings)
    elif problem := ctx.team_settings(target).problem:
        raise Failed("bad_file", problem)
    ctx.apply(replace(_check(ctx, target, commit, settings), task_id=attempt and attempt.task_id))


@prepares(TryCheck)
def try_check(command: TryCheck, ctx: PreparationContext) -> None:
    target = _target(ctx)
    settings = replace(ctx.settings(target), **msgspec.structs.asdict(command))
    ctx.apply(_check(ctx, target, Checkout(ctx, ctx.root).commit_of(HEADS + target), settings))


@handles(RunCheck, Effect.TRACKER)
def record_check(command: RunCheck, ctx: CommandContext) -> Checked:
    checked = holder.require_prepared(ctx, Checked)
    if checked.task_id is None:
        failures.note_that_target_passes(ctx, checked.target)
    return checked


@handles(TryCheck, Effect.DATABASE)
def record_trial(command: TryCheck, ctx: CommandContext) -> Checked:
    return holder.require_prepared(ctx, Checked)


def _target(ctx: PreparationContext) -> str:
    repository = Checkout(ctx, ctx.root)
    if (target := current_branch(ctx.db) or repository.branch()) is None:
        raise Rejected(
            "invalid",
            f"No run names a branch, and {ctx.root} has a detached HEAD, so there is no target to "
            "check. Check out a branch there.",
        )
    if repository.find_commit(HEADS + target) is None:
        raise Rejected("not_found", f"The target, {target}, has no commits to check. Make one.")
    return target


def _merged_work(ctx: PreparationContext, attempt: AttemptRow, tip: str, settings: Settings) -> str:
    """The candidate that a landing would have now. The worktree and its branch are only read."""
    repository = CallerRunner(ctx, ctx.root)
    work = rows.by_id(ctx.db, attempt.review_of or attempt.id)
    head = work.head if attempt.review_of else _snapshot(ctx, attempt)
    assert head is not None
    brought = read_brought(repository, work, head)
    for entry, why in [*unwanted.offences(repository, work.target, brought.changes).items()][:20]:
        ctx.warn(f"A landing would be refused: {refusal_over([entry.path])[0]} {why}.")
    if protected := risks.protected(repository, work.target, brought.changes, settings):
        ctx.warn(f"A landing would wait for a person, as it changes {refusal_over(protected)[0]}.")
    change = LandingChange(work, brought.head, "Check\n", allow_empty=True)
    built = build(repository, change, tip, {})
    if isinstance(built, list):
        return built[-1]
    if built.code == "conflict":
        built.message = (
            f"Nothing was checked: {work.task_id} conflicts with {work.target} in "
            f"{refusal_over(built.details['paths'])[0]}. `soda-state task land` merges it into the "
            "worktree, for you to resolve."
        )
    raise built


def _snapshot(ctx: PreparationContext, attempt: AttemptRow) -> str:
    with actor_lock(ctx, attempt.actor):
        worktree = LastingWorktree(ctx, path_of(ctx, attempt))
        if worktree.held_branch() != attempt.branch:
            raise Failed(
                "bad_checkout",
                f"{worktree.path} does not hold your attempt. Run `soda-state task begin`.",
            )
        mirror.require_current(worktree, attempt)
        return snapshot(worktree)


def _check(ctx: PreparationContext, target: str, commit: str, settings: Settings) -> Checked:
    assert settings.check_command
    with slots.check_worktree(ctx) as worktree:
        run = CheckRun(worktree, settings.check_command, commit, settings)
        ctx.report(f"Checking {commit[:12]}: {run.output_path}")
        try:
            poll(lambda: run.result() is not None, ctx.seconds_left)
            if (check := run.result()) is None:
                raise Failed(
                    "time_limit", "The wait ended before the check. Give a longer timeout."
                )
        except BaseException:
            run.discard()
            raise
    if error := run.error():
        raise error
    return Checked(target, check)
