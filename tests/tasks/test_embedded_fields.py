"""What the task commands do with the fields that only the embedded tracker has."""

import pytest

from soda_state.commands import ClaimTask, ListTasks, ReadWorkState, ShowTaskTree, UpdateTask
from tests.support import refused

pytestmark = pytest.mark.usefixtures("embedded")


def test_they_are_stored_filtered_by_and_cleared(soda, new):
    task = new(assignee="ann", tags=["db", "ui", "db"], issue_type="bug", estimated_minutes=30)
    new(tags=["db"])
    filters = {"assignee": "ann"}, {"tags": ["ui", "db"]}, {"issue_type": "bug"}, {"text": "UI"}
    for given in filters:
        (found,) = soda.call(ListTasks(**given)).tasks
        assert (found.id, found.tags, found.estimated_minutes) == (task, ["db", "ui"], 30)
    cleared = soda.call(UpdateTask(task, assignee="", tags=[""]))
    assert (cleared.assignee, cleared.tags, cleared.issue_type) == (None, [], "bug")


def test_an_archived_task_is_hidden_but_its_children_are_not(soda, new):
    parent = new()
    child, old = new(parent=parent), new(parent=parent, priority=0)
    for task in parent, old:
        soda.call(UpdateTask(task, archived=True))
    assert [task.id for task in soda.call(ReadWorkState()).open] == [child]
    assert [task.id for task in soda.call(ListTasks(archived=True)).tasks] == [old, parent]
    assert [node.task.id for node in soda.call(ShowTaskTree()).nodes] == [parent, child]
    assert soda.call(ClaimTask()).task.id == child
    with refused("wrong_status", "archived"):
        soda.call(ClaimTask(old))


def test_sending_a_task_for_review_ends_its_claim_and_frees_what_waits(soda, new):
    first = new()
    second = new(blocked_by=[first])
    soda.call(ClaimTask())
    assert soda.call(UpdateTask(first, status="needs_review")).claimed_by is None
    assert soda.call(ClaimTask()).task.id == second
