"""Trace as a `Backend`. Queries do not import the code that runs `trc`."""

from pathlib import Path

from soda_state.core.context import CommandContext, QueryContext
from soda_state.trackers.base import TaskView, Tracker
from soda_state.trackers.trace.paths import FILE


class TraceBackend:
    def __init__(self, home: Path) -> None:
        self._home = home

    def open(self, ctx: CommandContext) -> Tracker:
        from soda_state.trackers.trace.tracker import TraceTracker

        return TraceTracker(ctx, self._home)

    def read_view(self, ctx: QueryContext) -> TaskView:
        from soda_state.trackers.trace.reader import read_view

        return read_view(ctx, self._home)

    def require_writable(self, ctx: CommandContext) -> None:
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, self._home).require_trc()

    def tracked_paths(self, root: Path) -> list[str]:
        return [FILE]

    def is_task_file(self, path: str) -> bool:
        return path == FILE

    def before_git(self, ctx: CommandContext) -> None:
        """Repair a file that a killed `trc` left truncated."""
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, self._home).repair()

    def after_git(self, ctx: CommandContext) -> None:
        """Make `trc` import what git wrote."""
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, self._home).request_import()
