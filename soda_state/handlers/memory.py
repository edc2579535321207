"""`memory.md`. It is handled as bytes, so that whatever a person saved stays as they saved it."""

from hashlib import sha256

from soda_state.commands.memory import (
    AppendMemory,
    ListMemoryVersions,
    Memory,
    MemoryVersion,
    ReadMemory,
    ReplacedMemories,
    ReplacedMemory,
    ReplaceMemory,
    RestoreMemory,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.core.staged_files import StagedFile
from soda_state.errors import Rejected
from soda_state.system import files

CURATE_ABOVE_BYTES = 50 * 1024
_VERSION_DIGITS = 16


@handles(AppendMemory, Effect.FILES)
def append_memory(command: AppendMemory, ctx: CommandContext) -> MemoryVersion:
    staged = _staged(ctx)
    content = staged.buffer
    encoding = files.encoding_of(bytes(content[:2]))
    line_break = "\r\n" if content.endswith("\r\n".encode(encoding)) else "\n"
    text = command.text if command.text.endswith("\n") else command.text + line_break
    is_empty = content in (b"", "\ufeff".encode(encoding))
    if not is_empty and not content.endswith("\n".encode(encoding)):
        text = line_break + text
    staged.append(text.encode(encoding))
    return _describe(staged, ctx)


@handles(ReplaceMemory, Effect.FILES)
def replace_memory(command: ReplaceMemory, ctx: CommandContext) -> MemoryVersion:
    return _replace(ctx, command.text.encode(), command.if_version)


@handles(RestoreMemory, Effect.FILES)
def restore_memory(command: RestoreMemory, ctx: CommandContext) -> MemoryVersion:
    return _replace(ctx, _replaced(ctx, command.version), command.if_version)


@handles(ReadMemory)
def read_memory(query: ReadMemory, ctx: QueryContext) -> Memory:
    content = ctx.read(ctx.project.memory).whole() or b""
    if query.version not in (None, _version(content)):
        content = _replaced(ctx, query.version)
    try:
        text = files.decode(content)
    except UnicodeError:
        text = files.decode(content, "replace")
        ctx.warn(f"{ctx.project.memory} is not all UTF-8, so some characters read as \ufffd.")
    return Memory(_version(content), len(content), text)


@handles(ListMemoryVersions)
def list_memory_versions(query: ListMemoryVersions, ctx: QueryContext) -> ReplacedMemories:
    rows = ctx.db.execute(
        "SELECT version, length(content), replaced_at, replaced_by FROM memory_versions "
        "ORDER BY rowid DESC"
    )
    return ReplacedMemories([ReplacedMemory(*row) for row in rows])


def _staged(ctx: CommandContext) -> StagedFile:
    return ctx.staged("memory", lambda: StagedFile(ctx.project.memory))


def _replace(ctx: CommandContext, content: bytes, if_version: str | None) -> MemoryVersion:
    staged = _staged(ctx)
    old = staged.content or b""
    if if_version not in (None, _version(old)):
        raise Rejected(
            "stale_version",
            f"The memory has changed since version {if_version!r}; it is now {_version(old)!r}. "
            "Read it again, and redo your edit.",
        )
    if old and old != content:
        ctx.db.execute(
            "REPLACE INTO memory_versions (version, replaced_at, replaced_by, content) "
            "VALUES (?, ?, ?, ?)",
            (_version(old), ctx.now, ctx.actor, old),
        )
    staged.replace(content)
    return _describe(staged, ctx)


def _replaced(ctx: QueryContext, version: str | None) -> bytes:
    select = "SELECT content FROM memory_versions WHERE version = ?"
    if row := ctx.db.execute(select, (version,)).fetchone():
        return bytes(row[0])
    raise Rejected(
        "not_found", f"No version {version!r} was replaced. `soda-state memory history` shows them."
    )


def _describe(staged: StagedFile, ctx: CommandContext) -> MemoryVersion:
    if len(staged.buffer) > CURATE_ABOVE_BYTES:
        ctx.warn(
            f"{ctx.project.memory} is over {CURATE_ABOVE_BYTES // 1024} KB and may need curation. "
            "Shorten it with memory.replace."
        )
    return MemoryVersion(staged.digest()[:_VERSION_DIGITS], len(staged.buffer))


def _version(content: bytes) -> str:
    return sha256(content).hexdigest()[:_VERSION_DIGITS]
