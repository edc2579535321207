"""Finding a project's folders from a path inside it, and reading its `.soda-id`.

Git's layout is read directly, because starting git would slow every command-line call.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from soda_state.errors import Failed
from soda_state.project import main_checkout
from soda_state.project.main_checkout import may_be_bare
from soda_state.system import files
from soda_state.system.git_folders import own_git_folder

ID_FILE = ".soda-id"
_ID_COPY = "soda-state-id"  # In the git folder, where `git clean` and `git stash` do not reach.
ACTOR_MARKER = "soda-actor"  # In git's record of a worktree, it names the actor whose that is.
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Location(NamedTuple):
    checkout: Path  # The top of this working tree.
    root: Path  # The main checkout, which holds the live tracker files.
    git_folder: Path | None  # The git folder that all worktrees share.


class _IdCopy(msgspec.Struct):
    """It names its git folder, so that it does not count in a copy of the repository."""

    id: str
    path: bytes
    inode: tuple[int, int]  # With its device. It stays the same when the repository moves.

    @classmethod
    def of(cls, git_folder: Path, project_id: str) -> "_IdCopy":
        found = git_folder.stat()
        return cls(project_id, os.fsencode(git_folder), (found.st_dev, found.st_ino))


def locate(path: Path) -> Location:
    folders = (path, *path.parents)
    for folder in folders:
        marker = folder / ".git"
        if (marker / "HEAD").exists():
            return _from_bare(marker) if may_be_bare(marker) else Location(folder, folder, marker)
        if marker.is_file():
            return _follow_link(folder)
        if (
            (folder / "HEAD").is_file()
            and (folder / "worktrees").is_dir()
            and folder.name != ".git"
        ):
            return _from_bare(folder)
    root = next((folder for folder in folders if (folder / ID_FILE).exists()), path)
    return Location(root, root, None)


def actor_at(path: str | os.PathLike[str]) -> str | None:
    """The actor in whose worktree the path lies, if it lies in one that `task.begin` gave out."""
    start = Path(path).resolve()
    checkout = next((top for top in (start, *start.parents) if (top / ".git").exists()), None)
    name = checkout and files.read(own_git_folder(checkout) / ACTOR_MARKER)
    return name.decode() if name else None


def as_id(text: str) -> str | None:
    text = text.strip().lower()
    return text if _UUID.fullmatch(text) else None


def id_file(root: Path) -> Path:
    """In the main checkout, unless that is a worktree that may go: then in the git folder."""
    if (root / ID_FILE).exists() or not (root / ".git").is_file():
        return root / ID_FILE
    own = own_git_folder(root)
    shared = _shared_folder(own)
    return shared / ID_FILE if shared != own or (shared / ID_FILE).exists() else root / ID_FILE


def read_id(root: Path) -> str | None:
    """The id in `.soda-id`, or if this checkout has lost that file, the one that it had."""
    path = id_file(root)
    content = files.read(path)
    if content is None:
        return _read_id_copy(_shared_folder(own_git_folder(root)))
    if project_id := as_id(files.decode(content, "replace")):
        return project_id
    raise Failed(
        "bad_file",
        f"{path} should hold the project's id, a UUID, but "
        f"{'holds something else, or is not UTF-8' if content.strip() else 'is empty'}. "
        "Put the id back with `soda-state project adopt ID` "
        "(`soda-state project list` shows the known ones), "
        "or start afresh with `soda-state project new`.",
    )


def keep_id_copy(git_folder: Path, project_id: str) -> None:
    content = msgspec.json.encode(_IdCopy.of(git_folder, project_id))
    if files.read(git_folder / _ID_COPY) != content:
        files.replace(git_folder / _ID_COPY, content)


def _read_id_copy(git_folder: Path) -> str | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        kept = msgspec.json.decode((git_folder / _ID_COPY).read_bytes(), type=_IdCopy)
        here = _IdCopy.of(git_folder, kept.id)
        if kept.path == here.path or kept.inode == here.inode:
            return as_id(kept.id)
    return None


def _follow_link(checkout: Path) -> Location:
    """A `.git` file marks a linked worktree, a submodule or a separate git folder."""
    own = own_git_folder(checkout)
    if not own.is_dir():
        raise Failed(
            "bad_checkout",
            f"{checkout / '.git'} points to {own}, which is gone. If the repository has moved, "
            "run `git worktree repair` in it.",
        )
    shared = _shared_folder(own)
    if shared != own:
        is_usual = shared.name == ".git" and not may_be_bare(shared)
        root = shared.parent if is_usual else main_checkout.find(shared, checkout)
        return Location(checkout, root, shared)
    if may_be_bare(shared):
        return _from_bare(shared)
    main_checkout.note(shared, checkout)
    return Location(checkout, checkout, shared)


def _from_bare(shared: Path) -> Location:
    """A caller that stands in or above a git folder is in no checkout, and gets the main one."""
    root = main_checkout.find(shared, None)
    return Location(root, root, shared)


def _shared_folder(own: Path) -> Path:
    common = files.read(own / "commondir")
    return own if common is None else (own / os.fsdecode(common).strip()).resolve()
