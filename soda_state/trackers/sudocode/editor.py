"""The rules that hold however an entity is changed, by a command or in its Markdown file."""

from collections.abc import Callable, Iterable
from typing import Any

from soda_state.errors import Rejected
from soda_state.trackers.graph import route
from soda_state.trackers.sudocode import ids, references
from soda_state.trackers.sudocode.entity import PARENT_EDGE, Edge, Entity, Kind, collated
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.times import following

Observer = Callable[[Entity | None, Entity | None], None]


class Editor:
    """Changes made at the time `now`. After a refusal, the caller rolls the store back."""

    def __init__(self, store: Store, now: str, observe: Observer) -> None:
        self.store, self.graph, self.now = store, Graph(store), now
        self._observe = observe

    def new_id(self, kind: Kind, uuid: str) -> str:
        store = self.store
        if not store.state.is_early:
            return ids.hashed(kind, uuid, store.rough_count(), store)
        meta = {**ids.FIRST_META, **store.state.meta}
        number = ids.next_number(meta, kind, ())
        while (id := f"{ids.prefix(meta, kind)}-{number:03}") in store:
            number += 1
        store.state.meta = {**meta, f"next_{kind}_id": number + 1}
        store.save_state()
        return id

    def add(self, entity: Entity) -> Entity:
        if entity.created_at is None:
            created_at = following(self.store.last_created_at(entity.kind), self.now)
            entity = entity.replace(created_at=created_at, updated_at=created_at)
        blank = Entity(entity.id, entity.kind)
        entity = self._completed(blank, entity.replace(updated_at=entity.updated_at or self.now))
        self._put(None, entity)
        self._check(blank, entity)
        return entity

    def change(self, entity_id: str, **changes: Any) -> Entity:
        old = self.store[entity_id]
        new = self._completed(old, old.replace(**changes))
        if new == old:
            return old
        may_be_free = self._losing_a_blocker(old, new)
        new = new.replace(updated_at=following(old.updated_at, self.now))
        self._put(old, new)
        self._check(old, new)
        if new.parent_id != old.parent_id:
            self.drop_parent_edges(new)
        self._release(may_be_free)
        return self.store[entity_id]

    def remove(self, entity_id: str) -> None:
        """Remove it and all that points to it, or Sudocode could no longer import the files."""
        entity = self.store[entity_id]
        waiters = self.graph.waiters(entity)
        self._put(entity, None)
        for other in self.store.mentioners(entity_id):
            self.change(
                other.id,
                parent_id=None if other.parent_id == entity_id else other.parent_id,
                relationships=tuple(e for e in other.relationships if e.to != entity_id),
                feedback=tuple(item for item in other.feedback if item.to_id != entity_id),
            )
        self._release(waiters)

    def link(self, source_id: str, edge: Edge) -> None:
        edges = self.store[source_id].relationships
        if edge not in edges:
            self.change(source_id, relationships=(*edges, edge))

    def unlink(self, source_id: str, edge: Edge) -> None:
        edges = self.store[source_id].relationships
        self.change(source_id, relationships=tuple(other for other in edges if other != edge))

    def drop_parent_edges(self, child: Entity) -> None:
        """Remove `parent-child` edges, the early dialect's other way to name a parent."""
        for source, edge in list(self.graph.incoming(child.id)):
            if edge.type == PARENT_EDGE:
                self.unlink(source.id, edge)

    def _put(self, old: Entity | None, new: Entity | None) -> None:
        if new:
            self.store.put(new)
        elif old:
            self.store.remove(old.id)
        self._observe(old, new)

    def _completed(self, old: Entity, new: Entity) -> Entity:
        """The entity with its derived fields set, and its lists in Sudocode's order."""
        if (old.status == "closed") != (new.status == "closed"):
            given = new.closed_at if new.closed_at != old.closed_at else None
            new = new.replace(closed_at=(given or self.now) if new.status == "closed" else None)
        if old.archived != new.archived:
            new = new.replace(archived_at=(new.archived_at or self.now) if new.archived else None)
        edges, feedback, tags = old.relationships, new.feedback, old.tags
        if (wanted := {*new.relationships, *self._new_references(old, new)}) != set(edges):
            edges = tuple(sorted(wanted, key=lambda edge: (collated(edge.to), edge.type)))
        if len(feedback) > 1 and feedback != old.feedback:
            feedback = tuple(sorted(feedback, key=lambda item: collated(item.id)))
        if set(new.tags) != set(tags):
            tags = tuple(sorted(set(new.tags), key=collated))
        return new.replace(relationships=edges, feedback=feedback, tags=tags)

    def _new_references(self, old: Entity, new: Entity) -> set[Edge]:
        """Only references new to the text, so that a link that was removed stays removed."""
        if old.text == new.text:
            return set()
        fresh = set(references.edges_in(new.text)) - set(references.edges_in(old.text))
        return {edge for edge in fresh if edge.to in self.store and edge.to != new.id}

    def _check(self, old: Entity, new: Entity) -> None:
        if new.parent_id and new.parent_id != old.parent_id:
            parent = self.store.get(new.parent_id)
            if parent is None or parent.kind != new.kind:
                message = f"There is no {new.kind} {new.parent_id!r} to be the parent."
                raise Rejected("not_found", message)
            self._refuse_cycle(new.id, parent.id, self._parent_of, "would be its own ancestor")
        for edge in sorted(set(new.relationships) - set(old.relationships)):
            target = self.store.get(edge.to)
            if target is None:
                raise Rejected("not_found", f"There is no task or spec {edge.to!r} to link to.")
            if target.kind == new.kind and edge.type in ("blocks", "depends-on"):
                ends = (edge.to, new.id) if edge.type == "blocks" else (new.id, edge.to)
                self._refuse_cycle(*ends, self._blockers_of, "would wait for itself")

    def _refuse_cycle(
        self, start: str, first: str, step: Callable[[str], Iterable[str]], fault: str
    ) -> None:
        if way := route(first, start, step):
            shown = " -> ".join([start, *way] if len(way) < 12 else [start, first, "...", start])
            raise Rejected(
                "invalid", f"That makes a cycle, as {start} {fault}: {shown}. Remove a link first."
            )

    def _parent_of(self, entity_id: str) -> list[str]:
        parent = self.graph.parent(self.store[entity_id])
        return [parent] if parent else []

    def _blockers_of(self, entity_id: str) -> list[str]:
        return [blocker.id for blocker in self.graph.blockers(self.store[entity_id])]

    def _losing_a_blocker(self, old: Entity, new: Entity) -> list[Entity]:
        """The issues that lose a blocker through this change."""
        freed = self.graph.waiters(old) if new.status == "closed" != old.status else []
        for edge in sorted(set(old.relationships) - set(new.relationships)):
            target = self.store.get(edge.to)
            if target and target.kind == old.kind and edge.type in ("blocks", "depends-on"):
                freed.append(target if edge.type == "blocks" else old)
        return freed

    def _release(self, waiters: list[Entity]) -> None:
        """Sudocode marks a waiting issue `blocked`, and whoever unblocks it must reopen it."""
        for waiter in waiters:
            now = self.store.get(waiter.id)
            is_marked = now is not None and now.status == "blocked"
            if now and is_marked and not any(b.is_live for b in self.graph.blockers(now)):
                self.change(now.id, status="open")
