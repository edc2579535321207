"""What a backup is: a folder of ordinary files, and a manifest that is written last."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path

import msgspec

from soda_state.admin.databases import CHECKPOINTS, QUEUE, STATE
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.errors import Failed, Rejected
from soda_state.project.checkouts import as_id
from soda_state.project.folder import Project
from soda_state.system import clock, files

FORMAT = 1
MANIFEST, MEMORY, SETTINGS, OUTPUTS = "backup.json", "memory.md", "settings.json", "outputs"


class Manifest(msgspec.Struct):
    format: int
    project: str
    created_at: str
    sha256: dict[str, str]


def live_files(project: Project) -> dict[str, Path]:
    """Where the project keeps each file, by its name in a backup. Some may not exist."""
    return {
        STATE: project.database,
        QUEUE: project.queue,
        CHECKPOINTS: checkpoints_path(project),
        MEMORY: project.memory,
        SETTINGS: project.settings_file,
    }


def backups_of(project: Project) -> Path:
    """Outside the state folder, so that they outlive it."""
    return project.home / "backups" / project.id


def new_folder(project: Project, suffix: str = "") -> Path:
    name = clock.timestamp(time.time()).replace(":", "").replace("-", "")
    return backups_of(project) / f"{name}{suffix}"


def copy_outputs(folder: Path, target: Path) -> None:
    """Agents write here as they please, so a file may go while we look."""
    target.mkdir()
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                copy_outputs(Path(entry), target / entry.name)
            elif entry.is_file() or entry.is_symlink():
                with suppress(FileNotFoundError):
                    shutil.copy2(entry, target / entry.name, follow_symlinks=False)


def sync_tree(folder: Path) -> None:
    for path in _files_in(folder).values():
        with path.open("rb") as file:
            files.sync(file.fileno())
    for parent, _, _ in os.walk(folder):
        files.sync_folder(Path(parent))


def write_manifest(folder: Path, project: Project) -> None:
    """Sync the folder's files, then write the manifest that marks the backup complete."""
    digests = {name: _digest(path) for name, path in _files_in(folder).items()}
    manifest = Manifest(FORMAT, project.id, clock.timestamp(time.time()), digests)
    (folder / ".gitignore").write_text("*\n")  # It may have been put inside a checkout.
    sync_tree(folder)
    files.replace(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    files.sync_folder(folder.parent)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise Rejected(
            "not_found",
            f"{folder} has no {MANIFEST}, so it is not a finished backup. Name a folder that "
            "`soda-state backup` made.",
        )
    try:
        manifest = msgspec.json.decode(files.decode(path.read_bytes()), type=Manifest)
    except ValueError as error:
        raise _damaged(path, f"cannot be read ({error})") from None
    if manifest.format > FORMAT:
        raise Failed("store_too_new", f"{folder} is from a newer soda-state. Upgrade soda-state.")
    if as_id(manifest.project) != manifest.project:
        raise _damaged(path, "names no project")
    return manifest


def check_files(folder: Path, manifest: Manifest) -> None:
    found = _files_in(folder)
    for name, digest in manifest.sha256.items():
        if name not in found:
            raise _damaged(folder / name, "is missing")
        if _digest(found[name]) != digest:
            raise _damaged(folder / name, "has changed since the backup was made")


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failed(
            "io_error", f"{doing} failed: {error}. Check that path, and the disk's free space."
        ) from error


def _files_in(folder: Path) -> dict[str, Path]:
    """By names that JSON can hold."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {
        bytes(path.relative_to(folder)).decode(errors="backslashreplace"): path
        for path in sorted(paths)
        if not path.is_symlink()
    }


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _damaged(path: Path, how: str) -> Rejected:
    return Rejected("bad_file", f"{path} {how}. Nothing was restored. Use another backup.")
