"""All entities, and the ways between them."""

from collections.abc import Callable, Iterable, Iterator

from soda_state.state.embedded.entity import PARENT_EDGE, Edge, Entity, Feedback
from soda_state.state.embedded.times import standard


class Graph:
    """One that was read from files is shared between threads, so only a `copy` is changed."""

    def __init__(self, entities: dict[str, Entity]) -> None:
        self.entities = entities
        mentioners: dict[str, list[str]] = {}
        for entity in entities.values():
            for target in entity.mentions():
                mentioners.setdefault(target, []).append(entity.id)
        self._mentioners = mentioners  # Its lists are replaced, never altered.

    def copy(self) -> "Graph":
        twin = Graph({})
        twin.entities, twin._mentioners = dict(self.entities), dict(self._mentioners)
        return twin

    def put(self, entity_id: str, entity: Entity | None) -> None:
        old = self.entities.get(entity_id)
        before, after = old.mentions() if old else set(), entity.mentions() if entity else set()
        for target in before - after:
            self._mentioners[target] = [id for id in self._mentioners[target] if id != entity_id]
        for target in after - before:
            self._mentioners[target] = [*self._mentioners.get(target, ()), entity_id]
        if entity is None:
            self.entities.pop(entity_id, None)
        else:
            self.entities[entity_id] = entity

    def mentioners(self, entity_id: str) -> list[Entity]:
        return [self.entities[id] for id in self._mentioners.get(entity_id, ())]

    def incoming(self, entity_id: str) -> Iterator[tuple[Entity, Edge]]:
        for source in self.mentioners(entity_id):
            for edge in source.relationships:
                if edge.to == entity_id:
                    yield source, edge

    def parent(self, entity: Entity) -> str | None:
        if entity.parent_id:
            return entity.parent_id if entity.parent_id in self.entities else None
        if entity.id not in self._mentioners:
            return None
        parents = (source for source, edge in self.incoming(entity.id) if edge.type == PARENT_EDGE)
        return next((source.id for source in parents if source.kind == entity.kind), None)

    def children(self, entity: Entity) -> list[Entity]:
        by_edge = self._targets(entity, PARENT_EDGE)
        candidates = {child.id: child for child in (*self.mentioners(entity.id), *by_edge)}
        return oldest_first(c for c in candidates.values() if self.parent(c) == entity.id)

    def blockers(self, entity: Entity) -> list[Entity]:
        """Those of its own kind that it waits for, whatever their status."""
        return self._neighbours(entity, outgoing="depends-on", incoming="blocks")

    def waiters(self, entity: Entity) -> list[Entity]:
        return self._neighbours(entity, outgoing="blocks", incoming="depends-on")

    def feedback_on(self, entity_id: str) -> list[tuple[Entity, Feedback]]:
        """With the entity that keeps each, oldest first."""
        found = [
            (giver, item)
            for giver in self.mentioners(entity_id)
            for item in giver.feedback
            if item.to_id == entity_id
        ]
        return sorted(found, key=lambda pair: standard(pair[1].created_at))

    def _neighbours(self, entity: Entity, *, outgoing: str, incoming: str) -> list[Entity]:
        found = self._targets(entity, outgoing) if entity.relationships else []
        if entity.id in self._mentioners:
            found += [source for source, edge in self.incoming(entity.id) if edge.type == incoming]
        return found and list({e.id: e for e in found if e.kind == entity.kind}.values())

    def _targets(self, entity: Entity, type: str) -> list[Entity]:
        edges = (edge for edge in entity.relationships if edge.type == type)
        return [self.entities[edge.to] for edge in edges if edge.to in self.entities]


def oldest_first(entities: Iterable[Entity]) -> list[Entity]:
    return sorted(entities, key=lambda entity: standard(entity.created_at))


def route(start: str, goal: str, step: Callable[[str], Iterable[str]]) -> list[str] | None:
    """The ids from `start` to `goal`, if repeated steps lead there."""
    came_from: dict[str, str | None] = {start: None}
    pending = [start]
    while pending and goal not in came_from:
        here = pending.pop()
        for there in step(here):
            if there not in came_from:
                came_from[there] = here
                pending.append(there)
    if goal not in came_from:
        return None
    way = [goal]
    while previous := came_from[way[-1]]:
        way.append(previous)
    return way[::-1]
