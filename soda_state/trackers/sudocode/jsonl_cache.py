"""What the JSONL files hold. They are read on every use, and parsed only if their bytes differ."""

from pathlib import Path
from typing import Literal

from soda_state.system import files
from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.entity import KINDS
from soda_state.trackers.sudocode.folder import Folder
from soda_state.trackers.sudocode.graph import Graph
from soda_state.trackers.sudocode.jsonl_file import Row, Sheet
from soda_state.trackers.sudocode.merge.rename_ids import following_targets

_FOLDERS_REMEMBERED = 8


class Contents:
    """Shared between threads. `rows` has each entity's line, and the file that it is in."""

    def __init__(
        self,
        sheets: dict[str, Sheet],
        rows: dict[str, tuple[str, Row]],
        graph: Graph,
        repeats: list[str],
    ) -> None:
        self.sheets, self.rows, self.graph, self.repeats = sheets, rows, graph, repeats
        self.origin: Literal["read", "being written", "written"] = "read"
        self.damage = [sheet.damage for sheet in sheets.values() if sheet.damage]


_remembered: dict[Path, Contents] = {}


def read(folder: Folder) -> Contents:
    known = _remembered.get(folder.path)
    before = known.sheets if known else {}
    sheets = {}
    for kind in KINDS:
        for name in folder.sheet_names(kind):
            content = files.read(folder.path / name)
            is_known = name in before and before[name].content == content
            sheets[name] = (
                before[name] if is_known else jsonl_file.parse(folder.path / name, kind, content)
            )
    if known and sheets.keys() == before.keys() and all(sheets[n] is before[n] for n in sheets):
        return known
    return remember(folder, _index(_relinked(sheets) if folder.is_early else sheets))


def remember(folder: Folder, contents: Contents) -> Contents:
    """Safe even for bytes that never reach the disk, since `read` compares them."""
    if folder.path not in _remembered and len(_remembered) >= _FOLDERS_REMEMBERED:
        _remembered.clear()
    _remembered[folder.path] = contents
    return contents


def were_written_here(folder: Folder) -> bool | None:
    """Whether the files are as this process last wrote them. None while it is writing."""
    known = _remembered.get(folder.path)
    if known is None or known.origin == "read":
        return False
    if known.origin == "being written":
        return None
    are_ours = all(files.read(each.path) == each.content for each in known.sheets.values())
    return are_ours if _remembered.get(folder.path) is known else None


def _relinked(sheets: dict[str, Sheet]) -> dict[str, Sheet]:
    by_uuid = {e.uuid: e for each in sheets.values() for _, e in reversed(each.rows) if e}
    return {
        name: each._replace(rows=[following_targets(row, by_uuid) for row in each.rows])
        for name, each in sheets.items()
    }


def _index(sheets: dict[str, Sheet]) -> Contents:
    """Of two lines with one id the first counts, as in Sudocode."""
    rows: dict[str, tuple[str, Row]] = {}
    entities, repeats = {}, []
    for name, each in sheets.items():
        for number, row in enumerate(each.rows, 1):
            if row.entity is None:
                continue
            if row.entity.id not in rows:
                rows[row.entity.id], entities[row.entity.id] = (name, row), row.entity
            elif row.entity.uuid != entities[row.entity.id].uuid:
                repeats.append(
                    f"{each.path}, line {number}, has the id of an earlier line, so it is passed "
                    "over. Give it an id of its own."
                )
    return Contents(sheets, rows, Graph(entities), repeats)
