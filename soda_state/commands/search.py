"""Full-text search over tasks, comments, messages, outputs, input and the memory."""

from typing import Annotated, Literal

from soda_state.commands.base import Limit, PageStart, Query, Result, about

Source = Literal["output", "input", "memory", "task", "comment", "message"]


class Hit(Result):
    """`id` is that of the output, input or message, or the number of the memory's line.

    For a comment it is its place among those of `task_id`, from 1, and for a task it is 0.
    `matched` has the words that matched, as the text spells them.
    """

    source: str
    id: int
    excerpt: str
    actor: str | None
    created_at: str | None
    task_id: str | None = None
    matched: list[str] = []

    def as_text(self) -> str:
        names = {
            "memory": f"memory line {self.id}",
            "task": f"task {self.task_id}",
            "comment": f"comment {self.id} on {self.task_id}",
        }
        return f"{names.get(self.source, f'{self.source} {self.id}')}: {self.excerpt}"


class Hits(Result):
    """`partial` says that nothing has all the words, so that these hits have only some."""

    hits: list[Hit]
    partial: bool = False

    def as_text(self) -> str:
        lines = [hit.as_text() for hit in self.hits]
        heading = ["Nothing has all the words. These have some:"] if self.partial else []
        return "\n".join(heading + lines) or "Nothing was found."


class SearchProject(Query[Hits]):
    """Search tasks, comments, messages, outputs, input and the memory, best match first."""

    kind = "project.search"
    positional = ("text",)
    origin = ("tracker",)

    text: Annotated[str, about('Any text. "Quotes" keep words together; auth* matches a start.')]
    source: Annotated[Source | None, about("Only this.")] = None
    limit: Annotated[Limit, about("At most this many.")] = 20
    offset: PageStart = 0
