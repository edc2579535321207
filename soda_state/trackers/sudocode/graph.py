"""The graph of entities and their links."""

from collections.abc import Callable, Iterable, Iterator

from soda_state.trackers.sudocode.entity import PARENT_EDGE, Edge, Entity, Feedback, Kind
from soda_state.trackers.sudocode.times import standard


class _Index:
    """A reverse index: for each id, the entities whose `targets` include it."""

    def __init__(self, targets: Callable[[Entity], Iterable[str]]) -> None:
        self.targets = targets
        self.sources: dict[str, list[str]] = {}

    def fill(self, entities: Iterable[Entity]) -> None:
        for entity in entities:
            for target in self.targets(entity):
                self.sources.setdefault(target, []).append(entity.id)

    def update(self, entity_id: str, old: Entity | None, new: Entity | None) -> None:
        """Copies of the graph share the lists, so those are replaced, never altered."""
        before, after = (set(self.targets(entity) if entity else ()) for entity in (old, new))
        for target in before - after:
            self.sources[target] = [id for id in self.sources[target] if id != entity_id]
        for target in after - before:
            self.sources[target] = [*self.sources.get(target, ()), entity_id]


class Graph:
    """One that was read from files is shared between threads, so only a `copy` is changed."""

    def __init__(self, entities: dict[str, Entity]) -> None:
        self.entities = entities
        self._children = _Index(lambda entity: (entity.parent_id,) if entity.parent_id else ())
        self._linkers = _Index(lambda entity: {edge.to for edge in entity.relationships})
        self._givers = _Index(lambda entity: {item.to_id for item in entity.feedback})
        self._indexes = (self._children, self._linkers, self._givers)
        self._unclosed: list[str] | None = None  # Sorted on demand, and shared with copies.
        for index in self._indexes:
            index.fill(entities.values())

    def copy(self) -> "Graph":
        clone = Graph({})
        clone.entities, clone._unclosed = self.entities.copy(), self._unclosed
        for index, original in zip(clone._indexes, self._indexes, strict=True):
            index.sources = original.sources.copy()
        return clone

    def put(self, entity_id: str, entity: Entity | None) -> None:
        old = self.entities.get(entity_id)
        for index in self._indexes:
            index.update(entity_id, old, entity)
        if self._unclosed is not None and _urgency(old) != _urgency(entity):
            if _urgency(entity) is None:
                self._unclosed = self._unclosed.copy()
                self._unclosed.remove(entity_id)
            else:
                self._unclosed = None
        if entity is None:
            self.entities.pop(entity_id, None)
        else:
            self.entities[entity_id] = entity

    def unclosed_issues(self) -> list[str]:
        """Their ids, most urgent first and then oldest first."""
        if self._unclosed is None:
            keys = {id: key for id, entity in self.entities.items() if (key := _urgency(entity))}
            self._unclosed = sorted(keys, key=keys.__getitem__)
        return self._unclosed

    def kind_of(self, entity_id: str) -> Kind:
        if entity := self.entities.get(entity_id):
            return entity.kind
        return "spec" if entity_id.lower().startswith(("s-", "spec-")) else "issue"

    def mentioners(self, entity_id: str) -> list[Entity]:
        found = {e.id: e for index in self._indexes for e in self._sources(index, entity_id)}
        return list(found.values())

    def incoming(self, entity_id: str) -> Iterator[tuple[Entity, Edge]]:
        for source in self._sources(self._linkers, entity_id):
            for edge in source.relationships:
                if edge.to == entity_id:
                    yield source, edge

    def parent(self, entity: Entity) -> str | None:
        if entity.parent_id:
            return entity.parent_id if entity.parent_id in self.entities else None
        if entity.id not in self._linkers.sources:
            return None
        parents = (source for source, edge in self.incoming(entity.id) if edge.type == PARENT_EDGE)
        return next((source.id for source in parents if source.kind == entity.kind), None)

    def children(self, entity: Entity) -> list[Entity]:
        if entity.id not in self._children.sources and not entity.relationships:
            return []
        by_edge = self._targets(entity, PARENT_EDGE)
        candidates = {c.id: c for c in (*self._sources(self._children, entity.id), *by_edge)}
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
            for giver in self._sources(self._givers, entity_id)
            for item in giver.feedback
            if item.to_id == entity_id
        ]
        if len(found) > 1:
            found.sort(key=lambda pair: standard(pair[1].created_at))
        return found

    def last_feedback_at(self, entity_id: str) -> str | None:
        givers = self._sources(self._givers, entity_id)
        times = [f.created_at for giver in givers for f in giver.feedback if f.to_id == entity_id]
        return max(map(standard, times), default=None)

    def _sources(self, index: _Index, entity_id: str) -> list[Entity]:
        return [self.entities[id] for id in index.sources.get(entity_id, ())]

    def _neighbours(self, entity: Entity, *, outgoing: str, incoming: str) -> list[Entity]:
        found = self._targets(entity, outgoing) if entity.relationships else []
        if entity.id in self._linkers.sources:
            found += [source for source, edge in self.incoming(entity.id) if edge.type == incoming]
        if len(found) > 1:
            found = oldest_first({other.id: other for other in found}.values())
        return found and [other for other in found if other.kind == entity.kind]

    def _targets(self, entity: Entity, type: str) -> list[Entity]:
        edges = (edge for edge in entity.relationships if edge.type == type)
        return [self.entities[edge.to] for edge in edges if edge.to in self.entities]


def _urgency(entity: Entity | None) -> tuple[int, str] | None:
    """None for anything but an unclosed issue."""
    if entity is None or entity.kind != "issue" or entity.status == "closed":
        return None
    return entity.priority, standard(entity.created_at)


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
