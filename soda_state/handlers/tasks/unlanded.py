"""Keeping a task from being closed while its work has not landed."""

from contextlib import suppress

from soda_state.core.context import CommandContext
from soda_state.db import notices
from soda_state.errors import Failed, Rejected
from soda_state.landing import rows


def require_landed(ctx: CommandContext, task_id: str, force: bool) -> None:
    """With `force` the task may close, though a person is told if the work's author closes it."""
    tries = rows.tries_at(ctx.db, task_id)
    if not tries or (work := tries[-1]).ending in ("landed", "reverted", "closed"):
        return
    from soda_state.landing.handover import has_unlanded_work

    if not force and has_unlanded_work(ctx, work):
        way_out = "Land it with `soda-state task land`"
        if work.ending:
            option = " --review" * (work.ending == "review_requested")
            way_out = f"Take it up with `soda-state task begin {task_id}{option}`"
        raise Rejected(
            "uncommitted_work",
            f"{task_id} has work by {work.actor} that has not landed on {work.target}. {way_out}. "
            "To give that work up, use force.",
        )
    with suppress(Failed, Rejected):  # Force works whatever state the repository is in.
        if force and work.actor == ctx.actor and has_unlanded_work(ctx, work):
            text = f"{work.actor} closed {task_id} by force, though its work had not landed."
            notices.add(ctx.db, "risky_change", str(work.id), text, ctx.now, task_id)
