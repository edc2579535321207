"""Which attempt a command speaks for, and the fence that keeps an ended one from landing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected
from soda_state.handlers.tasks import leases
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import actor_lock

T = TypeVar("T")


def own_attempt(ctx: QueryContext, task_id: str | None, claim_id: str | None) -> AttemptRow:
    """The caller's attempt, which must be live. An approval may have ended since it began."""
    column, value = ("claim_id", claim_id) if claim_id else ("actor", require_actor(ctx))
    own = f"{column} = ? AND base IS NOT NULL AND coalesce(task_id = ?, true)"
    unended = rows.select(ctx.db, f"{own} AND ending IS NULL", value, task_id)
    attempt = unended[0] if unended else rows.newest(ctx.db, own, value, task_id)
    if attempt is None:
        what = f"{task_id!r:.100}" if task_id else "a task"
        who = f"The claim {claim_id!r:.100}" if claim_id else ctx.actor
        raise Rejected("not_found", f"{who} has not begun {what}. Run `soda-state task begin`.")
    return require_live(ctx, attempt)


@contextmanager
def locked_attempt(
    ctx: PreparationContext, task_id: str | None, claim_id: str | None
) -> Iterator[AttemptRow]:
    """`own_attempt`, under the lock of its worktree. With a `claim_id`, that may be another's."""
    actor = own_attempt(as_of_now(ctx), task_id, claim_id).actor if claim_id else ctx.actor
    with actor_lock(ctx, actor):
        yield own_attempt(as_of_now(ctx), task_id, claim_id)


def is_live(ctx: QueryContext, attempt: AttemptRow) -> bool:
    """A lease that runs out makes the task available. The attempt lasts until it is taken."""
    lease = None if attempt.ending else leases.on_task(ctx, attempt.task_id)
    return lease is not None and lease.claim_id == attempt.claim_id


def require_live(ctx: QueryContext, attempt: AttemptRow) -> AttemptRow:
    if is_live(ctx, attempt):
        return attempt
    ending = attempt.ending or "expired"
    is_done = ending in ("landed", "approved", "review_requested")
    raise Rejected(
        "wrong_status" if is_done else "lease_expired",
        f"Your attempt at {attempt.task_id} has ended ({ending}), so its branch cannot be landed "
        "or merged. Run `soda-state task begin`, which saves whatever your worktree holds.",
        {"ending": ending},
    )


def fence_branch(ctx: QueryContext, branch: str) -> None:
    """Reject a caller that would merge the branch of its own ended attempt."""
    if attempt := rows.newest(ctx.db, "actor = ? AND branch = ?", ctx.actor, branch):
        require_live(ctx, attempt)


def require_actor(ctx: QueryContext) -> str:
    if ctx.actor is None:
        raise Rejected(
            "invalid", f"{ctx.envelope.kind} needs an actor. Give --actor, or set SODA_ACTOR."
        )
    return ctx.actor


def require_permitted(ctx: QueryContext) -> None:
    if ctx.envelope.remote and not ctx.project.settings().remote_landing:
        raise Rejected(
            "local_only",
            "Remote callers may not begin, check or land tasks here, since that runs their code on "
            "the writer's machine. If you trust them all, run `soda-state settings set "
            "remote_landing true` there.",
        )


def require_prepared(ctx: CommandContext, shape: type[T]) -> T:
    """These commands cannot go on without their caller, which does their slow part."""
    require_permitted(ctx)
    if (prepared := ctx.prepared(shape)) is not None:
        return prepared
    kind = ctx.envelope.kind
    if ctx.envelope.preparation:
        raise Failed("abandoned", f"The caller of {kind} died or stopped waiting. Run it again.")
    raise Rejected("invalid", f"{kind} needs a caller that waits for it. Use call, not submit.")


def as_of_now(ctx: QueryContext) -> QueryContext:
    """A context that judges leases as of now, and not as of when its command was accepted."""
    return QueryContext(ctx.project, ctx.db, replace(ctx.envelope, accepted_at=time.time()))
