"""Showing and changing which tracker a project uses."""

import os

from soda_state.commands.tasks import ShowTracker, TrackerChoice, UseTracker
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.trackers import select


@handles(ShowTracker)
def show_tracker(query: ShowTracker, ctx: QueryContext) -> TrackerChoice:
    return select.current_choice(ctx)


@handles(UseTracker, Effect.DATABASE)
def use_tracker(command: UseTracker, ctx: CommandContext) -> TrackerChoice:
    home = command.trace_home
    if home is not None and (command.name != "trace" or "\0" in home or not os.path.isabs(home)):
        raise Rejected("invalid", "trace_home goes only with trace, and must be an absolute path.")
    if command.name == "trace":
        home = home or select.caller_environment(ctx)["trace_home"]
    return select.store_choice(ctx, TrackerChoice(command.name, True, home))
