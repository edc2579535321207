"""Changing `memory.md`, so that whatever a person saved stays as they saved it."""

import re
from hashlib import sha256

from soda_state.core.staged_files import StagedFile
from soda_state.errors import Rejected
from soda_state.render.pinned import pinned_sections
from soda_state.system import files

VERSION_DIGITS = 16


def version_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:VERSION_DIGITS]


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
        """The content with `new` for the only `old`. Either kind of line break matches both."""
        text = self._exact_text()
        pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
        if not (found := pattern.search(text)):
            raise Rejected(
                "not_found", "The memory does not hold `old`. Read it, and copy the text exactly."
            )
        if pattern.search(text, found.start() + 1 + found[0].startswith("\r\n")):
            raise Rejected(
                "invalid", "The memory holds `old` more than once. Add some of the text around it."
            )
        new = re.sub(r"\r?\n", self._line_break(), new)
        return self._encode(text[: found.start()] + new + text[found.end() :])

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
            end = text.index("\n", len(text[: sections[-1].end].rstrip())) + 1
            self.replace(self._encode(text[:end] + self._ended(note) + text[end:]))

    def _end_pinned_section(self, note: str) -> str:
        """The note, under a new heading if it would otherwise be pinned by accident."""
        text = files.decode(bytes(self.buffer), "replace")
        with_note = f"{text}\n{note}"
        for section in pinned_sections(with_note):
            if section.start < len(text) and with_note[len(text) : section.end].strip():
                line_break = self._line_break()
                return f"{line_break}{'#' * section.level} Notes{line_break * 2}{note}"
        return note

    def _append_lines(self, lines: str) -> None:
        is_empty = self.buffer in (b"", self._encode("\ufeff"))
        is_mid_line = not is_empty and not self.buffer.endswith(self._encode("\n"))
        self.append(self._encode("\n" * is_mid_line + self._ended(lines)))

    def _ended(self, lines: str) -> str:
        return lines if lines.endswith("\n") else lines + self._line_break()

    def _line_break(self) -> str:
        return "\r\n" if self.buffer.endswith(self._encode("\r\n")) else "\n"

    def _encode(self, text: str) -> bytes:
        return text.encode(files.encoding_of(bytes(self.buffer[:2])), "surrogateescape")

    def _exact_text(self) -> str:
        """Text that encodes to the same bytes again, with its byte order mark."""
        try:
            return self.buffer.decode(files.encoding_of(bytes(self.buffer[:2])), "surrogateescape")
        except UnicodeError:
            raise Rejected(
                "bad_file", f"{self.path} is not valid text. Save it as UTF-8."
            ) from None


def _below(level: int, note: str) -> str:
    """A note that begins with a heading must not end the section that it is pinned in."""
    return re.sub(rf"\A\s*#{{1,{level}}}(?=[ \t])", "#" * min(level + 1, 6), note)
