"""What each Markdown file held at its last sync: the base of the next three-way merge."""

import sqlite3
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

import msgspec

from soda_state.trackers.sudocode.entity import Entity

_SELECT = "SELECT entity_id, name, digest, is_hand_made, entity FROM tracker_pages"
_decode = msgspec.json.Decoder(Entity).decode


class SyncRecord(NamedTuple):
    entity_id: str
    name: str
    digest: str
    is_hand_made: bool  # A person wrote or edited the file, so we never delete it.
    encoded: str

    @property
    def entity(self) -> Entity:
        return _decode(self.encoded)


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def entries(db: sqlite3.Connection) -> dict[str, SyncRecord]:
    return {row[0]: SyncRecord(*row) for row in db.execute(_SELECT)}


def digests(db: sqlite3.Connection) -> dict[str, str]:
    """By the file's name."""
    return dict(db.execute("SELECT name, digest FROM tracker_pages").fetchall())


def entry(db: sqlite3.Connection, entity_id: str) -> SyncRecord | None:
    row = db.execute(f"{_SELECT} WHERE entity_id = ?", (entity_id,)).fetchone()
    return SyncRecord(*row) if row else None


def previous(db: sqlite3.Connection, entity_id: str) -> Entity | None:
    """The base of a file that was edited just as we went to replace it."""
    select = "SELECT previous FROM tracker_pages WHERE entity_id = ? AND previous IS NOT NULL"
    row = db.execute(select, (entity_id,)).fetchone()
    return _decode(row[0]) if row else None


def record(
    db: sqlite3.Connection, entity: Entity, name: str, content: bytes, is_hand_made: bool
) -> None:
    encoded = msgspec.json.encode(entity).decode()
    db.execute(
        "REPLACE INTO tracker_pages VALUES "
        "(?, ?, ?, ?, ?, (SELECT entity FROM tracker_pages WHERE entity_id = ?))",
        (entity.id, name, digest(content), is_hand_made, encoded, entity.id),
    )


def forget(db: sqlite3.Connection, entity_id: str) -> None:
    db.execute("DELETE FROM tracker_pages WHERE entity_id = ?", (entity_id,))


def mark_outdated(db: sqlite3.Connection, entity_ids: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO tracker_outdated_pages VALUES (?)", zip(entity_ids))


def take_outdated(db: sqlite3.Connection) -> list[str]:
    ids = [id for (id,) in db.execute("SELECT entity_id FROM tracker_outdated_pages")]
    if ids:
        db.execute("DELETE FROM tracker_outdated_pages")
    return ids
