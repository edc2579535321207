"""The layout of a `.sudocode/` folder: which dialect and mode it has, and where its files are."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from soda_state.errors import Failed
from soda_state.system import files
from soda_state.trackers.sudocode.entity import KINDS, Kind

NAME = ".sudocode"
CONFIG, META, IGNORE = "config.json", "meta.json", ".gitignore"
ATTRIBUTES = ".gitattributes"
CACHE = "cache.db.soda"  # Sudocode's own `.gitignore` covers this name.


class Folder:
    """Other files are named relative to it, as in `issues/i-x7k9_title.md`."""

    def __init__(self, root: Path, new_dialect: Callable[[], str] = lambda: "current") -> None:
        self.path = root / NAME
        self.found = {name: files.read(self.path / name) for name in (CONFIG, META)}
        self.jsonl_files = {kind: _existing_jsonl_names(self.path, kind) for kind in KINDS}
        in_use = [name for names in self.jsonl_files.values() for name in names]
        self.is_new = not in_use and not any(self.found.values())
        if self.is_new:
            self.is_early = new_dialect() == "early"
        else:
            only_nested = all("/" in name for name in in_use) and self.found[CONFIG] is None
            self.is_early = self.found[META] is not None or only_nested
        self.is_markdown_first = self.settings(CONFIG).get("sourceOfTruth") == "markdown"

    def settings(self, name: str) -> dict[str, Any]:
        return load_settings(self.path / name, self.found[name])

    def jsonl_names(self, kind: Kind) -> list[str]:
        """New entities go in the first."""
        return self.jsonl_files[kind] or [f"{kind}s.jsonl"]

    def page_names(self) -> list[str]:
        """Every Markdown file, but not those that editors hide or that describe the folder."""
        return sorted(
            f"{kind}s/{entry.name}"
            for kind in KINDS
            if (self.path / f"{kind}s").is_dir()
            for entry in os.scandir(self.path / f"{kind}s")
            if is_page(entry.name) and entry.is_file(follow_symlinks=False)
        )


def is_page(file_name: str) -> bool:
    lower = file_name.lower()
    return lower.endswith(".md") and not lower.startswith(".") and lower != "readme.md"


def jsonl_paths(root: Path) -> list[Path]:
    """Wherever either dialect may keep entities."""
    return [root / NAME / name for kind in KINDS for name in _possible_jsonl_names(kind)]


def _possible_jsonl_names(kind: Kind) -> tuple[str, str]:
    return f"{kind}s.jsonl", f"{kind}s/{kind}s.jsonl"


def _existing_jsonl_names(folder: Path, kind: Kind) -> list[str]:
    return [name for name in _possible_jsonl_names(kind) if os.path.exists(f"{folder}/{name}")]


def load_settings(path: Path | str, content: bytes | None) -> dict[str, Any]:
    try:
        values = json.loads(files.decode(content or b"", "replace").strip() or "{}")
    except json.JSONDecodeError as error:
        message = f"{path}, line {error.lineno}, cannot be read: {error.msg}. Correct that line."
        raise Failed("bad_file", message) from None
    if not isinstance(values, dict):
        raise Failed("bad_file", f"{path}, line 1, should start a JSON object. Correct the file.")
    return values


def dump_settings(values: dict[str, Any]) -> bytes:
    return json.dumps(values, indent=2, ensure_ascii=False).encode(errors="backslashreplace")


def tracked_paths(root: Path) -> list[str]:
    """The existing files that belong in git, relative to the main checkout."""
    folder = Folder(root)
    names = [name for name in (IGNORE, ATTRIBUTES, CONFIG, META) if (folder.path / name).exists()]
    names += [name for kind in KINDS for name in folder.jsonl_files[kind]]
    if folder.is_markdown_first:
        names += folder.page_names()
    return [f"{NAME}/{name}" for name in names]
