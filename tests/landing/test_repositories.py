"""The whole round, with a handover and a revert, in each kind of repository."""

import shutil
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.testing import immediate_client
from tests.git.helpers import commit, write
from tests.landing.helpers import Team
from tests.support import git, make_repo


def bare(origin, top):
    git(origin, "clone", "--bare", origin, top.with_suffix(".git"))
    git(top.with_suffix(".git"), "worktree", "add", top, "main")


def separate_git_folder(origin, top):
    git(origin, "clone", "--separate-git-dir", top.with_suffix(".git"), origin, top)


def shallow(origin, top):
    git(origin, "clone", "--depth=1", origin.as_uri(), top)


def sparse(origin, top):
    git(origin, "clone", "--sparse", origin, top)
    git(top, "sparse-checkout", "set", ".sudocode")


def submodule(origin, top):
    git(origin, "config", "--global", "protocol.file.allow", "always")
    library = make_repo(origin.with_name("library"))
    commit(library, {"needed": "Needed\n"})
    git(origin, "rm", "-r", "lib")
    git(origin, "submodule", "add", library, "lib")
    git(origin, "commit", "--message=Use a submodule")
    git(origin, "clone", "--recurse-submodules", origin, top)


def lfs(origin, top):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    git(origin, "clone", origin, top)
    git(top, "lfs", "install", "--local")
    commit(top, {".gitattributes": "*.txt filter=lfs diff=lfs merge=lfs -text\n"})


@pytest.mark.parametrize("clone", [bare, separate_git_folder, shallow, sparse, submodule, lfs])
def test_the_round(clone, embedded, repo, tmp_path, soda_home):
    top = tmp_path / "clone"
    commit(repo, {"lib/needed": "Needed\n"})
    clone(repo, top)
    with immediate_client(top, home=soda_home) as soda:
        team = Team(soda, top)
        team.set(check_command="grep Needed lib/needed && grep Second b.txt")
        first = team.work("ann", {"a.txt": "First\n"})
        team.expire(first.task.id)
        second = team.begin("bob")
        team.work("cy", {"b.txt": "Second\n"})
        team.land("cy")
        write(second.path, {"c.txt": "Third\n"})
        team.land("bob")
        assert [path.read_text() for path in sorted(top.glob("*.txt"))] == [
            "First\n",
            "Second\n",
            "Third\n",
        ]
        team.call(c.RevertTask(first.task.id))
        assert [path.name for path in top.glob("*.txt")] == ["b.txt"]
        team.call(c.PruneWorktrees())
        assert not Path(second.path).exists()
