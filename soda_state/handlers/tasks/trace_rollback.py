"""Noticing that plain git has taken back changes to Trace's file, which is in the main checkout.

A stash, a switch or a reset can make a landed task look open, and can make tasks vanish. Each
function here does nothing on the embedded tracker, whose live tasks are out of git's reach.
"""

from pathlib import Path

from soda_state.core.context import QueryContext
from soda_state.errors import Failed
from soda_state.trackers import select
from soda_state.trackers.base import TaskView
from soda_state.trackers.graph import name_some


def undone_landings(ctx: QueryContext) -> list[str]:
    """The tasks that have landed, and that the file nevertheless has as unclosed."""
    if (home := select.current_choice(ctx).trace_home) is None:
        return []
    from soda_state.trackers.trace import reader

    return reader.read_view(ctx, Path(home)).undone_landings


def vanished_notice(ctx: QueryContext, view: TaskView | None = None) -> str | None:
    """Which unclosed tasks have vanished from the file, and how to get them back."""
    if (home := select.current_choice(ctx).trace_home) is None:
        return None
    from soda_state.trackers.trace import reader

    if not (vanished := reader.vanished(ctx, Path(home), view or select.read_view(ctx))):
        return None
    return (
        f"Open tasks are missing from .trace/ in {ctx.root}, as after `git switch`, `stash` "
        f"or `reset`: {name_some(vanished)}. Switch back, or pop the stash. Trace still has them, "
        "so a change to any task, such as `soda-state task create`, also brings them back"
    )


def require_none_vanished(ctx: QueryContext, view: TaskView) -> None:
    """Call it before answering that there is no task, or no such task."""
    if notice := vanished_notice(ctx, view):
        raise Failed("bad_checkout", f"{notice}.")
