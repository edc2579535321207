"""What the memory's commands and queries do."""

from hashlib import sha256

from soda_state.commands.memory import (
    AppendMemory,
    EditMemory,
    ListMemoryVersions,
    Memory,
    MemoryNote,
    MemoryVersion,
    ReadMemory,
    ReplacedMemories,
    ReplacedMemory,
    ReplaceMemory,
    RestoreMemory,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db.connection import page
from soda_state.errors import Rejected
from soda_state.handlers.memory_file import VERSION_DIGITS, StagedMemory, refuse_utf_16, version_of
from soda_state.system import files

CURATE_ABOVE_BYTES = 50 * 1024
RESTORABLE_EDITS = 100  # Each keeps a whole copy. An older one's note still says what it changed.

_FORGET_OLD_EDIT = """
    DELETE FROM memory_versions WHERE (version, replaced_at) = (
        SELECT previous_version, added_at FROM memory_notes WHERE replaced_text IS NOT NULL
        ORDER BY id DESC LIMIT 1 OFFSET ?
    )
"""


@handles(AppendMemory, Effect.FILES)
def append_memory(command: AppendMemory, ctx: CommandContext) -> MemoryVersion:
    memory = _staged(ctx)
    previous = memory.version()
    memory.add_note(command.text, pin=command.pin)
    _record_note(ctx, command.text, previous, is_pinned=command.pin)
    return _describe(memory, ctx)


@handles(EditMemory, Effect.FILES)
def edit_memory(command: EditMemory, ctx: CommandContext) -> MemoryVersion:
    memory = _staged(ctx)
    previous = memory.version()
    _replace(ctx, memory.edited(command.old, command.new))
    _record_note(ctx, command.new, previous, replaced_text=command.old)
    ctx.db.execute(_FORGET_OLD_EDIT, (RESTORABLE_EDITS,))
    return _describe(memory, ctx)


@handles(ReplaceMemory, Effect.FILES)
def replace_memory(command: ReplaceMemory, ctx: CommandContext) -> MemoryVersion:
    memory, version = _staged(ctx), command.if_version
    appended = _appended_since(ctx, version) if version and command.keep_appended else None
    if appended is None:
        _require_version(memory, version, may_keep=not command.keep_appended)
    _replace(ctx, command.text.encode())
    for note in appended or ():
        memory.add_note(note.text, pin=note.pin)
    return _describe(memory, ctx)


@handles(RestoreMemory, Effect.FILES)
def restore_memory(command: RestoreMemory, ctx: CommandContext) -> MemoryVersion:
    memory, content = _staged(ctx), _replaced(ctx, command.version)
    _require_version(memory, command.if_version)
    _replace(ctx, content)
    return _describe(memory, ctx)


@handles(ReadMemory)
def read_memory(query: ReadMemory, ctx: QueryContext) -> Memory:
    content = ctx.read_memory()
    if query.version not in (None, version_of(content)):
        content = _replaced(ctx, query.version)
    refuse_utf_16(ctx.project.memory, content)
    try:
        text = files.decode(content)
    except UnicodeError:
        text = files.decode(content, "replace")
        ctx.warn(f"{ctx.project.memory} is not all UTF-8, so some characters read as \ufffd.")
    return Memory(version_of(content), len(content), text)


@handles(ListMemoryVersions)
def list_memory_versions(query: ListMemoryVersions, ctx: QueryContext) -> ReplacedMemories:
    versions = ctx.db.execute(
        "SELECT version, length(content), replaced_at, replaced_by FROM memory_versions "
        "ORDER BY rowid DESC"
    ).fetchall()
    notes = ctx.db.execute(
        "SELECT added_at, added_by, text, is_pinned, replaced_text FROM memory_notes "
        f"ORDER BY id DESC {page(query.limit, query.offset)}"
    )
    return ReplacedMemories(
        [ReplacedMemory(*row) for row in versions],
        [MemoryNote(at, by, text, bool(pin), old) for at, by, text, pin, old in notes],
    )


def _staged(ctx: CommandContext) -> StagedMemory:
    return ctx.staged("memory", lambda: StagedMemory(ctx.project.memory))


def _require_version(memory: StagedMemory, version: str | None, *, may_keep: bool = False) -> None:
    if version not in (None, memory.version()):
        raise Rejected(
            "stale_version",
            f"The memory has changed since version {version!r}; it is now {memory.version()!r}. "
            "Read it again, and redo your edit."
            + " If notes were only appended, keep_appended keeps them."
            * may_keep,
        )


def _replace(ctx: CommandContext, content: bytes) -> None:
    memory = _staged(ctx)
    old = memory.content or b""
    if old and old != content:
        ctx.db.execute(
            "REPLACE INTO memory_versions (version, replaced_at, replaced_by, content) "
            "VALUES (?, ?, ?, ?)",
            (memory.version(), ctx.now, ctx.actor, old),
        )
    memory.replace(content)


def _record_note(
    ctx: CommandContext,
    text: str,
    previous_version: str,
    *,
    is_pinned: bool = False,
    replaced_text: str | None = None,
) -> None:
    version = _staged(ctx).version()
    ctx.db.execute(
        "INSERT INTO memory_notes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (text, ctx.actor, ctx.now, is_pinned, replaced_text, version, previous_version),
    )


def _appended_since(ctx: CommandContext, version: str) -> list[AppendMemory] | None:
    """The notes that lead from `version` to the present one. None if more than that changed."""
    memory = _staged(ctx)
    reached = memory.version()
    appended: list[AppendMemory] = []
    for text, is_pinned, after, before in ctx.db.execute(
        "SELECT text, is_pinned, version, previous_version FROM memory_notes "
        "WHERE replaced_text IS NULL ORDER BY id DESC"
    ):
        if reached == version:
            break
        if after == reached:
            appended.append(AppendMemory(text, bool(is_pinned)))
            reached = before
    return appended[::-1] if reached == version else _appended_by_hand(memory.buffer, version)


def _appended_by_hand(content: bytearray, version: str) -> list[AppendMemory] | None:
    """If the file's first lines are that version, the rest was appended."""
    digest, size = sha256(), 0
    for line in content.splitlines(keepends=True):
        words = line.rstrip(b"\r\n")
        for piece in (words, line[len(words) :]):
            if digest.hexdigest()[:VERSION_DIGITS] == version:
                rest = files.decode(bytes(content[size:]), "replace").lstrip("\r\n")
                return [AppendMemory(rest)] if rest else []
            digest.update(piece)
            size += len(piece)
    return None


def _replaced(ctx: QueryContext, version: str | None) -> bytes:
    select = "SELECT content FROM memory_versions WHERE version = ?"
    if row := ctx.db.execute(select, (version,)).fetchone():
        return bytes(row[0])
    raise Rejected(
        "not_found", f"No version {version!r} was replaced. `soda-state memory history` shows them."
    )


def _describe(memory: StagedMemory, ctx: CommandContext) -> MemoryVersion:
    if len(memory.buffer) > CURATE_ABOVE_BYTES:
        ctx.warn(
            f"{ctx.project.memory} is over {CURATE_ABOVE_BYTES // 1024} KB and may need curation. "
            "Shorten it with memory.edit or memory.replace."
        )
    return MemoryVersion(memory.version(), len(memory.buffer))
