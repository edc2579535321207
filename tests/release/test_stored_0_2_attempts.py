"""Attempts as version 0.2 left them, with their worktrees inside the repository.

The archive holds a repository and its state folder, made with 0.2, and never changes:

ann       has landed one task, and has committed and uncommitted files for "Live".
bob       has released "Released", and has written another file since.
cy        has asked for a review of "In review", which Dee Dee has begun.
eve       has asked for a review of "Awaits review".
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from soda_state import Client
from soda_state import commands as c
from tests.git.helpers import files_in
from tests.support import git, project_of, refused
from tests.upkeep.support import sql

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


@pytest.fixture
def repo(tmp_path, soda_home):
    archive = Path(__file__).with_name("v0.2-attempts.tar.gz")
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive], cwd=tmp_path, check=True)
    repo = tmp_path / "demo"
    shutil.copytree(
        tmp_path / "state", soda_home / "projects" / (repo / ".soda-id").read_text().strip()
    )
    git(repo, "worktree", "repair", *repo.glob(".soda-worktrees/*/*"))
    sql(project_of(repo).database, "UPDATE claims SET expires_at = '9999-01-01T00:00:00Z'")
    return repo


@pytest.fixture
def old(repo):
    with Client.open(repo) as client:
        yield client


def nested(repo):
    return sorted(path.name for path in repo.glob(".soda-worktrees/*/*"))


def test_live_attempts_land_from_where_they_are_and_are_then_cleared(old, repo):
    begun = old.call(c.BeginTask(), actor="ann")
    assert (begun.task.title, begun.path) == ("Live", str(repo / ".soda-worktrees/actors/ann"))
    assert nested(repo) == ["ann", "dee-dee_d63068d7"]

    old.call(c.LandTask(), actor="ann")
    assert nested(repo) == ["dee-dee_d63068d7"]
    old.call(c.LandTask(), actor="Dee Dee")
    assert not (repo / ".soda-worktrees").exists()
    landed = sorted(path.stem for path in repo.glob("*.txt"))
    assert landed == ["committed", "landed", "live", "reviewed"]
    assert "prunable" not in git(repo, "worktree", "list")


@pytest.mark.parametrize("is_cleared_first", [False, True])
def test_released_work_is_handed_over_whole(old, repo, is_cleared_first):
    if is_cleared_first:
        old.call(c.LandTask(), actor="ann")
        assert "bob" not in nested(repo)
    begun = old.call(c.BeginTask(), actor="bob")
    assert Path(begun.path).is_relative_to(project_of(repo).worktree_root())
    assert {"saved.txt", "later.txt"} <= files_in(begun.path).keys()
    assert "bob" not in nested(repo)
    assert git(repo, "show", f"{begun.previous[0].saved}:later.txt") == "later"


def test_a_review_can_begin_after_its_authors_worktree_is_cleared(old, repo):
    old.call(c.LandTask(), actor="ann")
    assert "eve" not in nested(repo)
    assert old.call(c.BeginTask(review=True), actor="ann").task.title == "Awaits review"
    old.call(c.LandTask(), actor="ann")
    assert (repo / "awaited.txt").read_text() == "awaited\n"


def test_a_review_that_was_waiting_can_be_approved(old, repo):
    (item,) = old.call(c.ListAttention()).items
    with refused("invalid", "task.approve needs an actor"):
        old.call(c.ApproveTask(item.task_id))
    old.call(c.ApproveTask(item.task_id), actor="pat")
    assert (repo / "awaited.txt").read_text() == "awaited\n"
