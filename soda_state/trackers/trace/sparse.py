"""A sparse checkout may leave Trace's file out. It must not be taken for an empty one."""

import os
from pathlib import Path

from soda_state.errors import Rejected
from soda_state.system.git_folders import own_git_folder
from soda_state.trackers.trace.paths import FILE


def is_left_out(root: Path) -> bool:
    """Whether git has the file and the checkout does not."""
    is_sparse = os.access(f"{own_git_folder(root)}/info/sparse-checkout", os.F_OK)
    if not is_sparse or (root / FILE).exists():
        return False
    from soda_state.system import processes

    listed = processes.run(["git", "ls-files", "-t", "--", FILE], cwd=root, timeout_seconds=60)
    return listed.stdout.startswith(b"S ")


def require_present(root: Path) -> None:
    if is_left_out(root):
        raise Rejected(
            "bad_checkout",
            f"The tasks are in .trace/, which the sparse checkout {root} leaves out. Run "
            "`git sparse-checkout add .trace` there.",
        )
