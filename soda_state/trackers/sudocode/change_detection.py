"""Telling other people's changes to the files from our own, by their content."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from soda_state.system import files
from soda_state.trackers.sudocode import jsonl_cache
from soda_state.trackers.sudocode.folder import Folder, is_page
from soda_state.trackers.sudocode.markdown import sync_state


class ChangeDetector:
    """At first every page is checked, as any may have been edited before watching began."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._pages: set[str] = set()
        self._all_pages, self._has_jsonl_change = True, False

    @property
    def are_pending(self) -> bool:
        return bool(self._pages) or self._all_pages or self._has_jsonl_change

    def note(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.name in ("issues.jsonl", "specs.jsonl"):
                self._has_jsonl_change = True
            elif path.parent.name in ("issues", "specs") and is_page(path.name):
                self._pages.add(f"{path.parent.name}/{path.name}")

    def need_sync(self, db: sqlite3.Connection) -> bool:
        """Whether the noted changes need a sync. It also clears them."""
        folder = Folder(self._root)
        known = sync_state.digests(db) if self._pages or self._all_pages else {}
        names = {*folder.page_names(), *known} if self._all_pages else self._pages
        are_ours = jsonl_cache.were_written_here(folder) if self._has_jsonl_change else True
        self._pages, self._all_pages, self._has_jsonl_change = set(), False, are_ours is None
        if are_ours is False:
            return True
        for name in names:
            content = files.read(folder.path / name)
            if (None if content is None else sync_state.digest(content)) != known.get(name):
                return True
        return False
