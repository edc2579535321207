"""A restore takes attempts and messages back, while git and the tracker stay as they are."""

import shutil
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.commands import ReadInbox, ReleaseTask, RevertTask, SendMessage, ShowTask
from tests.git.helpers import commit, write
from tests.landing.helpers import Team
from tests.support import cli, git, project_of, refused
from tests.upkeep.support import as_json


def test_an_attempt_and_its_messages_outlive_their_state(team, repo):
    begun = team.work("ann", {"a": "1"})
    team.call(SendMessage(to="ann", text="Mind the tests"), actor="bob")
    backup = as_json(repo, "backup")["path"]
    team.call(SendMessage(to="ann", text="Undone"), actor="bob")
    as_json(repo, "restore", backup)
    assert [m.text for m in team.call(ReadInbox(), actor="ann").messages] == ["Mind the tests"]
    team.land("ann")
    assert (team.landed(), team.status(begun.task.id)) == (["a"], "closed")


@pytest.mark.parametrize("is_lost", [False, True])
def test_an_attempt_goes_on_in_another_home(team, soda, repo, soda_home, tmp_path, is_lost):
    begun = team.work("ann", {"draft": "1"})
    commit(begun.path, {"committed": "1"})
    as_json(repo, "backup", tmp_path / "backup")
    soda.close()
    if is_lost:
        shutil.rmtree(soda_home)
    env = {"SODA_HOME": str(tmp_path / "new-home"), "SODA_ACTOR": "ann"}
    cli(repo, "restore", tmp_path / "backup", env=env)
    assert ("was gone" in cli(repo, "task", "begin", env=env).stderr) == is_lost
    cli(repo, "task", "land", env=env)
    assert team.landed() == (["committed"] if is_lost else ["committed", "draft"])
    assert begun.path not in git(repo, "worktree", "list")


def test_what_has_landed_since_does_not_land_again(team, repo):
    team.work("ann", {"a": "1"})
    backup = as_json(repo, "backup")["path"]
    tip = team.land("ann").commit
    as_json(repo, "restore", backup)
    with refused("wrong_status", "landed"):
        team.land("ann")
    assert team.begin("ann").reason == "done"
    assert git(repo, "rev-parse", "main").strip() == tip


def test_the_work_of_a_forgotten_attempt_is_saved_and_not_mixed_in(team, repo):
    first = team.work("ann", {"first": "1"})
    backup = as_json(repo, "backup")["path"]
    team.call(ReleaseTask(first.task.id), actor="ann")
    team.work("ann", {"second": "2"})
    as_json(repo, "restore", backup)
    again = team.begin("ann")
    assert again.claim_id == first.claim_id
    assert not Path(again.path, "second").exists()
    assert git(repo, "show", f"{again.saved}:second").strip() == "2"
    team.land("ann")
    assert team.landed() == ["first"]


@pytest.mark.parametrize("is_lost", [False, True])
def test_later_landings_are_learnt_from_their_trailers(
    tracker, team, soda, repo, soda_home, tmp_path, is_lost
):
    known, undone = team.work("ann", {"a": "1"}).task.id, team.work("cy", {"c": "1"}).task.id
    later, claimed = team.new(), team.new()
    team.land("cy")
    as_json(repo, "backup", tmp_path / "backup")
    team.land("ann")
    write(team.begin("bob", later).path, {"b": "1"})
    landed = team.land("bob").commit
    team.call(RevertTask(undone))
    team.begin("dee", claimed)
    soda.close()
    if is_lost:
        for path in project_of(repo).folder.glob("soda.db*"):
            path.unlink()
    assert as_json(repo, "restore", tmp_path / "backup")["warnings"] == []
    with Client.open(repo, home=soda_home) as client:
        team = Team(client, repo)
        assert [team.status(id) for id in (known, later, undone)] == ["closed", "closed", "open"]
        assert team.endings(known) == [("ann", "landed")]
        assert team.endings(undone) == [("cy", "reverted")]
        assert team.call(ShowTask(later)).attempts[0].commit == landed
        assert {team.begin(actor).task.id for actor in ("eve", "fay")} == {undone, claimed}
        team.call(RevertTask(later))
        assert team.landed() == ["a"]
