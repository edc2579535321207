"""Changing `memory.md`, so that whatever a person saved stays as they saved it."""

import codecs
import re
from hashlib import sha256
from pathlib import Path

from soda_state.core.staged_files import StagedFile
from soda_state.errors import Rejected
from soda_state.render.pinned import pinned_sections

VERSION_DIGITS = 16
_LINE_BREAK = re.compile(r"(?:\r\n|\n|\r(?!\n))")


def version_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:VERSION_DIGITS]


def refuse_utf_16(path: Path, content: bytes | bytearray) -> None:
    """A stray byte in the memory is tolerated, but a note would corrupt a file in UTF-16."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Rejected("bad_file", f"{path} is in UTF-16. Save it as UTF-8.")


class StagedMemory(StagedFile):
    _unpinned_version: str | None = None  # Known to end outside a pinned section.

    def version(self) -> str:
        return self.digest()[:VERSION_DIGITS]

    def add_note(self, note: str, *, pin: bool) -> None:
        if pin:
            self._pin(note)
            return
        if self._unpinned_version != self.version():
            note = self._end_pinned_section(note)
        self._append_lines(note)
        self._unpinned_version = None if "pinned" in note.lower() else self.version()

    def edited(self, old: str, new: str) -> bytes:
        """The content with `new` for the only `old`. Any kind of line break matches the others."""
        text = self._exact_text()
        pattern = re.compile(_LINE_BREAK.pattern.join(map(re.escape, _LINE_BREAK.split(old))))
        if not (found := pattern.search(text)):
            raise Rejected(
                "not_found", "The memory does not hold `old`. Read it, and copy the text exactly."
            )
        if pattern.search(text, found.start() + 1 + found[0].startswith("\r\n")):
            raise Rejected(
                "invalid", "The memory holds `old` more than once. Add some of the text around it."
            )
        new = _LINE_BREAK.sub(self._line_break(), new)
        return _encode(text[: found.start()] + new + text[found.end() :])

    def _pin(self, note: str) -> None:
        text = self._exact_text()
        sections = pinned_sections(text)
        level = sections[-1].level if sections else 2
        note = _below(level, note)
        if not sections:
            gap = self._line_break() if text.strip("\ufeff") else ""
            self._append_lines(f"{gap}## Pinned{self._line_break() * 2}{note}")
        elif sections[-1].end == len(text):
            self._append_lines(note)
        else:
            last_line = len(text[: sections[-1].end].rstrip())
            end = next(_LINE_BREAK.finditer(text, last_line)).end()
            self.replace(_encode(text[:end] + self._ended(note) + text[end:]))

    def _end_pinned_section(self, note: str) -> str:
        """The note, under a new heading if it would otherwise be pinned by accident."""
        text = self._exact_text()
        with_note = f"{text}\n{note}"
        for section in pinned_sections(with_note):
            if section.start < len(text) and with_note[len(text) : section.end].strip():
                line_break = self._line_break()
                return f"{line_break}{'#' * section.level} Notes{line_break * 2}{note}"
        return note

    def _append_lines(self, lines: str) -> None:
        is_empty = not self.buffer or self.buffer == codecs.BOM_UTF8
        is_mid_line = not is_empty and not self.buffer.endswith((b"\n", b"\r"))
        self.append(_encode("\n" * is_mid_line + self._ended(lines)))

    def _ended(self, lines: str) -> str:
        return lines if lines.endswith("\n") else lines + self._line_break()

    def _line_break(self) -> str:
        return next((end for end in ("\r\n", "\r") if self.buffer.endswith(end.encode())), "\n")

    def _exact_text(self) -> str:
        """Text that `_encode` turns into the same bytes again, with any byte order mark."""
        refuse_utf_16(self.path, self.buffer)
        return self.buffer.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _below(level: int, note: str) -> str:
    """A note that begins with a heading must not end the section that it is pinned in."""
    return re.sub(rf"\A\s*#{{1,{level}}}(?=[ \t])", "#" * min(level + 1, 6), note)
