"""What needs a person is listed, most urgent first, until somebody has dealt with it."""

import shlex

import pytest

from soda_state import commands as c
from tests.git.helpers import commit
from tests.support import cli, git, refused

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


def attention(team):
    return [(item.reason, item.task_id) for item in team.call(c.ListAttention()).items]


def follow(repo, action):
    """Run each command that an action names, up to any alternative."""
    for line in action.split(" or ")[0].split("`")[1::2]:
        cli(repo, *shlex.split(line)[1:], env={"SODA_ACTOR": "person"})


def test_each_item_ends_when_its_action_is_followed(team, repo):
    assert cli(repo, "attention").stdout == "Nothing needs a person.\n"
    team.set(max_attempts=1)
    reviewed = team.work("ann", {"a": "1"}).task.id
    team.call(c.RequestReview(), actor="ann")
    hopeless = team.work("bob", {"b": "1"}).task.id
    team.call(c.ReleaseTask(hopeless), actor="bob")
    team.call(c.SendMessage("Which format?", "human"), actor="cy")
    expected = [("question", None), ("out_of_attempts", hopeless), ("review", reviewed)]
    assert attention(team) == expected
    listed = team.call(c.ListAttention(limit=1))
    assert (listed.total, listed.items[0].text) == (3, "cy asks: Which format?")
    with refused("invalid", "Reply"):
        team.call(c.DismissAttention("question"))
    for item in team.call(c.ListAttention()).items:
        follow(repo, item.action)
    assert (attention(team), team.status(reviewed)) == ([], "closed")


def test_landings_that_a_reset_took_off_the_target_are_named(team, repo):
    ids = []
    for actor in ("ann", "bob"):
        ids.append(team.work(actor, {actor: "1"}).task.id)
        team.land(actor)
    assert attention(team) == []
    git(repo, "reset", "--keep", "HEAD~2")
    assert attention(team) == [("left_target", id) for id in ids]
    assert team.call(c.DismissAttention("left_target", ids[0])).count == 1
    (item,) = team.call(c.ListAttention()).items
    follow(repo, item.action)
    assert (attention(team), team.status(ids[1])) == ([], "open")


def test_a_risky_change_stays_until_it_is_dismissed(team, repo):
    commit(repo, {"tests/test_a.py": "assert False\n"})
    task = team.work("ann", {"tests/test_a.py": None}).task.id
    team.land("ann")
    (item,) = team.call(c.ListAttention()).items
    assert (item.reason, item.task_id, "test_a.py" in item.text) == ("risky_change", task, True)
    follow(repo, item.action)
    assert attention(team) == []


@pytest.mark.parametrize("pause", [c.PauseRun(), c.AddInput(type="pause")], ids=["run", "input"])
def test_a_paused_run_is_listed_until_it_is_resumed(team, repo, pause):
    team.call(c.StartRun("A night's work"))
    team.call(pause)
    (item,) = team.call(c.ListAttention()).items
    assert item.reason == "paused"
    with refused("invalid", "Resume"):
        team.call(c.DismissAttention("paused"))
    follow(repo, item.action)
    assert attention(team) == []
