"""The parts of makefiles and of package.json files that a shell line comes to run.

A part is reached if a word of the line, or of a part that is reached, is one of its names. That
finds too much rather than too little, and needs neither make nor a package manager.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from soda_state.git.checkout import Checkout
from soda_state.git.status import Change, TreeEntry, changes_between
from soda_state.landing.brought import read_blobs

_MAKE = frozenset({"make", "gmake"})
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})
_MAKEFILE = re.compile(r"(^|/)(GNUmakefile|[Mm]akefile|[^/]+\.mk)$")
_BEFORE_MAKEFILE = ("GNUmakefile", "makefile")  # Make prefers either to a Makefile beside it.
_DEFINITION = re.compile(
    r"(?:(?!\.[A-Z]|SHELL|MAKE)[\w./-]+[ \t]*)++(?:(?P<rule>:(?!:*=))|[:?+!]*=)"
)
_WITHOUT_GOAL = re.compile(r"(?m)\b(g?make|MAKE\))( +(-[Cf] +\S+|-\S+|\w+=\S*|\d+))*+ *($|[;&|)])")
_DEFAULT_GOAL = "the default goal"


class Part(NamedTuple):
    programs: frozenset[str]  # Those that read its file.
    names: set[str]  # With none, it counts whenever its file is read.
    text: str


class Recipes:
    """What `line` runs on the commit `tip`."""

    def __init__(self, repository: Checkout, tip: str, line: str) -> None:
        self._repository, self._words = repository, _words_of(line)
        self.lines: list[tuple[str, str]] = []  # Each with the folder in which it runs.
        if self._words.isdisjoint(_MAKE | _PACKAGE_MANAGERS):
            return
        files = [c.new for c in changes_between(repository, None, tip) if _has_recipes(c.path)]
        blobs = read_blobs(repository, files)
        left = [(file.path, part) for file in files for part in _parts_of(file, blobs)]
        while reached := [one for one in left if self._reaches(one[1])]:
            left = [one for one in left if not self._reaches(one[1])]
            for path, part in reached:
                self._words |= _words_of(part.text)
                self.lines.append((re.sub(r"\n\t[@+-]*", "\n", part.text), posixpath.dirname(path)))

    def changed_by(self, changes: list[Change]) -> set[str]:
        """The files in which something that it runs is changed, added or taken out."""
        changes = [
            change
            for change in changes
            if self.lines and _has_recipes(change.path)
            if change.old.is_file or posixpath.basename(change.path) in _BEFORE_MAKEFILE
        ]
        blobs = read_blobs(self._repository, [entry for change in changes for entry in change])

        def reached(file: TreeEntry) -> list[Part]:
            return [*filter(self._reaches, _parts_of(file, blobs))]

        return {change.path for change in changes if reached(change.old) != reached(change.new)}

    def _reaches(self, part: Part) -> bool:
        is_read = not self._words.isdisjoint(part.programs)
        return is_read and not (part.names and self._words.isdisjoint(part.names))


def _words_of(text: str) -> set[str]:
    """A colon ends a rule's targets, but is part of a script's name, such as `test:unit`."""
    words = {*re.findall(r"[\w./-]+", text), *re.findall(r"[\w:*./-]+", text)}
    return words | {_DEFAULT_GOAL} if _WITHOUT_GOAL.search(text) else words


def _has_recipes(path: str) -> bool:
    return posixpath.basename(path) == "package.json" or bool(_MAKEFILE.search(path))


def _parts_of(file: TreeEntry, blobs: dict[str, bytes]) -> Iterator[Part]:
    text = blobs.get(file.object, b"").decode("utf-8-sig", "replace")
    return _rules_and_variables(text) if _MAKEFILE.search(file.path) else _scripts(text)


def _rules_and_variables(makefile: str) -> Iterator[Part]:
    joined = re.sub(r"\\\r?\n", " ", makefile)
    lines = [line.rstrip() for line in joined.splitlines() if line.strip()[:1] not in ("", "#")]
    # A recipe goes on through a conditional, so such a line stays with what is above it.
    blocks = re.split(r"\n(?!\t| *(?:ifn?eq|ifn?def|else|endif)\b)", "\n".join(lines))
    default = {_DEFAULT_GOAL}
    for block in blocks:
        found = _DEFINITION.match(block.lstrip())
        names = set(re.findall(r"[\w./-]+", found[0])) if found else set()
        if found and found["rule"]:
            names, default = names | default, set()
        if block and not block.startswith(".PHONY"):
            yield Part(_MAKE, names, block)


def _scripts(package: str) -> Iterator[Part]:
    try:
        scripts = sorted(json.loads(package)["scripts"].items())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    for name, line in scripts:
        # `pretest` runs with `test`, and `test:unit` with a pattern such as `test:*`.
        names = {name, re.sub(r"^(pre|post)", "", name), f"{name.rpartition(':')[0]}:*"}
        yield Part(_PACKAGE_MANAGERS, names, str(line))
