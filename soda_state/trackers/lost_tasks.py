"""Uncommitted changes to tasks that git has taken away, as a reset or a stash does."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from soda_state.core.context import QueryContext
from soda_state.git.checkout import Checkout
from soda_state.trackers import select
from soda_state.trackers.graph import name_some
from soda_state.trackers.sudocode import jsonl_codec, lost_changes
from soda_state.trackers.sudocode.entity import KINDS, Entity
from soda_state.trackers.sudocode.folder import NAME
from soda_state.trackers.sudocode.lost_changes import RecordedChange
from soda_state.trackers.sudocode.reading import read_view

_MAX_COMMITS = 50


def find(ctx: QueryContext, last_events: int | None = None) -> list[RecordedChange]:
    """A change that some branch has committed is not lost, even if this checkout lacks it."""
    if select.tracker_name(ctx) != "sudocode":
        return []
    quiet = QueryContext(ctx.project, ctx.db, ctx.envelope)  # Others report what is unreadable.
    entities = read_view(quiet).graph.entities
    lost = [] if quiet.warnings else lost_changes.find(ctx.db, entities, last_events)
    if lost and ctx.location.git_folder is not None:
        for committed_at, then in _committed(Checkout(ctx, ctx.root), lost):
            lost = [
                change
                for change in lost
                if _seconds(change) > committed_at or not change.is_in(then.get(change.entity_id))
            ]
            if not lost:
                break
    return lost


def warning(ctx: QueryContext, last_events: int | None = None) -> str | None:
    if not (lost := find(ctx, last_events)):
        return None
    return (
        f"Changes to {name_some(sorted({change.entity_id for change in lost}))} are neither in the "
        "tracker's files nor in a commit, as after `git reset` or `git stash`. "
        "`soda-state tracker recover` brings them back, or with --discard forgets them."
    )


def _committed(
    checkout: Checkout, changes: list[RecordedChange]
) -> Iterator[tuple[int, dict[str, Entity]]]:
    """These entities in each commit since the first change, newest first, with its time."""
    ids = {change.entity_id.encode() for change in changes}
    log = checkout.ask(
        *("log", "--branches", "--remotes", "--tags", "--full-history", "--format=%H %ct"),
        *(f"--max-count={_MAX_COMMITS}", f"--since=@{min(map(_seconds, changes))}", "--", NAME),
    )
    for commit, seconds in map(str.split, log.stdout.decode().splitlines()):
        entities = {}
        for kind in KINDS:
            places = (f"{commit}:{NAME}/{folder}{kind}s.jsonl\n" for folder in ("", f"{kind}s/"))
            content = checkout.read("cat-file", "--batch", stdin="".join(places).encode())
            for line in content.split(b"\n"):
                if any(id in line[:200] for id in ids):
                    with suppress(ValueError):
                        entity = jsonl_codec.parse(line, kind)
                        entities[entity.id] = entity
        yield int(seconds), entities


def _seconds(change: RecordedChange) -> int:
    return int(datetime.fromisoformat(change.made_at).timestamp())
