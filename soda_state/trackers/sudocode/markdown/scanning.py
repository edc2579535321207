"""Reading Markdown files, and telling those that somebody edited from those that are as we know."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from soda_state.trackers.sudocode.entity import Kind
from soda_state.trackers.sudocode.folder import Folder
from soda_state.trackers.sudocode.markdown.sync_state import SyncRecord
from soda_state.trackers.sudocode.versions import Versions, digest

_ID_LINE = re.compile(rb"^(?i:id) *: *['\"]?([\w.-]+)", re.MULTILINE)


class PageFile(NamedTuple):
    name: str
    content: bytes
    entity_id: str | None  # Found without parsing, so that a broken file has one too.
    is_known: bool  # It is as we once wrote or read it, so it holds no edit.

    @property
    def kind(self) -> Kind:
        return "spec" if self.name.startswith("specs/") else "issue"


def scan(
    folder: Folder, names: Iterable[str], records: Mapping[str, SyncRecord], versions: Versions
) -> tuple[list[PageFile], dict[str, str]]:
    """The files, those that their entities have on record first, and why others cannot be read."""
    by_name = {record.name: record for record in records.values()}
    found, unreadable = [], {}
    for name in sorted(names, key=lambda name: name not in by_name):
        try:
            content = folder.read(name)
        except OSError as error:
            unreadable[name] = f"it cannot be opened ({error.strerror})"
            continue
        record = by_name.get(name)
        if name != name.encode(errors="replace").decode():
            unreadable[name] = "the file's name is not UTF-8"
        elif content is not None and record and record.digest == digest(content):
            found.append(PageFile(name, content, record.entity_id, True))
        elif content is not None:
            written = _ID_LINE.search(content)
            id = written[1].decode() if written else record.entity_id if record else None
            found.append(PageFile(name, content, id, bool(versions.find(name, content))))
    return found, unreadable
