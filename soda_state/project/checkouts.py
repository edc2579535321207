"""Finding a project's folders from a path inside it, and reading its `.soda-id`.

Git's layout is read directly, because starting git would slow every command-line call.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from soda_state.errors import Failed
from soda_state.system import files
from soda_state.system.git_folders import own_git_folder

ID_FILE = ".soda-id"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Location(NamedTuple):
    checkout: Path  # The top of this working tree.
    root: Path  # The main checkout, which holds `.soda-id`.
    git_folder: Path | None  # The git folder that all worktrees share.


def locate(path: Path) -> Location:
    folders = (path, *path.parents)
    for folder in folders:
        marker = folder / ".git"
        if (marker / "HEAD").exists():
            return Location(folder, folder, marker)
        if marker.is_file():
            return _follow_link(folder)
    root = next((folder for folder in folders if (folder / ID_FILE).exists()), path)
    return Location(root, root, None)


def as_id(text: str) -> str | None:
    text = text.strip().lower()
    return text if _UUID.fullmatch(text) else None


def read_id(root: Path) -> str | None:
    path = root / ID_FILE
    content = files.read(path)
    if content is None:
        return None
    if project_id := as_id(files.decode(content, "replace")):
        return project_id
    raise Failed(
        "bad_file",
        f"{path} should hold the project's id, a UUID, but "
        f"{'holds something else' if content.strip() else 'is empty'}. Put the id back with "
        "`soda-state project adopt ID` (`soda-state project list` shows the known ones), "
        "or delete the file to start a new project.",
    )


def _follow_link(checkout: Path) -> Location:
    """A `.git` file marks a linked worktree, a submodule or a separate git folder."""
    own = own_git_folder(checkout)
    if not own.is_dir():
        raise Failed(
            "bad_checkout",
            f"{checkout / '.git'} points to {own}, which is gone. If the repository has moved, "
            "run `git worktree repair` in it.",
        )
    common = files.read(own / "commondir")
    if common is None:
        return Location(checkout, checkout, own)
    shared = (own / os.fsdecode(common).strip()).resolve()
    if shared.name == ".git":
        return Location(checkout, shared.parent, shared)
    # A submodule's git folder names its checkout. For a bare repository, use the folder itself.
    config = os.fsdecode(files.read(shared / "config") or b"")
    named = re.search(r"^\s*worktree = (.+)$", config, re.MULTILINE)
    return Location(checkout, (shared / named[1]).resolve() if named else shared, shared)
