"""Turning the text of a `soda.toml` into settings, or into an error that names the line."""

import re
import tomllib
from typing import Any

from soda_state.commands.parsing import convert
from soda_state.errors import Failed, Rejected
from soda_state.settings import ONE_MACHINE_ONLY, Settings
from soda_state.system import files

MAX_BYTES = 64 << 10

_CONFLICT_MARKER = re.compile(r"<{7}|>{7}")
_PLACE_IN_ERROR = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def parse(content: bytes, place: str) -> dict[str, Any]:
    """The values that the file sets. `place` names the file in an error."""
    if len(content) > MAX_BYTES:
        raise Failed("bad_file", f"{place} is over {MAX_BYTES >> 10} KiB. Shorten it.")
    try:
        text = files.decode(content)
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise _broken(place, number, "It is not UTF-8. Save the file as UTF-8.") from None
    lines = text.rstrip().split("\n")
    # Inside a string of several lines, conflict markers would be valid TOML.
    for number, line in enumerate(lines, 1):
        if _CONFLICT_MARKER.match(line):
            raise _broken(place, number, "It is a conflict marker. Resolve the conflict.")
        if "\xa0" in line.partition("#")[0]:  # A line that is pasted from a web page may have them.
            raise _broken(place, number, "It has a no-break space. Type a plain one instead.")
    try:
        given = tomllib.loads(text)
    except RecursionError:
        raise Failed("bad_file", f"{place} nests its values too deeply. Flatten them.") from None
    except ValueError as error:
        found = _PLACE_IN_ERROR.search(str(error))
        number = min(int(found[1]), len(lines)) if found and found[1] else len(lines)
        reason, line = _PLACE_IN_ERROR.sub("", str(error)), lines[number - 1].strip()[:80]
        raise _broken(
            place, number, f'{reason}, in {line!r}. Write settings as: check_command = "make test"'
        ) from None
    values = {}
    for name, value in given.items():
        try:
            values[name] = _checked(name, value)
        except Rejected as error:
            raise _broken(place, _line_of(name, lines), error.message) from None
    return values


def _checked(name: str, value: object) -> object:
    if name in ONE_MACHINE_ONLY:
        raise Rejected(
            "invalid",
            f"{name} is for each machine to choose. Remove the line, and run `soda-state settings "
            f"set {name} VALUE`.",
        )
    return getattr(convert({name: value}, Settings, "setting"), name)


def _line_of(name: str, lines: list[str]) -> int:
    """The parser keeps no positions, so this finds the line that starts with the key or table."""
    start = re.compile(rf"""[\s\[]*["']?{re.escape(name)}["']?\s*[=.\]]""")
    return next((number for number, line in enumerate(lines, 1) if start.match(line)), 1)


def _broken(place: str, number: int, reason: str) -> Failed:
    return Failed("bad_file", f"{place}, line {number}: {reason}", {"line": number})
