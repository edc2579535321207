"""An issue or a spec, the same whichever dialect or file it came from."""

from functools import lru_cache
from itertools import compress
from operator import ne
from typing import Any, Literal

import msgspec

Kind = Literal["issue", "spec"]
KINDS: tuple[Kind, ...] = ("issue", "spec")
STATUSES = ("open", "in_progress", "blocked", "needs_review", "closed")
EDGE_TYPES = ("blocks", "depends-on", "implements", "references", "related", "discovered-from")
PARENT_EDGE = "parent-child"

# The early dialect's lists of ids, and the edge that each stands for.
EDGE_LISTS = {"spec_refs": "implements", "blocks": "blocks", "related": "related"}


class Edge(msgspec.Struct, frozen=True, order=True, gc=False):
    """A relationship, kept by the entity that it starts from."""

    to: str
    type: str


class Feedback(msgspec.Struct, frozen=True, gc=False):
    """A comment, kept by the issue that gives it, or else by the entity that it is about."""

    id: str = ""
    to_id: str = ""
    feedback_type: str = "comment"
    content: str = ""
    agent: str | None = None
    anchor: Any = None
    dismissed: bool = False
    created_at: str | None = None
    updated_at: str | None = None

    def about(self, entity_id: str) -> "Feedback":
        return msgspec.structs.replace(self, to_id=entity_id)


class Entity(msgspec.Struct, frozen=True, gc=False):
    """Fields have the names of the JSONL keys."""

    id: str
    kind: Kind
    uuid: str | None = None
    title: str = ""
    description: str = ""
    content: str = ""
    status: str = "open"
    priority: int = 2
    assignee: str | None = None
    archived: bool = False
    archived_at: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    closed_at: str | None = None
    parent_id: str | None = None
    file_path: str | None = None
    type: str | None = None
    issue_type: str | None = None
    estimated_minutes: int | None = None
    created_by: str | None = None
    relationships: tuple[Edge, ...] = ()
    tags: tuple[str, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    external_links: tuple[dict[str, Any], ...] = ()

    @property
    def text(self) -> str:
        """All its prose. Early lines have a description as well as a body."""
        if self.description and self.content:
            return f"{self.description}\n\n{self.content}"
        return self.description or self.content

    @property
    def is_live(self) -> bool:
        """Whether it blocks the entities that wait for it. Archiving makes no difference."""
        return self.kind == "issue" and self.status in ("open", "in_progress", "blocked")

    def mentions(self) -> set[str]:
        """The ids that it points to, other than in its text."""
        ids = {edge.to for edge in self.relationships}
        ids.update(item.to_id for item in self.feedback)
        if self.parent_id:
            ids.add(self.parent_id)
        return ids

    def replace(self, **changes: Any) -> "Entity":
        return msgspec.structs.replace(self, **changes)


def changed_fields(old: Entity, new: Entity) -> list[str]:
    is_different = map(ne, msgspec.structs.astuple(old), msgspec.structs.astuple(new))
    return list(compress(Entity.__struct_fields__, is_different))


def kind_by_id(entity_id: str) -> Kind:
    """A guess, for an entity that is not at hand."""
    return "spec" if entity_id.lower().startswith(("s-", "spec-")) else "issue"


_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = str.maketrans(_PUNCTUATION, "".join(map(chr, range(len(_PUNCTUATION)))))


@lru_cache(maxsize=1 << 14)  # Each new comment sorts all those of its task.
def collated(text: str) -> tuple[str, str]:
    """Sorts ASCII as Sudocode's locale does, so that its next export moves nothing."""
    return text.lower().translate(_RANKS), text.swapcase()
