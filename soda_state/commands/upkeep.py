"""Keeping the journal within bounds."""

from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import Command, Limit, Result, about

__all__ = ["PruneJournal", "Pruned"]


class Pruned(Result):
    """`kept_since` is when the oldest remaining receipt was written. `more` means the limit hit."""

    removed: int
    kept_since: str | None
    more: bool


class PruneJournal(Command[Pruned]):
    """Delete old receipts. Their ids are then unknown, so sending one again applies it again."""

    kind = "journal.prune"
    destructive = True
    local_only = True

    older_than_days: Annotated[
        Annotated[float, Meta(ge=0, le=36500)] | None,
        about("Delete those older than this; by default the setting retention_days."),
    ] = None
    limit: Annotated[Limit | None, about("At most this many, oldest first; by default all.")] = None
