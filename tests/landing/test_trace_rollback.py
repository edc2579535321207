"""Trace's file is in the main checkout, where a person's git can take changes back."""

import json

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from tests.support import cli, git, refused
from tests.tasks.fixtures import trace, trc

__all__ = ["trace"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("trace")]

ROLLBACKS = [("stash",), ("reset", "--hard"), ("switch", "--discard-changes", "-c", "mine")]


def doctor(repo):
    found = json.loads(cli(repo, "doctor", "--json", status=None).stdout)["findings"]
    return [(f["status"], f["message"]) for f in found if f["check"] == "tracker"][1:]


@pytest.fixture
def landed(team):
    """A task that was committed as open, and has landed since."""
    task = team.new("Landed")
    team.new("Next", blocked_by=[task], priority=4)
    team.call(c.CommitTasks())
    team.begin("ann")
    team.land("ann", allow_empty=True)
    return task


@pytest.mark.parametrize("rollback", ROLLBACKS, ids=lambda words: words[0])
@pytest.mark.parametrize("take", [c.BeginTask(), c.ClaimTask()], ids=["begin", "claim"])
def test_a_landed_task_is_not_handed_out_again(landed, team, repo, rollback, take):
    git(repo, *rollback, *(["HEAD"] if "switch" in rollback else []))
    assert '"closed"' not in (repo / ".trace/issues.jsonl").read_text()
    assert team.status(landed) == "closed"
    assert [task.title for task in team.call(c.ReadWorkState()).ready] == ["Next"]
    ((status, message),) = doctor(repo)
    assert status == "warning" and landed in message

    assert team.call(take, actor="bob").task.title == "Next"
    assert '"closed"' in (repo / ".trace/issues.jsonl").read_text()
    assert doctor(repo) == []


@pytest.mark.parametrize("order", ["reopen", "reopen stash", "stash reopen", "reopen stash write"])
def test_a_task_that_was_really_reopened_is_handed_out(landed, team, repo, order):
    steps = {
        "reopen": lambda: team.call(c.ReopenTask(landed)),
        "stash": lambda: git(repo, "stash"),
        "write": lambda: team.new("Another", priority=4),
    }
    for step in order.split():
        steps[step]()
    assert team.begin("bob").task.id == landed


def test_a_task_that_a_person_reopened_with_trc_is_handed_out(landed, team, repo, monkeypatch):
    monkeypatch.setenv("TRACE_HOME", team.call(c.ShowTracker()).trace_home)
    trc(repo, "update", landed, "--status", "open")
    assert team.begin("bob").task.id == landed


def test_tasks_that_vanish_with_a_switch_are_an_error(team, repo):
    team.call(c.CloseTask(team.new("Done")))
    team.call(c.CommitTasks())
    git(repo, "switch", "-c", "mine")
    held, free = team.new("Held"), team.new("Free")
    team.begin("ann", held)
    team.call(c.CommitTasks())
    git(repo, "switch", "main")

    asked = [(c.BeginTask(), "bob"), (c.BeginTask(free), "bob"), (c.ClaimTask(), "bob")]
    for request, actor in (*asked, (c.BeginTask(), "ann"), (c.LandTask(), "ann")):
        with refused("bad_checkout", f"{free}.*Switch back"):
            team.call(request, actor=actor)
    with pytest.warns(SodaWarning, match="Switch back"):
        team.call(c.ReadWorkState())
    assert "Switch back" in team.call(c.ReadSnapshot(max_bytes=4000)).as_text()
    ((status, message),) = doctor(repo)
    assert status == "problem" and held in message

    git(repo, "switch", "mine")
    assert team.begin("bob").task.id == free and doctor(repo) == []


def test_a_branch_without_the_file_hides_no_task(team, repo):
    git(repo, "switch", "-c", "mine")
    task = team.new()
    team.call(c.CommitTasks())
    git(repo, "switch", "main")
    assert team.begin("ann").task.id == task


def test_a_change_to_any_task_brings_vanished_ones_back(team, repo):
    team.call(c.CloseTask(team.new("Done")))
    team.call(c.CommitTasks())
    lost = team.new("Uncommitted")
    git(repo, "reset", "--hard")
    with refused("bad_checkout", "task create"):
        team.begin("ann")
    with pytest.warns(SodaWarning, match="came back"):
        team.new("Another")
    assert team.begin("ann").task.id == lost
