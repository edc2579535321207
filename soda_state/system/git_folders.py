"""The little that we do in git's own folders without starting git."""

import os
from pathlib import Path

from soda_state.system import files


def own_git_folder(checkout: Path) -> Path:
    """Where this checkout's HEAD and index are. Each linked worktree has its own."""
    marker = checkout / ".git"
    if not marker.is_file():
        return marker
    link = os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    return (checkout / link).resolve()


def exclude(shared_folder: Path, pattern: str) -> None:
    """Have git ignore something in every worktree, without touching a tracked file."""
    path = shared_folder / "info" / "exclude"
    patterns = files.read(path) or b""
    if pattern.encode() not in patterns.splitlines():
        path.parent.mkdir(exist_ok=True)
        line_break = b"\n" if patterns and not patterns.endswith(b"\n") else b""
        with path.open("ab") as file:
            file.write(line_break + f"{pattern}\n".encode())
