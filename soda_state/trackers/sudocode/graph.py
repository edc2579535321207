"""The graph of entities and their links."""

from collections.abc import Iterable

from soda_state.trackers.sudocode.entity import PARENT_EDGE, Edge, Entity, Feedback
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.times import standard


class Graph:
    def __init__(self, entities: Store) -> None:
        self.entities = entities

    def incoming(self, entity_id: str) -> list[tuple[Entity, Edge]]:
        return self.entities.incoming(entity_id)

    def parent(self, entity: Entity) -> str | None:
        if entity.parent_id:
            return entity.parent_id if entity.parent_id in self.entities else None
        parents = (source for source, edge in self.incoming(entity.id) if edge.type == PARENT_EDGE)
        return next((source.id for source in parents if source.kind == entity.kind), None)

    def children(self, entity: Entity) -> list[Entity]:
        by_field = (e for e in self.entities.mentioners(entity.id) if e.parent_id == entity.id)
        candidates = {c.id: c for c in (*by_field, *self._targets(entity, PARENT_EDGE))}
        return oldest_first(c for c in candidates.values() if self.parent(c) == entity.id)

    def blockers(self, entity: Entity) -> list[Entity]:
        """The entities of its own kind that it waits for, whatever their status."""
        return self._neighbours(entity, outgoing="depends-on", incoming="blocks")

    def waiters(self, entity: Entity) -> list[Entity]:
        return self._neighbours(entity, outgoing="blocks", incoming="depends-on")

    def feedback_on(self, entity_id: str) -> list[tuple[Entity, Feedback]]:
        """The comments on an entity, each with the entity that stores it, oldest first."""
        found = [
            (giver, item)
            for giver in self._givers(entity_id)
            for item in giver.feedback
            if item.to_id == entity_id
        ]
        if len(found) > 1:
            found.sort(key=lambda pair: standard(pair[1].created_at))
        return found

    def last_feedback_at(self, entity_id: str) -> str | None:
        givers = self._givers(entity_id)
        times = [f.created_at for giver in givers for f in giver.feedback if f.to_id == entity_id]
        return max(map(standard, times), default=None)

    def _givers(self, entity_id: str) -> list[Entity]:
        return [*filter(None, [self.entities.get(entity_id)]), *self.entities.mentioners(entity_id)]

    def _neighbours(self, entity: Entity, *, outgoing: str, incoming: str) -> list[Entity]:
        found = self._targets(entity, outgoing) if entity.relationships else []
        found += [source for source, edge in self.incoming(entity.id) if edge.type == incoming]
        if len(found) > 1:
            found = oldest_first({other.id: other for other in found}.values())
        return found and [other for other in found if other.kind == entity.kind]

    def _targets(self, entity: Entity, type: str) -> list[Entity]:
        edges = (edge for edge in entity.relationships if edge.type == type)
        return [self.entities[edge.to] for edge in edges if edge.to in self.entities]


def oldest_first(entities: Iterable[Entity]) -> list[Entity]:
    return sorted(entities, key=lambda entity: standard(entity.created_at))
