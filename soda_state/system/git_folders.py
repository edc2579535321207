"""The little that we do in git's own folders without starting git."""

import os
from pathlib import Path

from soda_state.system import files

_UNDER_WAY = {"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge"}


def own_git_folder(checkout: Path) -> Path:
    """Where this checkout's HEAD and index are. Each linked worktree has its own."""
    marker = checkout / ".git"
    if not marker.is_file():
        return marker
    link = os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    return (checkout / link).resolve()


def rebase_or_merge(own_folder: Path) -> str | None:
    """Which of the two is under way. Git keeps these as files, however it stores refs."""
    for name, verb in _UNDER_WAY.items():
        if os.access(f"{own_folder}/{name}", os.F_OK):
            return verb
    return None


def abort_command(own_folder: Path, verb: str) -> str:
    """A rebase that met a lock just after its autostash has not begun, and cannot be aborted."""
    has_not_begun = verb == "rebase" and not any(own_folder.glob("rebase-*/orig-head"))
    return f"git {verb} {'--quit' if has_not_begun else '--abort'}"


def exclude(shared_folder: Path, pattern: str) -> None:
    """Have git ignore something in every worktree, without touching a tracked file."""
    path = shared_folder / "info" / "exclude"
    patterns = files.read(path) or b""
    if pattern.encode() not in patterns.splitlines():
        path.parent.mkdir(exist_ok=True)
        line_break = b"\n" if patterns and not patterns.endswith(b"\n") else b""
        with path.open("ab") as file:
            file.write(line_break + f"{pattern}\n".encode())


def remove_exclusions(shared_folder: Path, patterns: list[str]) -> None:
    path, unwanted = shared_folder / "info" / "exclude", [one.encode() for one in patterns]
    lines = (files.read(path) or b"").splitlines(keepends=True)
    if (kept := [line for line in lines if line.strip() not in unwanted]) != lines:
        files.replace(path, b"".join(kept))
