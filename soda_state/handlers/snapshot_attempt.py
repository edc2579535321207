"""The snapshot's section on the attempt that its actor has under way."""

from contextlib import suppress

from soda_state.attempts import rows
from soda_state.commands.snapshot import AttemptSection
from soda_state.core.context import QueryContext
from soda_state.errors import SodaError
from soda_state.git.checkout import shown
from soda_state.handlers.tasks import history, leases
from soda_state.trackers.select import read_view


def attempt_section(ctx: QueryContext) -> AttemptSection | None:
    own = rows.newest(ctx.db, "actor = ? AND ending IS NULL AND base IS NOT NULL", ctx.actor)
    if own is None:
        return None
    from soda_state.attempts.worktree import work_path

    task = None
    with suppress(SodaError, OSError):  # The work section reports that.
        task = read_view(ctx).task(own.task_id)
    earlier = [other for other in rows.tries_at(ctx.db, own.task_id) if other.id < own.id]
    *previous, current = history.describe(ctx, [*earlier, own])
    return AttemptSection(
        current=current,
        task=task and leases.shown_on(task, leases.on_task(ctx, task.id)),
        path=shown(str(work_path(ctx, own.actor))),
        previous=previous,
    )
