"""The project's long-term memory: `memory.md`, plain Markdown that people may edit too."""

from typing import Annotated

from soda_state.commands.base import (
    Command,
    Limit,
    Name,
    PageStart,
    Query,
    Result,
    Text,
    Words,
    about,
)
from soda_state.errors import Rejected

IfVersion = Annotated[Name | None, about("Refuse unless the memory still has this version.")]


class MemoryVersion(Result):
    """`version` names the content, so that a hand edit changes it too."""

    version: str
    size_bytes: int


class Memory(MemoryVersion):
    text: str

    def as_text(self) -> str:
        return self.text

    def footnote(self) -> str:
        return f"version {self.version}"


class ReplacedMemory(MemoryVersion):
    replaced_at: str
    replaced_by: str | None


class MemoryNote(Result):
    """An append, or an edit that put `text` in the place of `replaced_text`."""

    added_at: str
    added_by: str | None
    text: str
    is_pinned: bool
    replaced_text: str | None


class ReplacedMemories(Result):
    versions: list[ReplacedMemory]
    notes: list[MemoryNote] = []


class AppendMemory(Command[MemoryVersion]):
    """Add text to the end of the memory, on lines of its own."""

    kind = "memory.append"
    positional = ("text",)

    text: Annotated[Words, about("What to remember, in Markdown.")]
    pin: Annotated[bool, about("Add it to the section Pinned, which a snapshot cuts last.")] = False


class EditMemory(Command[MemoryVersion]):
    """Replace one passage of the memory. It is refused unless `old` occurs exactly once."""

    kind = "memory.edit"
    positional = ("old", "new")
    destructive = True

    old: Annotated[Words, about("The text to replace, exactly as it stands.")]
    new: Annotated[Text, about("What takes its place; empty to delete it.")]


class ReplaceMemory(Command[MemoryVersion]):
    """Replace the whole memory. What it held stays restorable."""

    kind = "memory.replace"
    positional = ("text",)
    destructive = True

    text: Annotated[Text, about("The new memory.")]
    if_version: IfVersion = None
    keep_appended: Annotated[
        bool, about("If notes were appended since if_version, keep them instead of refusing.")
    ] = False

    def __post_init__(self) -> None:
        if self.keep_appended and self.if_version is None:
            raise Rejected("invalid", "keep_appended needs if_version, the version that you read.")


class RestoreMemory(Command[MemoryVersion]):
    """Bring back a version that was replaced. What the memory holds now stays restorable."""

    kind = "memory.restore"
    positional = ("version",)
    destructive = True

    version: Annotated[Name, about("A version from memory.history.")]
    if_version: IfVersion = None


class ReadMemory(Query[Memory]):
    """Read the memory, which is empty until something is written."""

    kind = "memory.read"

    version: Annotated[Name | None, about("Read this replaced version instead.")] = None


class ListMemoryVersions(Query[ReplacedMemories]):
    """List the versions that were replaced, and who added which note, newest first."""

    kind = "memory.history"

    limit: Annotated[Limit, about("At most this many notes.")] = 50
    offset: PageStart = 0
