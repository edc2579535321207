"""Undoing landings."""

import pytest

from soda_state import commands as c
from tests.git.helpers import commit, files_in, tip
from tests.support import git, refused


def landed(team, actor, contents):
    team.work(actor, contents)
    return team.land(actor).task.id


@pytest.mark.parametrize("as_merge", [False, True])
def test_it_undoes_a_landing_and_opens_the_task(tracker, team, repo, as_merge):
    begun = team.work("ann", {"a.txt": "A\n"})
    if as_merge:
        commit(begun.path, {"more.txt": "More\n"})
    task = team.land("ann").task.id
    landed(team, "bob", {"b.txt": "B\n"})
    reverted = team.call(c.RevertTask(task, "It leaks"))
    assert (reverted.task.status, reverted.commit, team.landed()) == ("open", tip(repo), ["b.txt"])
    assert team.call(c.ShowTask(task)).comments[-1].text == "It leaks"
    with refused("wrong_status", "no landing"):
        team.call(c.RevertTask(task))
    again = team.begin("ann")
    assert [(a.ending, a.note) for a in again.previous] == [("reverted", "It leaks")]
    assert set(files_in(again.path)) == {"README.md", "b.txt"}


def test_all_of_an_actors_landings_go_newest_first(team, repo):
    first = landed(team, "ann", {"a.txt": "One\n"})
    landed(team, "bob", {"b.txt": "B\n"})
    second = landed(team, "ann", {"a.txt": "Two\n"})
    with refused("conflict", "a.txt"):
        team.call(c.RevertTask(first))
    reverted = team.call(c.RevertTask(by_actor="ann"))
    assert [(task.id, task.status) for task in reverted.tasks] == [
        (second, "open"),
        (first, "open"),
    ]
    assert team.landed() == ["b.txt"]


def test_a_revert_must_pass_the_check(team, repo):
    task = landed(team, "ann", {"a.txt": "A\n"})
    team.set(check_command="test -e a.txt")
    with refused("check_failed"):
        team.call(c.RevertTask(task))
    assert (team.landed(), team.status(task)) == (["a.txt"], "closed")


def test_it_needs_a_landing_that_is_on_the_target(team, repo):
    task = landed(team, "ann", {"a.txt": "A\n"})
    git(repo, "reset", "--keep", "HEAD^")
    with refused("wrong_status", "no longer holds"):
        team.call(c.RevertTask(task))
    with refused("not_found"):
        team.call(c.RevertTask("nothing"))
    with refused("invalid"):
        c.RevertTask()
