"""Trace as a `Backend`. Queries do not import the code that runs `trc`."""

from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING

from soda_state.core.context import CommandContext, QueryContext
from soda_state.git import plain_merge
from soda_state.trackers.base import Move, TaskView, Tracker
from soda_state.trackers.trace import sparse
from soda_state.trackers.trace.paths import FILE

if TYPE_CHECKING:
    from soda_state.git.runner import WriterRunner
    from soda_state.git.status import Change


class TraceBackend:
    def __init__(self, home: Path) -> None:
        self._home = home

    def open(self, ctx: CommandContext) -> Tracker:
        from soda_state.trackers.trace.tracker import TraceTracker

        _require_file(ctx.root)
        return TraceTracker(ctx, self._home)

    def read_view(self, ctx: QueryContext) -> TaskView:
        from soda_state.trackers.trace.reader import read_view

        _require_file(ctx.root)
        return read_view(ctx, self._home)

    def require_writable(self, ctx: CommandContext) -> None:
        from soda_state.trackers.trace.git_lock import obstacle
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, self._home).require_trc()
        if busy := obstacle(ctx.project, ctx.root):
            raise busy

    def __contains__(self, path: object) -> bool:
        return path == FILE

    def before_commit(self, ctx: CommandContext) -> None:
        """Repair a file that a killed `trc` left truncated."""
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, self._home).repair()

    def before_move(self, main: "WriterRunner", new: str, move: Move) -> Container[str]:
        from soda_state.trackers.trace.moving import before_move

        return before_move(main, self._home, new, move)

    def after_move(self, main: "WriterRunner", left: "list[Change]") -> list[str]:
        from soda_state.trackers.trace.moving import after_move

        return after_move(main, self._home, left)

    def merge_landed(self, ctx: CommandContext, base: str, head: str) -> None:
        ctx.warn(
            f"The worktree's edits to {FILE} did not land, since Trace's tasks change only in the "
            f"main checkout. They are in commit {head[:12]}. Use the task commands instead."
        )


def _require_file(root: Path) -> None:
    plain_merge.wait_for(root)
    sparse.require_present(root)
