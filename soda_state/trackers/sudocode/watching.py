"""Telling a person's edits to the files from what we or git wrote there."""

from collections.abc import Collection

from soda_state.core.context import QueryContext
from soda_state.trackers.sudocode.folder import RECORD_FILES, is_page
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.store import Store


def needs_sync(ctx: QueryContext, names: Collection[str] | None) -> bool | None:
    """Whether these files, or with None any at all, hold an edit. None while git is busy."""
    intake = Intake(ctx, Store(ctx.db, read_only=True))
    if names is not None and not any(_may_be_edited(intake, name) for name in names):
        return False
    intake.run(with_pages=True)
    return intake.has_hand_edits or bool(intake.problems) if intake.has_read_files else None


def _may_be_edited(intake: Intake, name: str) -> bool:
    """Our own exports come here too, so they are recognised without a look at the other files."""
    if name not in RECORD_FILES and not is_page(name):
        return False
    content = intake.disk.read(name)
    if content is None:
        return intake.store.state.mode == "markdown"
    return not intake.is_known(name, content)
