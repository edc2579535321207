"""The whole round, with a handover and a revert, in each kind of repository."""

import shutil
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.admin.doctor import diagnose
from soda_state.client.preparing import on_progress
from soda_state.testing import immediate_client
from tests import layouts
from tests.git.helpers import changes, commit, write
from tests.landing.helpers import Team
from tests.support import git, make_repo, refused

pytestmark = pytest.mark.slow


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


def reftable(origin, top):
    git(origin, "clone", *layouts.clone_options("reftable", top), origin, top)


@pytest.mark.parametrize(
    "clone", [bare, separate_git_folder, shallow, sparse, submodule, lfs, reftable]
)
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
        assert ("git-lfs" in git(top, "show", "main:a.txt")) == (clone is lfs)
        team.call(c.RevertTask(first.task.id))
        assert [path.name for path in top.glob("*.txt")] == ["b.txt"]
        team.call(c.PruneWorktrees())
        assert not Path(second.path).exists()


def test_work_outside_a_sparse_checkout_is_handed_over_and_lands(embedded, team, repo):
    commit(repo, {"far/old": "Old\n"})
    git(repo, "sparse-checkout", "set", ".sudocode")
    first = team.work("ann", {"new/a": "A\n", "far/old": "Edited\n"})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    second = team.begin("bob")
    write(second.path, {"new/b": "B\n"})
    team.land("bob")
    assert team.landed() == ["far/old", "new/a", "new/b"]
    assert git(repo, "show", "main:far/old") == "Edited"
    assert [line for line in changes(repo) if ".sudocode" not in line] == []
    assert changes(team.work("ann", {}).path) == []
    team.call(c.RevertTask(first.task.id))
    assert (team.landed(), git(repo, "show", "main:far/old")) == (["far/old"], "Old")


def begin(team):
    return c.BeginTask(team.new())


def release(team):
    return c.ReleaseTask(team.work("ann", {"a.txt": "A\n"}).task.id)


def land(team):
    team.set(check_command="true")
    team.work("ann", {"a.txt": "A\n"})
    return c.LandTask()


def prune(team):
    team.call(release(team), actor="ann")
    return c.PruneWorktrees()


@pytest.mark.parametrize("repo", ["reftable"], indirect=True)
@pytest.mark.parametrize("case", [begin, release, land, prune])
def test_reftables_one_lock_is_waited_for(embedded, soda, team, repo, case):
    command = case(team)
    (lock := layouts.lock_path(repo, "refs/heads/any")).touch()
    token = on_progress.set(lambda step: str(lock) in step and lock.unlink())
    try:
        assert soda.send(command, actor="ann").warnings == []
    finally:
        on_progress.reset(token)
    assert not lock.exists()


@pytest.mark.parametrize("repo", ["reftable"], indirect=True)
def test_reftables_lock_is_waited_for_if_it_is_taken_while_our_git_runs(embedded, team, repo):
    """Git by itself gives up after a tenth of a second."""
    team.call(release(team), actor="ann")
    lock = layouts.lock_path(repo, "refs/heads/any")
    hold = f'touch "{lock}"; (sleep 0.5; touch ~/held; rm "{lock}") >/dev/null 2>&1 &'
    commit(repo, {"new": "1", ".gitattributes": "new filter=hold\n"})
    git(repo, "config", "filter.hold.smudge", f"{hold} cat")
    begun = team.begin("ann")
    assert git(begun.path, "branch", "--show-current") == begun.branch
    assert (Path.home() / "held").exists()


@pytest.mark.parametrize("repo", ["reftable"], indirect=True)
def test_a_stale_reftable_lock_is_named_and_costs_no_task(
    embedded, team, repo, soda_home, monkeypatch
):
    monkeypatch.setattr("soda_state.git.index_lock.FOREIGN_LOCK_SECONDS", 0.01)
    monkeypatch.setattr("soda_state.admin.doctor.STALLED_SECONDS", 0)
    task = team.new()
    (lock := layouts.lock_path(repo, "refs/heads/any")).touch()
    with refused("locked", "tables.list.lock"):
        team.begin("ann")
    assert any(str(lock) in finding.message for finding in diagnose(repo, soda_home).findings)
    lock.unlink()
    assert team.begin("bob").task.id == task
