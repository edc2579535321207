"""The project's long-term memory: `memory.md`, plain Markdown that people may edit too."""

from typing import Annotated

from soda_state.commands.base import Command, Name, Query, Result, Text, Words, about

__all__ = [
    "AppendMemory",
    "ListMemoryVersions",
    "Memory",
    "MemoryVersion",
    "ReadMemory",
    "ReplaceMemory",
    "ReplacedMemories",
    "ReplacedMemory",
    "RestoreMemory",
]

IfVersion = Annotated[Name | None, about("Refuse unless the memory still has this version.")]


class MemoryVersion(Result):
    """`version` names the content, so that a hand edit changes it too."""

    version: str
    size_bytes: int


class Memory(MemoryVersion):
    text: str

    def as_text(self) -> str:
        return self.text


class ReplacedMemory(MemoryVersion):
    replaced_at: str
    replaced_by: str | None


class ReplacedMemories(Result):
    versions: list[ReplacedMemory]


class AppendMemory(Command[MemoryVersion]):
    """Add text to the end of the memory, on lines of its own."""

    kind = "memory.append"
    positional = ("text",)

    text: Annotated[Words, about("What to remember, in Markdown.")]


class ReplaceMemory(Command[MemoryVersion]):
    """Replace the whole memory. What it held stays restorable."""

    kind = "memory.replace"
    positional = ("text",)
    destructive = True

    text: Annotated[Text, about("The new memory.")]
    if_version: IfVersion = None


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
    """List the versions that were replaced, newest first."""

    kind = "memory.history"
