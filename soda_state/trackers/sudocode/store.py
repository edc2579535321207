"""The live tasks and specs, which are rows of `soda.db`."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import msgspec

from soda_state.commands.embedded import TrackerMode
from soda_state.project.folder import Project
from soda_state.trackers.sudocode.entity import Edge, Entity, Kind
from soda_state.trackers.sudocode.times import standard

_decode = msgspec.json.Decoder(Entity).decode
_encode = msgspec.json.Encoder().encode
_FIRST_PAGE = 16

TABLES = tuple(
    f"tracker_{name}"
    for name in ("entities", "lines", "mentions", "versions", "state", "pages", "outdated_pages")
)


class Tip(msgspec.Struct, frozen=True):
    """A branch as it was last read. `tree` is its `.sudocode/` folder, if it has one."""

    commit: str
    tree: str | None


class State(msgspec.Struct, omit_defaults=True):
    """What the tracker knows besides its entities."""

    is_early: bool | None = None  # The dialect is open until there is a file or an entity.
    mode: TrackerMode = "jsonl"
    meta: dict[str, Any] = {}  # The early dialect's counters and prefixes.
    generation: int = 0  # Counts the times that lines were encoded or read.
    branch: str | None = None  # The branch that the main checkout was last seen on.
    tips: dict[str, Tip] = {}  # By the branches that were read while the checkout was on them.
    last_read: Tip | None = None  # The latest of those.
    passed_over: Tip | None = None  # The tip of `branch`, if that has not been read.
    left_behind: list[str] = []  # The entities that only a branch that was left has.
    deleted_pages: dict[str, str] = {}  # By entity, the pages whose deletion is not yet committed.
    target_tip: Tip | None = None  # That of the run's branch, whichever it was.
    refs_stamp: str = ""
    files_stamp: str = ""
    damage: list[str] = []  # What cannot be read in the files that `files_stamp` describes.
    repeats: list[str] = []  # Their lines that repeat an id.
    export_problem: str | None = None


class Store(Mapping[str, Entity]):
    """The entities by id. What it has read is cached, so it lives for one batch or one query.

    A reader may have to merge changes that the writer has not seen yet. So a store that is
    `read_only` copies its tables into memory when it is first written to.
    """

    def __init__(self, db: sqlite3.Connection, *, read_only: bool = False) -> None:
        self.db, self.read_only = db, read_only
        self.is_copy = False
        self.writes = 0
        self._entities: dict[str, Entity | None] = {}
        self._sources: dict[str, list[str]] = {}  # The ids of those that mention an entity.
        self._incoming: dict[str, list[tuple[str, Edge]]] = {}

    def get(self, entity_id: str, default: Any = None) -> Any:
        if entity_id not in self._entities:
            select = "SELECT entity FROM tracker_entities WHERE id = ?"
            row = self.db.execute(select, (entity_id,)).fetchone()
            self._entities[entity_id] = row and _decode(row[0])
        return self._entities[entity_id] or default

    def __getitem__(self, entity_id: str) -> Entity:
        entity: Entity | None = self.get(entity_id)
        if entity is None:
            raise KeyError(entity_id)
        return entity

    def __contains__(self, entity_id: object) -> bool:
        return isinstance(entity_id, str) and self.get(entity_id) is not None

    def __iter__(self) -> Iterator[str]:
        return iter([id for (id,) in self.db.execute("SELECT id FROM tracker_entities")])

    def __len__(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM tracker_entities").fetchone()[0])

    def of_kind(self, kind: Kind) -> list[Entity]:
        """All of them, oldest first. Their links are loaded too, since callers go on to those."""
        select = "SELECT entity FROM tracker_entities WHERE kind = ? ORDER BY created_at, rowid"
        found = [_decode(row[0]) for row in self.db.execute(select, (kind,))]
        self._entities.update((entity.id, entity) for entity in found)
        sources: dict[str, list[str]] = {entity.id: [] for entity in found}
        for target, source in self.db.execute("SELECT * FROM tracker_mentions"):
            sources.setdefault(target, []).append(source)
        self._sources |= sources
        return found

    def rough_count(self) -> int:
        """About how many entities there are. An exact count would read every one."""
        return int(self.db.execute("SELECT max(rowid) FROM tracker_entities").fetchone()[0] or 0)

    def has_uuid(self, uuid: str | None) -> bool:
        select = "SELECT 1 FROM tracker_entities WHERE json_extract(entity, '$.uuid') = ?"
        return self.db.execute(select, (uuid,)).fetchone() is not None

    def last_created_at(self, kind: Kind) -> str | None:
        select = "SELECT max(created_at) FROM tracker_entities WHERE kind = ?"
        latest: str | None = self.db.execute(select, (kind,)).fetchone()[0]
        return latest

    def unclosed_issues(self) -> Iterator[str]:
        """Their ids, most urgent first and then oldest first.

        A claim usually needs only the first few, so they are read in pages that double in size.
        """
        select = (
            "SELECT id FROM tracker_entities WHERE urgency IS NOT NULL "
            "ORDER BY urgency, created_at, rowid LIMIT ? OFFSET ?"
        )
        offset = 0
        while page := self.db.execute(select, (offset + _FIRST_PAGE, offset)).fetchall():
            yield from (id for (id,) in page)
            offset += len(page)

    def mentioners(self, entity_id: str) -> list[Entity]:
        """The other entities that have it as their parent, link to it or comment on it."""
        if entity_id not in self._sources:
            select = "SELECT source_id FROM tracker_mentions WHERE target_id = ?"
            self._sources[entity_id] = [id for (id,) in self.db.execute(select, (entity_id,))]
        return [self[id] for id in self._sources[entity_id]]

    def incoming(self, entity_id: str) -> list[tuple[Entity, Edge]]:
        """The links to it, with their sources. Each of a parent's many children asks for these."""
        if entity_id not in self._incoming:
            self._incoming[entity_id] = [
                (source.id, edge)
                for source in self.mentioners(entity_id)
                for edge in source.relationships
                if edge.to == entity_id
            ]
        return [(self[id], edge) for id, edge in self._incoming[entity_id]]

    def put(self, entity: Entity, line: bytes | None = None) -> None:
        """Without its `line` of JSONL, the entity is encoded when a line is next needed."""
        is_unclosed = entity.kind == "issue" and entity.status != "closed"
        self._link(entity.id, entity)
        self.write(
            "INSERT INTO tracker_entities VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "(kind, created_at, urgency, is_encoded, entity) = (excluded.kind, "
            "excluded.created_at, excluded.urgency, excluded.is_encoded, excluded.entity)",
            entity.id,
            entity.kind,
            standard(entity.created_at),
            float(entity.priority) if is_unclosed else None,  # A file may hold any integer.
            line is not None,
            _encode(entity).decode(),
        )
        if line is not None:
            self.write("REPLACE INTO tracker_lines VALUES (?, ?)", entity.id, line)

    def remove(self, entity_id: str) -> None:
        self._link(entity_id, None)
        self.write("DELETE FROM tracker_entities WHERE id = ?", entity_id)
        self.write("DELETE FROM tracker_lines WHERE id = ?", entity_id)

    def _link(self, entity_id: str, new: Entity | None) -> None:
        old, self._entities[entity_id] = self.get(entity_id), new
        self.writes += 1
        for edge in (*(old.relationships if old else ()), *(new.relationships if new else ())):
            self._incoming.pop(edge.to, None)
        before, after = old.mentions() if old else set(), new.mentions() if new else set()
        for target in (before ^ after) - {entity_id}:
            self._sources.pop(target, None)
            if target in after:
                self.write("INSERT INTO tracker_mentions VALUES (?, ?)", target, entity_id)
            else:
                delete = "DELETE FROM tracker_mentions WHERE target_id = ? AND source_id = ?"
                self.write(delete, target, entity_id)

    @cached_property
    def state(self) -> State:
        """Whoever changes it calls `save_state`."""
        row = self.db.execute("SELECT state FROM tracker_state").fetchone()
        return msgspec.json.decode(row[0], type=State)

    def choose_dialect(self, project: Project) -> None:
        """A project that has no files to tell by gets the setting's, with its first entity."""
        if self.state.is_early is None:
            self.state.is_early = project.settings().tracker_dialect == "early"
            self.save_state()

    def save_state(self) -> None:
        if not self.read_only:
            self.write("UPDATE tracker_state SET state = ?", _encode(self.state).decode())

    def write(self, sql: str, *values: object) -> None:
        self._writable().execute(sql, values)

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            self._writable().executemany(sql, rows)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An exception undoes what was written within."""
        db = self._writable()
        db.execute("SAVEPOINT tracker")
        try:
            yield
        except Exception:
            if db.in_transaction:  # Some errors make SQLite roll everything back.
                db.execute("ROLLBACK TO tracker")
            self.forget()
            raise
        finally:
            if db.in_transaction:
                db.execute("RELEASE tracker")

    def forget(self) -> None:
        """Drop what is cached, after a rollback."""
        self._entities, self._sources, self._incoming = {}, {}, {}
        if not self.read_only:
            self.__dict__.pop("state", None)

    def _writable(self) -> sqlite3.Connection:
        if self.read_only and not self.is_copy:
            copy = sqlite3.connect(":memory:", isolation_level=None)
            copy.execute("BEGIN")
            for table in TABLES:
                select = "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql IS NOT NULL"
                for (sql,) in self.db.execute(f"{select} ORDER BY rowid", (table,)):
                    copy.execute(sql)
            copy_tables(self.db, copy, TABLES)
            self.db, self.is_copy = copy, True
        return self.db


def copy_tables(
    source: sqlite3.Connection, target: sqlite3.Connection, tables: Iterable[str]
) -> None:
    for table in tables:
        rows = source.execute(f"SELECT * FROM {table}")
        target.execute(f"DELETE FROM {table}")
        places = ", ".join("?" * len(rows.description))
        target.executemany(f"INSERT INTO {table} VALUES ({places})", rows)
