"""The embedded tracker as a `Backend`. Listing its files does not import the rest of it."""

import os
import re
from pathlib import Path

from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import CannotRunHere
from soda_state.trackers.base import TaskView, Tracker
from soda_state.trackers.sudocode import folder

_TASK_FILE = re.compile(r"\.sudocode/(issues|specs)(\.jsonl|/\1\.jsonl|/[^/]+\.md)")


class SudocodeBackend:
    def open(self, ctx: CommandContext) -> Tracker:
        from soda_state.trackers.sudocode.tracker import open_tracker

        return open_tracker(ctx)

    def read_view(self, ctx: QueryContext) -> TaskView:
        from soda_state.trackers.sudocode.reading import read_view

        return read_view(ctx)

    def require_writable(self, ctx: CommandContext) -> None:
        if not os.access(path := ctx.root / folder.NAME, os.W_OK):
            raise CannotRunHere("io_error", f"{path} cannot be written. Fix that, then try again.")

    def tracked_paths(self, root: Path) -> list[str]:
        return folder.tracked_paths(root)

    def is_task_file(self, path: str) -> bool:
        return _TASK_FILE.fullmatch(path) is not None

    def before_git(self, ctx: CommandContext) -> None:
        """Nothing to do: its files are replaced atomically, so they are always complete."""

    def after_git(self, ctx: CommandContext) -> None:
        """Nothing to do: its files are read on every use."""
