"""A sparse checkout may leave the tracker's files out. They must not be taken for an empty one."""

import os
from pathlib import Path

from soda_state.errors import Rejected
from soda_state.system.git_folders import own_git_folder

_FOLDERS = (".sudocode", ".trace")


def left_out(root: Path) -> str | None:
    """The tracker's folder, if git has its task files and the checkout does not."""
    if not os.access(f"{own_git_folder(root)}/info/sparse-checkout", os.F_OK):
        return None
    if any((root / folder / "issues.jsonl").exists() for folder in _FOLDERS):
        return None
    from soda_state.system import processes

    argv = ["git", "ls-files", "-t", "-z", "--", *(f"{folder}/*.jsonl" for folder in _FOLDERS)]
    for entry in os.fsdecode(processes.run(argv, cwd=root, timeout_seconds=60).stdout).split("\0"):
        if entry.startswith("S ") and not (root / entry[2:]).exists():
            return entry[2:].partition("/")[0]
    return None


def require_present(root: Path) -> None:
    if folder := left_out(root):
        raise Rejected(
            "bad_checkout",
            f"The tasks are in {folder}/, which the sparse checkout {root} leaves out. Run "
            f"`git sparse-checkout add {folder}` there.",
        )
