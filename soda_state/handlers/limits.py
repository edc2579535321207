"""A run's limits, and providers' quotas."""

from soda_state.commands.limits import Budget, LimitRun, NoteQuota, Quota, ShowBudget
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db.runs import find_run
from soda_state.system import clock


@handles(LimitRun, Effect.DATABASE)
def limit_run(command: LimitRun, ctx: CommandContext) -> Budget:
    run_id = find_run(ctx.db, command.run_id).id
    if command.clear:
        ctx.db.execute("DELETE FROM run_limits WHERE run_id = ?", (run_id,))
    old = budget_of(ctx, run_id)
    ends_at = old.ends_at
    if command.max_seconds and command.max_seconds != old.max_seconds:
        ends_at = _after(ctx, command.max_seconds)
    ctx.db.execute(
        "REPLACE INTO run_limits VALUES (?, ?, ?, ?, ?)",
        (
            run_id,
            command.max_cost or old.max_cost,
            command.max_tokens or old.max_tokens,
            command.max_seconds or old.max_seconds,
            ends_at,
        ),
    )
    return budget_of(ctx, run_id)


@handles(ShowBudget)
def show_budget(query: ShowBudget, ctx: QueryContext) -> Budget:
    return budget_of(ctx, find_run(ctx.db, query.run_id).id)


@handles(NoteQuota, Effect.DATABASE)
def note_quota(command: NoteQuota, ctx: CommandContext) -> Quota:
    """The note has an end of its own, because the fleet that would withdraw it may be killed."""
    expires_at = _after(ctx, command.seconds)
    ctx.db.execute(
        "INSERT INTO quotas VALUES (?, ?, ?, ?) ON CONFLICT (provider) "
        "DO UPDATE SET text = excluded.text, expires_at = excluded.expires_at, "
        "since = iif(expires_at > excluded.since, since, excluded.since)",
        (command.provider, command.text, ctx.now, expires_at),
    )
    return Quota(command.provider, expires_at)


def budget_of(ctx: QueryContext, run_id: str) -> Budget:
    cost, tokens = ctx.db.execute(
        "SELECT total(cost), total(tokens) FROM output_usage WHERE run_id = ?", (run_id,)
    ).fetchone()
    limits = ctx.db.execute(
        "SELECT max_cost, max_tokens, max_seconds, ends_at FROM run_limits WHERE run_id = ?",
        (run_id,),
    ).fetchone()
    # Without rounding, ten costs of 0.1 could fall short of a limit of 1.
    budget = Budget(run_id, round(cost, 9), int(tokens), *limits or ())
    if budget.max_cost and budget.cost >= budget.max_cost:
        budget.reached = f"The run has cost ${cost:,.2f}, and its budget is ${budget.max_cost:g}."
    elif budget.max_tokens and budget.tokens >= budget.max_tokens:
        budget.reached = f"The run has used {budget.tokens:,} of its {budget.max_tokens:,} tokens."
    elif budget.ends_at and ctx.now >= budget.ends_at:
        budget.reached = f"The run's time was up at {budget.ends_at[:19]}Z."
    return budget


def _after(ctx: CommandContext, seconds: float) -> str:
    return clock.timestamp(ctx.envelope.accepted_at + seconds)
