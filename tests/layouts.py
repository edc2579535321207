"""The ways in which people lay a repository out. `SODA_TEST_LAYOUT` runs a suite in one of them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import git, make_repo

NAMES = ("bare", "separate", "sparse", "shallow", "submodule", "lfs", "reftable")
CHOSEN = os.environ.get("SODA_TEST_LAYOUT")

# For a test that is about an ordinary repository, whichever layout the suite runs in.
plain = pytest.mark.parametrize("repo", [None], ids=["plain"], indirect=True)


def make(name, folder):
    """A checkout in `folder`, on main, whose one file is README.md. No name: a plain one."""
    if not name:
        return make_repo(folder)
    origin = make_repo(folder.parent / "origins" / folder.name)
    above = folder.parent
    if name == "bare":
        git(above, "clone", "--bare", origin, f"{folder}.git")
        git(f"{folder}.git", "worktree", "add", folder, "main")
    elif name == "submodule":
        outer = make_repo(above / "outer")
        git(outer, "-c", "protocol.file.allow=always", "submodule", "add", origin, folder.name)
        git(outer / folder.name, "remote", "remove", "origin")
        return outer / folder.name
    else:
        git(above, "clone", *clone_options(name, folder), origin.as_uri(), folder)
        git(folder, "remote", "set-head", "origin", "--delete")  # A shallow clone would keep it.
    git(folder, "remote", "remove", "origin")
    if name == "sparse":
        git(folder, "sparse-checkout", "set", "--no-cone", "/*", "!/left-out/")
    if name == "lfs":
        git(folder, "lfs", "install", "--local", "--skip-repo")
        git_path(folder, "info").mkdir(exist_ok=True)
        git_path(folder, "info/attributes").write_text(
            "*.bin filter=lfs diff=lfs merge=lfs -text\n"
        )
    return folder


def git_path(checkout, name):
    return checkout / git(checkout, "rev-parse", "--git-path", name)


def lock_path(checkout, name):
    """What git locks to change `name`, such as "index", "HEAD" or "refs/heads/main"."""
    tables = git_path(checkout, "objects").with_name("reftable")
    if name != "index" and tables.is_dir():
        return tables / "tables.list.lock"
    return Path(f"{git_path(checkout, name)}.lock")


def clone_options(name, folder):
    if name == "lfs" and not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    usage = subprocess.run(["git", "clone", "-h"], capture_output=True, text=True)
    if name == "reftable" and "ref-format" not in usage.stdout + usage.stderr:
        pytest.skip("reftable needs git 2.45 or later")
    return {
        "separate": [f"--separate-git-dir={folder}.git"],
        "shallow": ["--depth=1"],
        "reftable": ["--ref-format=reftable"],
    }.get(name, [])
