"""An agent's session as a person reads it: what it said, what it ran, and what came of that."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec

from soda_state.commands.outputs import ShowOutput
from soda_state.commands.supervision import ReadTranscript, Transcript, TranscriptEntry
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.handlers.outputs import show_output
from soda_state.system import files
from soda_state.system.excerpts import start_and_end

_Event = dict[str, Any]
_Entries = Iterator[TranscriptEntry]

_PARAGRAPH_CHARACTERS = 2000  # Plain lines and a reply's pieces are joined up to this length.


@handles(ReadTranscript)
def read_transcript(query: ReadTranscript, ctx: QueryContext) -> Transcript:
    output = show_output(ShowOutput(query.output_id), ctx)
    # Anybody can record any path, so only the fleet's own folder is read.
    path = ctx.project.folder / "outputs" / "fleet" / Path(output.output_path or "").name
    content = files.read(path) if os.path.isfile(path) else None
    text = (output.content or "") if content is None else content.decode(errors="replace")
    entries: list[TranscriptEntry] = []
    for line in text.removesuffix("\n").split("\n"):
        for entry in _entries_of(line, _READERS.get(output.agent_type)):
            _append(entries, entry, has_pieces=output.agent_type == "gemini")
    entries = [entry for entry in entries if entry.text.strip()]
    page = entries[query.offset :][: query.limit]
    for entry in page:
        entry.text = start_and_end(BytesIO(entry.text.rstrip().encode()), query.max_bytes)
    return Transcript(page, len(entries), is_whole=content is not None or not output.output_path)


def _entries_of(line: str, reader: Callable[[_Event], _Entries] | None) -> list[TranscriptEntry]:
    """A line that is no event, or one of a shape that we do not expect, is shown as it is."""
    if reader:
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return list(reader(msgspec.json.decode(line, type=_Event)))
    return [TranscriptEntry("text", f"{line}\n")]


def _append(entries: list[TranscriptEntry], entry: TranscriptEntry, *, has_pieces: bool) -> None:
    joins = entry.kind == "text" or (entry.kind == "said" and has_pieces)
    last = entries[-1] if entries else None
    if joins and last and last.kind == entry.kind and len(last.text) < _PARAGRAPH_CHARACTERS:
        last.text += entry.text
    else:
        entries.append(entry)


def _claude(event: _Event) -> _Entries:
    match event:
        case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)}:
                        is_own = event["type"] == "assistant"
                        yield TranscriptEntry("said" if is_own else "text", text)
                    case {"type": "tool_use"}:
                        yield _call(block["name"], block["input"])
                    case {"type": "tool_result"}:
                        yield _result(block.get("content"), block.get("is_error"))
        case {"type": "system", "subtype": "api_retry"}:
            yield _result(f"Retrying after {event['error']}", True)
        case {"type": "result", "is_error": True}:
            yield _result(event.get("result") or event.get("errors") or event["subtype"], True)


def _codex(event: _Event) -> _Entries:
    is_start, is_end = event["type"] == "item.started", event["type"] == "item.completed"
    match event:
        case {"item": {"type": "agent_message", "text": str(text)}} if is_end:
            yield TranscriptEntry("said", text)
        case {"item": {"type": "command_execution"} as item} if is_start:
            yield _call("shell", {"command": item["command"]})
        case {"item": {"type": "command_execution"} as item} if is_end:
            yield _result(item["aggregated_output"], item["exit_code"])
        case {"item": {"type": "mcp_tool_call"} as item} if is_start:
            yield _call(item["tool"], item["arguments"])
        case {"item": {"type": "mcp_tool_call"} as item} if is_end:
            yield _result(item["error"] or item["result"], item["status"] == "failed")
        case {"item": {"type": "file_change", "changes": changes}} if is_end:
            yield from (_call(change["kind"], {"path": change["path"]}) for change in changes)
        case {"type": "error", "message": message} | {
            "item": {"type": "error", "message": message}
        }:
            yield _result(message, True)


def _gemini(event: _Event) -> _Entries:
    match event:
        case {"type": "message", "content": str(text)}:
            yield TranscriptEntry("said" if event["role"] == "assistant" else "text", text)
        case {"type": "tool_use"}:
            yield _call(event["tool_name"], event["parameters"])
        case {"type": "tool_result" | "result"}:
            yield _result(event.get("error") or event.get("output"), event["status"] == "error")
        case {"type": "error"}:
            yield _result(event["message"], True)


def _opencode(event: _Event) -> _Entries:
    match event:
        case {"type": "text", "part": {"text": str(text)}}:
            yield TranscriptEntry("said", text)
        case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
            yield _call(tool, state["input"])
            yield _result(state.get("error") or state.get("output"), state["status"] == "error")
        case {"type": "error", "error": error}:
            yield _result(error.get("data") or error["name"], True)


_READERS = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}


def _call(tool: str, arguments: _Event) -> TranscriptEntry:
    lines = (f"\n{name}: {_words(value)}" for name, value in arguments.items())
    return TranscriptEntry("call", f"{tool}{''.join(lines)}")


def _result(content: object, has_failed: object) -> TranscriptEntry:
    return TranscriptEntry("error" if has_failed else "result", _words(content))


def _words(value: object) -> str:
    match value:
        case None:
            return ""
        case str(text) | {"text": str(text)} | {"message": str(text)}:
            return text
        case list(parts) | {"content": list(parts)}:
            return "\n".join(map(_words, parts))
    return msgspec.json.encode(value).decode()
