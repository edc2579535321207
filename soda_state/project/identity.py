"""Giving a folder its project id, and noticing when a folder has moved, lost or copied one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from soda_state.errors import Failed, Rejected, ToolMissing
from soda_state.project.checkouts import (
    ID_FILE,
    Location,
    as_id,
    id_file,
    keep_id_copy,
    locate,
    read_id,
)
from soda_state.project.folder import Project, projects_in
from soda_state.system import files
from soda_state.system.git_folders import exclude


class OpenedProject(NamedTuple):
    project: Project
    checkout: Path
    warnings: list[str]


def open_project(path: str | os.PathLike[str], home: Path) -> OpenedProject:
    """The project that `path` lies in, which is created if there is none."""
    with _explained(home):
        location = _locate(path)
        warnings: list[str] = []
        project = Project(home, read_id(location.root) or _create_id(location, home, warnings))
        with suppress(OSError, ToolMissing):  # A caller may lack git, or the right to write here.
            _keep_id(location, project.id)
        project.create_folder()
        known = project.roots()
        if known is None or known.root != str(location.root):
            if problem := project.why_a_copy(location):
                warnings.append(problem)
            else:
                with files.locked(location.root):
                    project.remember_root(location.root)
        return OpenedProject(project, location.checkout, warnings)


def adopt(path: str | os.PathLike[str], home: Path, project_id: str) -> OpenedProject:
    """Make the folder at `path` belong to a project that already has state."""
    project = Project(home, as_id(project_id) or "")
    if not project.id or not project.folder.is_dir():
        raise Rejected(
            "not_found",
            f"There is no project {project_id} in {home}. `soda-state project list` shows them.",
        )
    with _explained(home):
        location = _locate(path)
        with files.locked(location.root):
            _write_id(location, project.id)
            project.remember_root(location.root)
    return open_project(path, home)


def start_afresh(path: str | os.PathLike[str], home: Path) -> OpenedProject:
    """Make the folder at `path` a new, empty project. The former one keeps its state."""
    with _explained(home):
        location = _locate(path)
        with files.locked(location.root):
            _write_id(location, _new_id())
    return open_project(path, home)


def _locate(path: str | os.PathLike[str]) -> Location:
    folder = Path(path).resolve()
    if not folder.is_dir():
        raise Rejected("not_found", f"{folder} is not a folder. Name the project's folder.")
    try:
        str(folder).encode()
    except UnicodeEncodeError:
        raise Rejected(
            "bad_checkout", f"The path {str(folder)!a} is not UTF-8. Rename it."
        ) from None
    return locate(folder)


def _create_id(location: Location, home: Path, warnings: list[str]) -> str:
    with files.locked(location.root):
        if made_meanwhile := read_id(location.root):
            return made_meanwhile
        warnings.extend(
            f"{id_file(location.root)} was gone, so this is a new, empty project. To bring back "
            f"the one that was here, run: soda-state project adopt {earlier.id}"
            for earlier in projects_in(home)
            if (known := earlier.roots()) and known.root == str(location.root)
        )
        project_id = _new_id()
        _write_id(location, project_id)
        return project_id


def _new_id() -> str:
    import uuid

    return str(uuid.uuid4())


def _keep_id(location: Location, project_id: str) -> None:
    """Put back whichever is missing: the file, its copy, or the rule that git ignores it by."""
    _protect(location, project_id)
    if not id_file(location.root).exists() and not _is_id_stashed(location.root):
        with files.locked(location.root):
            _write_id(location, read_id(location.root) or project_id)


def _is_id_stashed(root: Path) -> bool:
    """`git stash pop` fails if a file that `git stash --all` took away is there again."""
    from soda_state.system import processes

    def ask(*args: str) -> list[str]:
        git = processes.run(["git", *args], cwd=root, timeout_seconds=60)
        return git.stdout.decode().splitlines()

    # A stash keeps untracked and ignored files in its third parent.
    stashes = ask("stash", "list", "--no-show-signature", "--format=%P")
    holders = (commit for parents in stashes for commit in parents.split()[2:])
    return any(ask("ls-tree", commit, "--", ID_FILE) for commit in holders)


def _write_id(location: Location, project_id: str) -> None:
    _protect(location, project_id)
    files.replace(id_file(location.root), f"{project_id}\n".encode())


def _protect(location: Location, project_id: str) -> None:
    if location.git_folder is not None:
        exclude(location.git_folder, ID_FILE)
        exclude(location.git_folder, f"/.{ID_FILE}.*.tmp")  # `files.replace` writes this first.
        keep_id_copy(location.git_folder, project_id)


@contextmanager
def _explained(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        way_out = files.why_read_only(home) or (
            "Check that path, and that SODA_HOME names a folder that you can write to."
        )
        raise Failed("io_error", f"The project cannot be opened: {error}. {way_out}") from error
