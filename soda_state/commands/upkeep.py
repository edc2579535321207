"""Keeping the journal within bounds."""

from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import Command, Limit, Offset, Result, about

Days = Annotated[float, Meta(ge=0, le=36500)]


class Pruned(Result):
    removed: int


class PruneJournal(Command[Pruned]):
    """Delete old receipts. Their ids are forgotten, so sending one again applies it again."""

    kind = "journal.prune"
    destructive = True
    local_only = True

    older_than_days: Annotated[
        Days | None,
        about("Go by this age and the clock alone, instead of the setting retention_days."),
    ] = None
    before: Annotated[Offset | None, about("Only those before this sequence number.")] = None
    limit: Annotated[Limit | None, about("At most this many, oldest first; by default all.")] = None


class MigratePlugin(Command[Result]):
    """Run the migrations of the plugin that the envelope names, as its first query needs."""

    kind = "project.migrate_plugin"
    internal = True
