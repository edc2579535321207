"""A cache of the parsed JSONL files. They are checked on every use, and read only if changed."""

from pathlib import Path
from typing import Literal

from soda_state.core.context import QueryContext
from soda_state.system import file_content
from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.entity import KINDS
from soda_state.trackers.sudocode.folder import Folder
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.jsonl_file import JsonlFile, Row
from soda_state.trackers.sudocode.merge.rename_ids import with_renamed_targets

_MAX_CACHED_FOLDERS = 8


class Contents:
    """Shared between threads. `rows` has each entity's line, and the file that it is in."""

    def __init__(
        self,
        jsonl_files: dict[str, JsonlFile],
        rows: dict[str, tuple[str, Row]],
        graph: Graph,
        repeats: list[str],
    ) -> None:
        self.jsonl_files, self.rows, self.graph, self.repeats = jsonl_files, rows, graph, repeats
        self.origin: Literal["read", "being written", "written"] = "read"
        self.damage = [file.damage for file in jsonl_files.values() if file.damage]


_cache: dict[Path, Contents] = {}


def read(folder: Folder, ctx: QueryContext | None = None) -> Contents:
    known = _cache.get(folder.path)
    before = known.jsonl_files if known else {}
    jsonl_files = {}
    for kind in KINDS:
        for name in folder.jsonl_names(kind):
            path, earlier = folder.path / name, before.get(name)
            content = (ctx or file_content).read(path, earlier.content if earlier else None)
            if earlier and content is earlier.content:
                jsonl_files[name] = earlier
            else:
                # In the early dialect, what a line means depends on the other lines.
                rows = earlier.rows if earlier and not folder.is_early else []
                jsonl_files[name] = jsonl_file.parse(path, kind, content, rows)
    if (
        known
        and jsonl_files.keys() == before.keys()
        and all(jsonl_files[n] is before[n] for n in jsonl_files)
    ):
        return known
    contents = _index(_relinked(jsonl_files) if folder.is_early else jsonl_files)
    is_outdated = known and known.origin == "being written"
    return contents if is_outdated else remember(folder, contents)


def remember(folder: Folder, contents: Contents) -> Contents:
    """Safe even for bytes that never reach the disk, since `read` compares them."""
    if folder.path not in _cache and len(_cache) >= _MAX_CACHED_FOLDERS:
        _cache.clear()
    _cache[folder.path] = contents
    return contents


def were_written_here(folder: Folder) -> bool | None:
    """Whether the files are as this process last wrote them. None while it is writing."""
    known = _cache.get(folder.path)
    if known is None or known.origin == "read":
        return False
    if known.origin == "being written":
        return None
    are_ours = all(each.content.is_in(each.path) for each in known.jsonl_files.values())
    return are_ours if _cache.get(folder.path) is known else None


def _relinked(jsonl_files: dict[str, JsonlFile]) -> dict[str, JsonlFile]:
    by_uuid = {e.uuid: e for each in jsonl_files.values() for _, e in reversed(each.rows) if e}
    return {
        name: each._replace(rows=[with_renamed_targets(row, by_uuid) for row in each.rows])
        for name, each in jsonl_files.items()
    }


def _index(jsonl_files: dict[str, JsonlFile]) -> Contents:
    """Of two lines with one id the first counts, as in Sudocode."""
    rows: dict[str, tuple[str, Row]] = {}
    entities, repeats = {}, []
    for name, each in jsonl_files.items():
        for number, row in enumerate(each.rows, 1):
            if row.entity is None:
                continue
            if row.entity.id not in rows:
                rows[row.entity.id], entities[row.entity.id] = (name, row), row.entity
            elif row.entity.uuid != entities[row.entity.id].uuid:
                repeats.append(
                    f"{each.path}, line {number}, has the id of an earlier line, so it is "
                    "skipped. Give it an id of its own."
                )
    return Contents(jsonl_files, rows, Graph(entities), repeats)
