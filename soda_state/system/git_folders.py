"""Finding a checkout's own git folder without starting git."""

import os
from pathlib import Path


def own_git_folder(checkout: Path) -> Path:
    """Where this checkout's HEAD and index are. Each linked worktree has its own."""
    marker = checkout / ".git"
    if not marker.is_file():
        return marker
    link = os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    return (checkout / link).resolve()
