"""The memory's `Pinned` sections. Each runs to the next heading of its own level or above."""

import re
from typing import NamedTuple

_HEADING_OR_CODE = re.compile(
    r"^\ufeff?[ ]{0,3}(?:(?P<fence>```|~~~)[^`\n]*\n(?s:.*?)^[ ]{0,3}(?P=fence)"
    r"|(?P<marks>#{1,6})[ \t](?P<title>.*))",
    re.MULTILINE,
)
_PINNED = re.compile(r"[\W_]*pinned[\W_]*", re.IGNORECASE)


class Section(NamedTuple):
    """Positions in the text. The body begins after the heading."""

    start: int
    body: int
    end: int
    level: int


def pinned_sections(text: str) -> list[Section]:
    sections: list[Section] = []
    if "pinned" not in text.lower():
        return sections
    # A lone carriage return ends a line too. Replacing it moves no position.
    for heading in _HEADING_OR_CODE.finditer(re.sub(r"\r(?!\n)", "\n", text)):
        if heading["fence"]:
            continue
        level = len(heading["marks"])
        if sections and sections[-1].end == len(text):
            if level > sections[-1].level:
                continue
            sections[-1] = sections[-1]._replace(end=heading.start())
        if _PINNED.fullmatch(heading["title"]):
            sections.append(Section(heading.start(), heading.end(), len(text), level))
    return sections


def split_pinned(text: str) -> tuple[str, str]:
    """What is pinned, without its headings, and all the rest."""
    pinned, rest, position = [], [], 0
    for section in pinned_sections(text):
        pinned.append(text[section.body : section.end].strip())
        rest.append(text[position : section.start])
        position = section.end
    return "\n".join(pinned), "".join(rest) + text[position:]
