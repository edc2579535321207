"""The keys of front matter, in either dialect, and the fields of an entity that they stand for."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec

from soda_state.trackers.sudocode import times
from soda_state.trackers.sudocode.entity import (
    EDGE_LISTS,
    EDGE_TYPES,
    PARENT_EDGE,
    STATUSES,
    Edge,
    Entity,
    Feedback,
    Kind,
    kind_by_id,
)
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.markdown.frontmatter import Block, PageError, as_key

TIMES = ("created_at", "updated_at", "closed_at", "archived_at")
_ISSUE_TYPES = ("bug", "feature", "task", "epic", "chore")
_ALIASES = {"parent": "parent_id", **dict.fromkeys(EDGE_LISTS, "relationships")}


def field_of(key: str) -> str:
    return _ALIASES.get(key, key)


def read_value(block: Block, known: Entity) -> Any:
    """A value that `known` already has is accepted, even if it would be invalid as a new one."""
    try:
        return READERS[block.key](block)
    except PageError:
        value = getattr(known, field_of(block.key), None)
        if isinstance(value, str | int) and block.word() == str(value):
            return value
        raise


def _choice(*choices: str) -> Callable[[Block], str | None]:
    def read(block: Block) -> str | None:
        word = as_key(block.word() or "")
        if word and word not in choices:
            raise PageError(block.line, f"{block.key} should be one of {', '.join(choices)}")
        return word or None

    return read


def _number(most: int) -> Callable[[Block], int | None]:
    def read(block: Block) -> int | None:
        digits = (block.word() or "").lower().removeprefix("p")
        if digits and not (digits.isdecimal() and len(digits) < 20 and int(digits) <= most):
            raise PageError(block.line, f"{block.key} should be a whole number from 0 to {most}")
        return int(digits) if digits else None

    return read


def _time(block: Block) -> str | None:
    word = block.word()
    try:
        return times.spell(datetime.fromisoformat(word)) if word else None
    except (ValueError, OverflowError):
        raise PageError(block.line, f"{block.key} should be a date, such as 2025-10-16") from None


def _flag(block: Block) -> bool:
    return _choice("true", "false", "yes", "no", "1", "0")(block) in ("true", "yes", "1")


def _title(block: Block) -> str | None:
    title = block.text()
    if title and len(title) > 500:
        raise PageError(block.line, "title should have at most 500 characters")
    return title


def _listed_edges(block: Block) -> tuple[Edge, ...]:
    return tuple(Edge(to, EDGE_LISTS.get(block.key, "depends-on")) for to in block.words())


def _edges(block: Block) -> tuple[Edge, ...]:
    edges = []
    for item in _items(dict[str, Any])(block):
        to = item.get("to_id") or item.get("target_id") or item.get("to")
        type = as_key(str(item.get("relationship_type") or item.get("type"))).replace("_", "-")
        if not isinstance(to, str) or type not in (*EDGE_TYPES, PARENT_EDGE):
            reason = f"each relationship needs a to_id and a relationship_type out of {EDGE_TYPES}"
            raise PageError(block.line, reason)
        edges.append(Edge(to, type))
    return tuple(edges)


def _items(shape: Any) -> Callable[[Block], tuple[Any, ...]]:
    def read(block: Block) -> tuple[Any, ...]:
        try:
            items = msgspec.to_builtins(block.structure() or [])
            return tuple(msgspec.convert(items, list[shape]))
        except (msgspec.ValidationError, TypeError, RecursionError) as error:
            raise PageError(block.line, f"{block.key} is not as expected ({error})") from None

    return read


READERS: dict[str, Callable[[Block], Any]] = {
    **dict.fromkeys(("id", "uuid", "parent", "parent_id", "type"), Block.word),
    **dict.fromkeys(("assignee", "created_by"), Block.word),
    **dict.fromkeys(TIMES, _time),
    **dict.fromkeys((*EDGE_LISTS, "blocked_by"), _listed_edges),
    "title": _title,
    "description": Block.text,
    "status": _choice(*STATUSES),
    "priority": _number(4),
    "issue_type": _choice(*_ISSUE_TYPES),
    "estimated_minutes": _number(10**9),
    "archived": _flag,
    "tags": lambda block: tuple(block.words()),
    "relationships": _edges,
    "feedback": _items(Feedback),
    "external_links": _items(dict[str, Any]),
}

_CURRENT = "id title priority created_at parent_id tags relationships status assignee closed_at"
_EARLY = (
    "id title description status priority issue_type assignee estimated_minutes created_at "
    "updated_at closed_at created_by spec_refs parent blocks blocked_by related tags"
)
# With these, the Markdown alone can rebuild the JSONL. `updated_at` also tells which version of its
# entity an edited page was made from.
_MARKDOWN_MODE_EXTRA = (
    "description type issue_type estimated_minutes created_by archived archived_at updated_at uuid "
    "relationships external_links feedback"
)
ISSUE_ONLY = ("status", "issue_type", "assignee", "estimated_minutes", "closed_at", "blocked_by")


def written_values(entity: Entity, graph: Graph | None, *, is_early: bool) -> dict[str, Any]:
    """The front matter, in its dialect's order. Only the early one has keys with no value."""
    values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(entity.replace(content="")))
    edges = list(entity.relationships)
    if is_early:
        for key, type in EDGE_LISTS.items():
            values[key] = [edge.to for edge in edges if edge.type == type]
        edges = [edge for edge in edges if edge.type not in EDGE_LISTS.values()]
        values["parent"] = entity.parent_id
        blockers = graph.blockers(entity) if graph else []
        values["blocked_by"] = [other.id for other in blockers if other.is_live]
    values["relationships"] = [
        {"to_id": edge.to, "to_type": _kind_of(edge.to, graph), "relationship_type": edge.type}
        for edge in edges
    ]
    always = _EARLY.split() if is_early else ["id", "title", "priority"]
    keys = f"{_EARLY if is_early else _CURRENT} {_MARKDOWN_MODE_EXTRA}".split()
    return {
        key: values[key]
        for key in keys
        if (values[key] or key in always or (key == "estimated_minutes" and values[key] == 0))
        and (entity.kind == "issue" or key not in ISSUE_ONLY)
    }


def _kind_of(entity_id: str, graph: Graph | None) -> Kind:
    entity: Entity | None = graph.entities.get(entity_id) if graph else None
    return entity.kind if entity else kind_by_id(entity_id)
