"""What each actor last saw of the snapshot. It is a cache: without it, an actor is shown all."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.commands.snapshot import ReadSnapshot, Snapshot
from soda_state.commands.snapshot_changes import LinesByPart, lines_by_part
from soda_state.core.context import QueryContext
from soda_state.errors import Rejected

_KEPT_SECONDS = 7 * 86400


def record_seen(query: ReadSnapshot, snapshot: Snapshot, ctx: QueryContext) -> LinesByPart | None:
    """Note that the actor has seen this snapshot, and give what it saw before."""
    if ctx.actor is None:
        if query.changes:
            raise Rejected("invalid", "Changes are since an actor's last snapshot. Give an actor.")
        return None
    name = hashlib.sha256(msgspec.json.encode([ctx.actor, query.root])).hexdigest()[:32]
    path, before, lines = ctx.project.runtime / "seen" / name, None, lines_by_part(snapshot)
    with suppress(OSError, ValueError):
        before = msgspec.json.decode(path.read_bytes(), type=LinesByPart)
    with suppress(OSError):  # A sandbox may forbid it.
        if before is None:
            path.parent.mkdir(exist_ok=True)
            _forget_old(path.parent)
        if lines != before:
            temporary = path.with_suffix(f".{os.urandom(4).hex()}")
            temporary.write_bytes(msgspec.json.encode(lines))
            temporary.replace(path)
    return before


def _forget_old(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
