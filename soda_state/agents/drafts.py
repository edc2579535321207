"""Edits to people's files, kept in memory until all of them are known to work."""

import codecs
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


def as_text(content: bytes) -> str:
    return files.decode(content).replace("\r\n", "\n")


class Draft:
    """One file. It keeps its byte order mark and line ends, and is deleted once it is empty."""

    def __init__(self, root: Path, name: str) -> None:
        self.name, self._link = name, root / name
        self.path = self._link.resolve()
        self.is_kept = False  # If so, it stays even when it is empty.
        self._bytes = files.read(self.path) or b""
        with self.explained():
            self._old = self.text = as_text(self._bytes)

    @property
    def is_changed(self) -> bool:
        return self.text != self._old

    @property
    def outcome(self) -> str:
        return "created" if not self._old else "updated" if self.text or self.is_kept else "removed"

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
        with self.explained():
            if self.name.endswith(".toml"):
                document = tomlkit.parse(self.text)
                before = document.unwrap()
                yield document
                if document.unwrap() != before:
                    self.text = _as_toml(document, self.text)
            else:
                data = json.loads(self.text.strip() or "{}")
                if not isinstance(data, dict):
                    raise Rejected("bad_file", "it should hold an object")
                before = copy.deepcopy(data)
                yield data
                if data != before:
                    self.text = _as_json(data, self.text)

    def diff(self) -> str:
        old, new = self._old.splitlines(), self.text.splitlines()
        return "\n".join(difflib.unified_diff(old, new, self.name, self.name, lineterm=""))

    def save(self) -> None:
        if not (self.text or self.is_kept or self._link.is_symlink()):
            self.path.unlink()
            if "/" in self.name:
                with suppress(OSError):  # Its folder goes only if that is empty.
                    self._link.parent.rmdir()
            return
        text = self.text.replace("\n", "\r\n") if b"\r\n" in self._bytes else self.text
        mark = codecs.BOM_UTF8 if self._bytes.startswith(codecs.BOM_UTF8) else b""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(self.path, mark + text.encode())


def _as_json(data: Settings, old: str) -> str:
    indent = found[1] if (found := re.search(r'^([ \t]+)"', old, re.MULTILINE)) else 2
    return f"{json.dumps(data, indent=indent, ensure_ascii=False)}\n" if data else ""


def _as_toml(document: tomlkit.TOMLDocument, old: str) -> str:
    """tomlkit drops the comments that follow a removed table, and can put a new one above keys."""
    changes = difflib.ndiff(old.splitlines(True), document.as_string().splitlines(True))
    text = "".join(line[2:] for line in changes if re.match(r"[ +]|-\s+#", line)).rstrip("\n")
    if tomlkit.parse(text).unwrap() != document.unwrap():
        raise Rejected(
            "bad_file",
            "a new table would capture other keys. Write dotted keys such as "
            "`mcp_servers.NAME.command` under a heading, `[mcp_servers.NAME]`",
        )
    return text and f"{text}\n"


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
