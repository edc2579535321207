"""The embedded tracker as a `Backend`. Each part is imported only when it is used."""

from collections.abc import Container
from typing import TYPE_CHECKING

from soda_state.core.context import CommandContext, QueryContext
from soda_state.db import task_export
from soda_state.db.task_export import Due
from soda_state.errors import Busy, Failed
from soda_state.trackers.base import Move, TaskView
from soda_state.trackers.sudocode.folder import NAME, is_tracker_file

if TYPE_CHECKING:
    from soda_state.git.runner import WriterRunner
    from soda_state.git.status import Change
    from soda_state.trackers.sudocode.tracker import EmbeddedTracker


class SudocodeBackend:
    def open(self, ctx: CommandContext) -> "EmbeddedTracker":
        from soda_state.trackers.sudocode.tracker import open_tracker

        return open_tracker(ctx)

    def read_view(self, ctx: QueryContext) -> TaskView:
        from soda_state.trackers.sudocode.view import read_view

        return read_view(ctx)

    def require_writable(self, ctx: CommandContext) -> None:
        """Nothing to do, since the tasks are in `soda.db`."""

    def __contains__(self, path: object) -> bool:
        folder, _, name = str(path).partition("/")
        return folder == NAME and is_tracker_file(name)

    def before_commit(self, ctx: CommandContext) -> None:
        from soda_state.trackers.sudocode.export import export

        task_export.request(ctx.db, Due.NOW)
        if problem := export(ctx):
            raise (
                Busy("locked", problem) if task_export.due(ctx.db) else Failed("bad_file", problem)
            )

    def before_move(self, main: "WriterRunner", new: str, move: Move) -> Container[str]:
        """Git leaves alone the files that hold an export, and a new export replaces them."""
        from soda_state.git.runner import Plans
        from soda_state.git.status import changes_between, read_status
        from soda_state.trackers.sudocode.versions import Versions

        tracker = self.open(main.ctx)
        if move == "follow":
            Plans(main.ctx, str, "tasks").intend(move)
        changes = changes_between(main, main.find_commit("HEAD"), new)
        if not (paths := {change.path for change in changes if change.path in self}):
            return ()
        versions, left = Versions(tracker.store), set()
        for path in paths & read_status(main).uncommitted:
            file, name = main.path / path, path.removeprefix(f"{NAME}/")
            if not file.exists() or versions.find(name, file.read_bytes()):
                left.add(path)
        return left

    def after_move(self, main: "WriterRunner", left: "list[Change]") -> list[str]:
        from soda_state.git.runner import Plans
        from soda_state.trackers.sudocode.tracker import EmbeddedTracker

        follows_branch = Plans(main.ctx, str, "tasks").last == "follow"
        intake = EmbeddedTracker(main.ctx).take_in(follows_branch=follows_branch)
        if left:
            task_export.request(main.ctx.db, Due.NOW)
        changed = (entity for change in intake.changes for entity in change if entity)
        return sorted({entity.id for entity in changed if entity.kind == "issue"})

    def merge_landed(self, ctx: CommandContext, base: str, head: str) -> None:
        from soda_state.trackers.sudocode.intake import Intake

        tracker = self.open(ctx)
        intake = Intake(ctx, tracker.store)
        intake.merge_commits(base, head)
        intake.warn()
        tracker.record(intake, is_task_change=bool(intake.changes))
