"""A receipt as a tool's answer, within a size that every client shows whole."""

import os
from typing import Annotated, Any

import msgspec
from mcp import types

from soda_state.commands.base import Name, Offset, about
from soda_state.commands.receipt import Receipt
from soda_state.commands.snapshot import Snapshot
from soda_state.errors import Rejected

MAX_BYTES = 24_000  # Claude Code drops an answer of over 25,000 tokens.
_PAGE_BYTES = MAX_BYTES - 3000  # The rest is for warnings, and for saying what was cut.
_WARNING_BYTES = 2500
_KEPT_ANSWERS = 16
_CUT = " […]"
_LEAST_CHARACTERS, _MOST_FIELDS = 160, 100

# An agent pays for these with every task, so they leave out what `task_show` can tell.
_TASK_FIELDS = {
    "task.begin": ("id", "title", "description", "parent", "tags"),
    "task.land": ("id", "title", "status"),
}


class ReadMore(msgspec.Struct, forbid_unknown_fields=True):
    """Read on in an answer that was cut to fit."""

    answer: Annotated[Name, about("As that answer named it.")]
    offset: Annotated[Offset, about("Start at this byte.")] = 0


class Answers:
    """Keeps the last few answers that were cut, so that no command is repeated to read the rest."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}

    def of_receipt(self, receipt: Receipt, *, as_markdown: bool = False) -> types.CallToolResult:
        warnings = self._bounded(receipt.warnings)
        structured = None
        if error := receipt.error:
            text = f"{receipt.status} ({error.code}): {error.message}"
            text = self._first_page(text + (f"\n{_json(error.details)}" if error.details else ""))
        elif as_markdown:  # With nothing structured, which some agents would be shown instead.
            text = self._first_page(msgspec.convert(receipt.result, Snapshot).as_text())
        else:
            result = self._fitted(_brief(receipt))
            text, structured = _json(result), result | ({"warnings": warnings} if warnings else {})
        return _answer([text, *(f"warning: {w}" for w in warnings)], structured, error is not None)

    def read_more(self, request: ReadMore) -> types.CallToolResult:
        if request.answer not in self._kept:
            raise Rejected(
                "not_found",
                f"There is no answer {request.answer[:80]!r}: only the last {_KEPT_ANSWERS} that "
                "were cut are kept. Ask for it again.",
            )
        return _answer([self._page(request.answer, request.offset)])

    def _keep(self, text: str) -> str:
        name = os.urandom(3).hex()
        self._kept[name] = text.encode()
        if len(self._kept) > _KEPT_ANSWERS:
            del self._kept[next(iter(self._kept))]
        return name

    def _first_page(self, text: str) -> str:
        return text if _size(text) <= _PAGE_BYTES else self._page(self._keep(text), 0)

    def _page(self, name: str, start: int) -> str:
        whole, end = self._kept[name], start + _PAGE_BYTES
        while end < len(whole) and whole[end] & 0xC0 == 0x80:  # In the middle of a character.
            end -= 1
        text = whole[start:end].decode(errors="ignore")
        if end >= len(whole):
            return text
        return f"{text}\n[Cut at byte {end} of {len(whole)}. Go on with {_call(name, end)}]"

    def _fitted(self, result: dict[str, Any]) -> dict[str, Any]:
        """Long texts are cut first, and then long lists."""
        whole = _json(result)
        if _size(whole) <= _PAGE_BYTES:
            return result
        characters, items = _PAGE_BYTES, 1000
        while _size(_json(cut := _shortened(result, characters, items))) > _PAGE_BYTES:
            if not items:
                cut = {}
                break
            if characters > _LEAST_CHARACTERS:
                characters = characters * 2 // 3
            else:
                items = items * 2 // 3
        note = (
            f"Texts that end in{_CUT} were cut, and no list has more than its first {items} items. "
            f"Ask for less, or read all {_size(whole)} bytes with {_call(self._keep(whole), 0)}"
        )
        return {**cut, "truncated": note}

    def _bounded(self, warnings: list[str]) -> list[str]:
        if _size(_json(warnings)) + len("warning: ") * len(warnings) <= _WARNING_BYTES:
            return warnings
        whole = "\n".join(warnings)
        start = whole.encode()[: _WARNING_BYTES // 2].decode(errors="ignore")
        return [f"{start}{_CUT} Read them all with {_call(self._keep(whole), 0)}"]


def _brief(receipt: Receipt) -> dict[str, Any]:
    result: dict[str, Any] = receipt.result
    if (fields := _TASK_FIELDS.get(receipt.kind or "")) is None:
        return result
    task = result["task"] and {name: value for name in fields if (value := result["task"][name])}
    check = result.get("check") and {name: result["check"][name] for name in ("outcome", "seconds")}
    return {name: v for name, v in (result | {"check": check}).items() if v} | {"task": task}


def _shortened(value: Any, characters: int, items: int) -> Any:
    match value:
        case str() if len(value) > characters:
            return value[:characters] + _CUT
        case list():
            return [_shortened(item, characters, items) for item in value[:items]]
        case dict():
            names = list(value)[: max(items, _MOST_FIELDS)]
            return {name: _shortened(value[name], characters, items) for name in names}
    return value


def _answer(
    texts: list[str], structured: dict[str, Any] | None = None, is_error: bool = False
) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text) for text in texts],
        structured_content=structured,
        is_error=is_error,
    )


def _call(name: str, offset: int) -> str:
    return f"read_more(answer='{name}', offset={offset})."


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _size(text: str) -> int:
    return len(text.encode())
