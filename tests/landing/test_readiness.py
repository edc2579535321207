"""Everything that hands out or shows tasks agrees on which are ready."""

import pytest

from soda_state import commands as c
from tests.support import refused


@pytest.fixture
def ready(embedded, team):
    """One task for each reason not to be ready. Gives those that are ready for Ann."""
    team.set(max_attempts=2)
    parent, blocked = team.new("Parent"), team.new("Blocked")
    child = team.new("Child", parent=parent)
    team.new("Under a blocked parent", parent=blocked)
    team.call(c.BlockTask(blocked, "Not yet"))
    team.new("Waiting", blocked_by=[child])
    team.new("Bob's", assignee="bob")
    team.call(c.UpdateTask(team.new("Unclaimed"), status="in_progress"))
    team.call(c.ClaimTask(team.new("Claimed")), actor="bob")
    team.work("cy", {"a": ""})
    team.call(c.RequestReview(), actor="cy")
    team.work("dee", {"a": ""})
    team.call(c.RequestChanges(team.call(c.RequestReview(), actor="dee").id, "Again"))
    exhausted, expired = team.new("Exhausted"), team.new("Expired")
    for actor, task in (("eve", expired), ("fay", exhausted), ("gus", exhausted)):
        team.begin(actor, task)
        team.expire(task)
    return {child, expired, team.new("Ann's", assignee="ann")}


def test_the_work_state_the_snapshot_and_the_board_show_the_same(ready, team):
    assert {task.id for task in team.call(c.ReadWorkState(), actor="ann").ready} == ready
    assert {task.id for task in team.call(c.ReadSnapshot(), actor="ann").work.ready} == ready
    (column,) = (one for one in team.call(c.ShowTaskBoard()).stages if one.stage == "ready")
    for_others = {card.id for card in column.tasks if card.note in ("kept for bob", "kept for dee")}
    assert len(for_others) == 2 and {card.id for card in column.tasks} == ready | for_others


@pytest.mark.parametrize("take", [c.BeginTask(), c.ClaimTask()], ids=["begin", "claim"])
def test_just_those_are_handed_out(ready, team, take):
    taken = set()
    while task := team.call(take, actor="ann").task:
        taken.add(task.id)
        team.call(c.BlockTask(task.id, "Set aside"), actor="ann")
    assert taken == ready


@pytest.mark.parametrize("take", [c.BeginTask, c.ClaimTask])
def test_naming_a_task_meets_the_same_obstacles(ready, team, take):
    ids = {task.title: task.id for task in team.call(c.ListTasks()).tasks}
    for title, reason in {
        "Parent": "has unclosed children",
        "Under a blocked parent": "which is blocked",
        "Waiting": "waits for",
        "Bob's": "is assigned to bob",
        "Work of cy": "awaits review",
    }.items():
        with refused("wrong_status", reason):
            team.call(take(ids[title]), actor="ann")
    for actor, title in (("ann", "Unclaimed"), ("hal", "Work of dee")):
        assert team.call(take(ids[title]), actor=actor).task.title == title
