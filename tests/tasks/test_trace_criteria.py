"""The specification's criteria for Trace, each checked against what `trc` itself says or does."""

import pytest

from soda_state.commands import CloseTask, CommentOnTask, CreateTask, ReadWorkState
from tests.tasks.fixtures import trc

pytestmark = pytest.mark.usefixtures("trace")


@pytest.fixture
def by_hand(repo):
    """Creates an issue with `trc` alone, and gives its id."""
    trc(repo, "init")

    def create(title, *options):
        return trc(repo, "create", "--description=", *options, title).split()[1].rstrip(":")

    return create


def test_reading_work_state_returns_the_open_tasks_under_the_milestone_root(soda, repo, by_hand):
    root = by_hand("Milestone")
    part = by_hand("Part", f"--parent={root}")
    detail = by_hand("Detail", f"--parent={part}")
    trc(repo, "close", by_hand("Finished", f"--parent={root}"))
    by_hand("Elsewhere")
    assert [task.id for task in soda.call(ReadWorkState(root)).open] == [part, detail]


def test_reading_work_state_identifies_blocked_tasks_separately(soda, by_hand):
    free = by_hand("Free")
    linked = by_hand("Linked", f"--depends-on={free}")
    marked = by_hand("Marked", "--status=blocked")
    state = soda.call(ReadWorkState())
    assert [(task.id, task.blocked_by) for task in state.blocked] == [
        (linked, [free]),
        (marked, []),
    ]
    assert [task.id for task in state.ready] == [free]


def test_reading_work_state_includes_recent_comments_on_tasks(soda, repo, by_hand):
    task = by_hand("Discussed")
    trc(repo, "comment", task, "Older")
    trc(repo, "comment", "--source=reviewer", task, "Newer,\non two lines")
    assert [(c.task_id, c.author, c.text) for c in soda.call(ReadWorkState()).comments] == [
        (task, "user", "Older"),
        (task, "reviewer", "Newer,\non two lines"),
    ]


def test_a_task_is_created_in_trace_with_title_description_and_optional_parent(soda, repo):
    parent = soda.call(CreateTask("Milestone", "The whole")).id
    shown = trc(repo, "show", soda.call(CreateTask("Schema", "A part", parent)).id)
    assert "Title:       Schema\n" in shown
    assert "Description:\nA part\n" in shown
    assert f"parent   {parent} - Milestone\n" in shown
    assert "Dependencies:" not in trc(repo, "show", parent)


def test_closing_a_task_marks_it_closed_in_trace(soda, repo, by_hand):
    task = by_hand("Schema")
    soda.call(CloseTask(task, "All green"))
    shown = trc(repo, "show", task)
    assert "Status:      closed\n" in shown
    assert "test: All green\n" in shown


def test_a_posted_comment_appears_on_the_specified_task_in_trace(soda, repo, by_hand):
    task, other = by_hand("Schema"), by_hand("Queue")
    soda.call(CommentOnTask(task, "- added tables"), actor="executor")
    assert "executor: - added tables\n" in trc(repo, "show", task)
    assert "Comments:" not in trc(repo, "show", other)
