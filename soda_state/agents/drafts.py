"""Edits to people's files, kept in memory until all of them are known to work."""

import copy
import difflib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from soda_state.agents.entries import Settings
from soda_state.errors import Rejected
from soda_state.system import files


class Draft:
    """One file. It keeps its encoding and its line ends, and is deleted once it is empty."""

    def __init__(self, root: Path, name: str) -> None:
        self.name, self._link = name, root / name
        self.path = self._link.resolve()
        self._bytes = files.read(self.path) or b""
        with self.explained():
            self._old = self.text = files.decode(self._bytes).replace("\r\n", "\n")

    @property
    def is_changed(self) -> bool:
        return self.text != self._old

    @property
    def outcome(self) -> str:
        return "created" if not self._old else "updated" if self.text else "removed"

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (Rejected, ValueError, TOMLKitError) as error:
            cause = str(error)
            if isinstance(error, UnicodeError):
                cause = "it is not UTF-8"
            elif isinstance(error, json.JSONDecodeError):
                cause = f"it is not plain JSON, without comments or trailing commas ({error})"
            raise Rejected(
                "bad_file", f"{self._link} cannot be used: {cause}. Nothing was changed."
            ) from None

    @contextmanager
    def settings(self) -> Iterator[Settings]:
        """The file as data. Its text is left alone unless the data is changed."""
        is_toml = self.name.endswith(".toml")
        with self.explained():
            data = tomlkit.parse(self.text) if is_toml else json.loads(self.text.strip() or "{}")
            if not isinstance(data, dict):
                raise Rejected("bad_file", "it should hold an object")
            before = copy.deepcopy(data)
            yield data
        if data == before:
            return
        if is_toml:
            self.text = f"{text}\n" if (text := tomlkit.dumps(data).rstrip("\n")) else ""
        else:
            indent = found[1] if (found := re.search(r'^([ \t]+)"', self.text, re.M)) else 2
            self.text = f"{json.dumps(data, indent=indent, ensure_ascii=False)}\n" if data else ""

    def diff(self) -> str:
        old, new = self._old.splitlines(), self.text.splitlines()
        return "\n".join(difflib.unified_diff(old, new, self.name, self.name, lineterm=""))

    def save(self) -> None:
        if not self.text and not self._link.is_symlink():
            self.path.unlink()
            if "/" in self.name:
                with suppress(OSError):  # Its folder goes only if that is empty.
                    self._link.parent.rmdir()
            return
        encoding = files.encoding_of(self._bytes)
        old = self._bytes.decode(encoding)
        text = self.text.replace("\n", "\r\n") if "\r\n" in old else self.text
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(self.path, (mark + text).encode(encoding))


class Drafts:
    """A file that is asked for twice, or through a link, is one draft."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_path: dict[Path, Draft] = {}

    def __getitem__(self, name: str) -> Draft:
        path = (self._root / name).resolve()
        if path not in self._by_path:
            self._by_path[path] = Draft(self._root, name)
        return self._by_path[path]

    def changed(self) -> list[Draft]:
        return [draft for draft in self._by_path.values() if draft.is_changed]
