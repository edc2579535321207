"""Full-text search over outputs, input and the memory."""

from typing import Annotated, Literal

from soda_state.commands.base import Limit, PageStart, Query, Result, about


class Hit(Result):
    """`id` is that of the output or input. For the memory, it is the number of the line."""

    source: str
    id: int
    excerpt: str
    actor: str | None
    created_at: str | None


class Hits(Result):
    """`partial` says that nothing has all the words, so that these hits have only some."""

    hits: list[Hit]
    partial: bool = False

    def as_text(self) -> str:
        names = {"memory": "memory line"}
        lines = [f"{names.get(h.source, h.source)} {h.id}: {h.excerpt}" for h in self.hits]
        heading = ["Nothing has all the words. These have some:"] if self.partial else []
        return "\n".join(heading + lines) or "Nothing was found."


class SearchProject(Query[Hits]):
    """Search outputs, input and the memory, best match first."""

    kind = "project.search"
    positional = ("text",)

    text: Annotated[str, about('Any text. "Quotes" keep words together; auth* matches a start.')]
    source: Annotated[Literal["output", "input", "memory"] | None, about("Only this.")] = None
    limit: Annotated[Limit, about("At most this many.")] = 20
    offset: PageStart = 0
