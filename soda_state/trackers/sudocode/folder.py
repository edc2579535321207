"""A `.sudocode/` folder, on disk or in a commit: which files it has, and what they hold."""

import json
import os
import time
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

from soda_state.errors import Failed
from soda_state.system import files
from soda_state.trackers.sudocode.entity import KINDS, Kind

NAME = ".sudocode"
CONFIG, META, IGNORE, ATTRIBUTES = "config.json", "meta.json", ".gitignore", ".gitattributes"
CACHE = "cache.db.soda"  # Sudocode's own `.gitignore` covers this name.
JSONL: dict[str, Kind] = {
    name: kind for kind in KINDS for name in (f"{kind}s.jsonl", f"{kind}s/{kind}s.jsonl")
}
RECORD_FILES = (*JSONL, CONFIG, META)

# Two writes within one tick of the file system's clock may leave the same timestamp.
_SECOND_NS = 10**9
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 20, 3 * _SECOND_NS


class Folder(ABC):
    """Its files are named relative to it, as in `issues/i-x7k9_title.md`."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def page_names(self) -> list[str]:
        """Every Markdown file, but not those that editors hide or that describe the folder."""

    @abstractmethod
    def place(self, name: str) -> str:
        """Where a file is, for a message."""

    @property
    def is_early(self) -> bool | None:
        """Whether it has the early dialect, or None if it has no files to tell by."""
        jsonl = [name for name in JSONL if self.has(name)]
        if self.has(META) or not self.has(CONFIG):
            return self.has(META) or (all("/" in name for name in jsonl) if jsonl else None)
        return False

    def jsonl_names(self, kind: Kind) -> list[str]:
        return [name for name in JSONL if JSONL[name] == kind and self.has(name)]

    def settings(self, name: str) -> dict[str, Any]:
        return load_settings(self.place(name), self.read(name))


class DiskFolder(Folder):
    """It keeps the version of each file that it has seen, so that an export overwrites no other."""

    def __init__(self, root: Path) -> None:
        self.path = root / NAME
        self._looked_at = time.time_ns()
        self.versions = {name: files.version(f"{self.path}/{name}") for name in RECORD_FILES}

    @cached_property
    def stamp(self) -> str:
        """Changes whenever a record file does. It is empty while a change could go unnoticed."""
        for version in filter(None, map(self.versions.get, RECORD_FILES)):
            tick = _FINE_TICK_NS if version.changed_ns % _SECOND_NS else _COARSE_TICK_NS
            if self._looked_at - version.changed_ns <= tick:
                return ""
        return str([tuple(self.versions[name] or ()) for name in RECORD_FILES])

    @property
    def is_used_by_sudocode(self) -> bool:
        """Whether that program has its own database here, from which it rewrites the JSONL."""
        return (self.path / "cache.db").exists()

    def has(self, name: str) -> bool:
        if name not in self.versions:
            self.versions[name] = files.version(f"{self.path}/{name}")
        return self.versions[name] is not None

    def read(self, name: str) -> bytes | None:
        return files.read(self.path / name) if self.has(name) else None

    def page_names(self) -> list[str]:
        return sorted(
            name
            for kind in KINDS
            if (self.path / f"{kind}s").is_dir()
            for entry in os.scandir(self.path / f"{kind}s")
            if is_page(name := f"{kind}s/{entry.name}") and entry.is_file(follow_symlinks=False)
        )

    def place(self, name: str) -> str:
        return f"{self.path}/{name}"


def is_page(name: str) -> bool:
    parent, _, file = name.partition("/")
    file = file.lower()
    is_skipped = "/" in file or file.startswith(".") or file == "readme.md"
    return parent in ("issues", "specs") and file.endswith(".md") and not is_skipped


def is_tracker_file(name: str) -> bool:
    return name in (*RECORD_FILES, IGNORE, ATTRIBUTES, CACHE) or is_page(name)


def load_settings(place: Path | str, content: bytes | None) -> dict[str, Any]:
    try:
        values = json.loads(files.decode(content or b"", "replace").strip() or "{}")
    except json.JSONDecodeError as error:
        message = f"{place}, line {error.lineno}, cannot be read: {error.msg}. Correct that line."
        raise Failed("bad_file", message) from None
    if not isinstance(values, dict):
        raise Failed("bad_file", f"{place}, line 1, should start a JSON object. Correct the file.")
    return values


def dump_settings(values: dict[str, Any]) -> bytes:
    text = json.dumps(values, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")
