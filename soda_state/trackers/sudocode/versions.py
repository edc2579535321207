"""Every version of a line or a file that we have written or read.

Git puts old versions back all the time, by a stash, a switch or a reset. Knowing them is how we
tell that from somebody's edit, and how we find the version that an edit was made from.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from soda_state.trackers.sudocode import jsonl_codec
from soda_state.trackers.sudocode.entity import Kind
from soda_state.trackers.sudocode.jsonl_codec import Encoder
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.store import Store

KEPT_LINES = 20  # Of an entity's older lines, only the digests are kept.


class KnownVersion(NamedTuple):
    generation: int
    is_ours: bool  # We wrote it into a file.
    is_committed: bool  # We have seen the line in a commit.


def digest(content: bytes) -> str:
    """Git may convert line endings in a checkout, so they make no difference."""
    if b"\r" in content:  # Looking for one byte is far quicker than looking for two.
        content = content.replace(b"\r\n", b"\n").removesuffix(b"\r")
    return sha256(content).hexdigest()


class Versions:
    """A line is known by its entity's id, and a whole file by its name."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def find(self, name: str, content: bytes) -> KnownVersion | None:
        row = self._store.db.execute(
            "SELECT generation, is_ours, is_committed FROM tracker_versions "
            "WHERE name = ? AND digest = ?",
            (name, digest(content)),
        ).fetchone()
        return KnownVersion(*row) if row else None

    def add_files(self, contents: Mapping[str, bytes], *, are_ours: bool) -> None:
        self._store.write_many(
            "INSERT INTO tracker_versions VALUES (?, ?, 0, ?, 0, NULL) "
            "ON CONFLICT DO UPDATE SET is_ours = is_ours OR excluded.is_ours",
            ((name, digest(content), are_ours) for name, content in contents.items()),
        )

    def disown(self, contents: Mapping[str, bytes]) -> None:
        self._store.write_many(
            "UPDATE tracker_versions SET is_ours = 0 WHERE name = ? AND digest = ?",
            ((name, digest(content)) for name, content in contents.items()),
        )

    def add_lines(self, lines: Mapping[str, bytes]) -> None:
        """They become the newest versions of their entities, even if they were known before."""
        if not lines:
            return
        store = self._store
        store.state.generation += 1
        store.save_state()
        store.write_many(
            "INSERT INTO tracker_versions VALUES (?, ?, ?, 0, 0, ?) "
            "ON CONFLICT DO UPDATE SET generation = excluded.generation, line = excluded.line",
            ((id, digest(line), store.state.generation, line) for id, line in lines.items()),
        )
        store.write_many(
            "UPDATE tracker_versions SET line = NULL WHERE rowid IN (SELECT rowid FROM "
            "tracker_versions WHERE name = ? AND line IS NOT NULL ORDER BY generation DESC "
            f"LIMIT -1 OFFSET {KEPT_LINES})",
            zip(lines),
        )

    def mark_committed(self, rows: Iterable[Row]) -> None:
        self._store.write_many(
            "UPDATE tracker_versions SET is_committed = 1 WHERE name = ? AND digest = ?",
            ((row.entity.id, digest(row.line)) for row in rows),
        )

    def was_committed(self, entity_id: str) -> bool:
        select = "SELECT 1 FROM tracker_versions WHERE name = ? AND is_committed"
        return self._store.db.execute(select, (entity_id,)).fetchone() is not None

    def rows_of(self, entity_id: str, kind: Kind, since: int = 0) -> list[Row]:
        """The entity's lines, newest first, back to the one that it had in generation `since`."""
        rows = []
        for generation, line in self._store.db.execute(
            "SELECT generation, line FROM tracker_versions WHERE name = ? AND line IS NOT NULL "
            "ORDER BY generation DESC",
            (entity_id,),
        ).fetchall():
            rows.append(Row(line, jsonl_codec.parse(line, kind)))
            if generation <= since:
                break
        return rows

    def nearest_generation(
        self, kind: Kind, rows: Mapping[str, Row], since: int
    ) -> tuple[int, int, set[str]]:
        """The oldest generation, from `since` on, that differs least from these lines.

        Also gives in how many entities it differs, and which live entities it had.
        """
        history = self._store.db.execute(
            "SELECT generation, name, digest FROM tracker_versions JOIN tracker_entities "
            "ON name = id WHERE kind = ? ORDER BY generation",
            (kind,),
        ).fetchall()
        digests = {id: digest(row.line) for id, row in rows.items()}
        differs = dict.fromkeys(rows, True)
        steps = Counter({0: len(rows)})
        for generation, id, known in history:
            is_different = digests.get(id) != known
            steps[generation] += is_different - differs.get(id, False)
            differs[id] = is_different
        distance, distances = 0, {}
        for generation, step in steps.items():
            distances[generation] = distance = distance + step
        later = [generation for generation in distances if generation >= since]
        nearest = min(later or distances, key=distances.__getitem__)
        ids = {id for generation, id, _ in history if generation <= nearest}
        return nearest, distances[nearest], ids

    def encode_changes(self) -> None:
        """Bring each changed entity's line up to date, keeping the keys that we do not know."""
        store, lines = self._store, {}
        encoder = Encoder(store.get, is_early=bool(store.state.is_early))
        for id, old in store.db.execute(
            "SELECT id, line FROM tracker_entities LEFT JOIN tracker_lines USING (id) "
            "WHERE NOT is_encoded"
        ).fetchall():
            entity = store[id]
            was = old and jsonl_codec.parse(old, entity.kind)
            lines[id] = encoder.update(old, was, entity) if was else encoder.create(entity)
        store.write_many("REPLACE INTO tracker_lines VALUES (?, ?)", lines.items())
        store.write_many("UPDATE tracker_entities SET is_encoded = 1 WHERE id = ?", zip(lines))
        self.add_lines(lines)

    def live_lines(self, kinds: Collection[Kind]) -> dict[str, bytes]:
        """The line of each live entity, oldest first."""
        self.encode_changes()
        select = (
            "SELECT id, line FROM tracker_entities JOIN tracker_lines USING (id) WHERE kind = ? "
            "ORDER BY created_at, tracker_entities.rowid"
        )
        return {id: line for kind in kinds for id, line in self._store.db.execute(select, (kind,))}
