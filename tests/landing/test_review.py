"""A second actor approves a task, or sends it back."""

from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from tests.git.helpers import commit, tip, write
from tests.support import git, refused


@pytest.fixture
def task(team):
    """Ann's, which awaits review."""
    team.work("ann", {"a.txt": "A\n"})
    return team.call(c.RequestReview(message="Add A"), actor="ann").id


def test_the_reviewer_lands_the_commit_that_was_reviewed(tracker, team, task, repo):
    team.set(require_review=True)
    review = team.begin("bob", review=True)
    assert (review.task.id, review.previous[0].note) == (task, "Add A")
    write(review.path, {"a.txt": "Unreviewed\n"})
    with pytest.warns(SodaWarning, match="Only the commit that was reviewed"):
        assert team.land("bob").task.status == "closed"
    assert (tip(repo, "main^2"), (repo / "a.txt").read_text()) == (tip(review.path), "A\n")
    assert git(repo, "log", "-1", "--format=%B").endswith("Actor: ann\nReviewed-by: bob")
    assert team.endings(task) == [("ann", "landed"), ("bob", "approved")]


def test_require_review_binds_landing(team):
    team.set(require_review="true")
    team.work("ann", {"a.txt": "A\n"})
    with refused("review_required"):
        team.land("ann")
    assert team.landed() == []


def test_nobody_works_on_it_or_its_dependents_meanwhile(tracker, team, task):
    team.new(blocked_by=[task])
    assert team.begin("ann").reason == team.begin("ann", review=True).reason == "waiting"
    with refused("wrong_status", "has ended"):
        team.land("ann")
    team.begin("bob", review=True)
    team.expire(task)
    assert team.call(c.ClaimTask()).task is None
    assert team.call(c.ReadWorkState()).ready == []
    with refused("wrong_status", "awaits review"):
        team.call(c.ClaimTask(task))
    team.begin("cy", review=True)
    assert team.call(c.ReleaseTask(task), actor="cy").status == "in_progress"
    assert team.begin("bob", review=True).task.id == task


def test_work_that_is_sent_back_goes_to_its_author_first(tracker, team, task):
    team.begin("bob", review=True)
    with refused("conflict", "claimed by bob"):
        team.call(c.RequestChanges(task, "Mine too"), actor="cy")
    assert team.call(c.RequestChanges(task, "Add a test"), actor="bob").status == "open"
    assert team.begin("cy").reason == "waiting"
    team.new(priority=0)
    again = team.begin("ann")
    assert (again.task.id, again.attempt) == (task, 2)
    assert [(a.ending, a.note) for a in again.previous] == [("sent_back", "Add a test")]
    assert Path(again.path, "a.txt").read_text() == "A\n"
    with refused("wrong_status", "does not await review"):
        team.call(c.RequestChanges(task, "Again"))


def test_a_reviewer_sends_back_a_conflict(team, task, repo):
    commit(repo, {"a.txt": "Theirs\n"})
    team.begin("bob", review=True)
    with refused("conflict", "request-changes"):
        team.land("bob")


def test_closing_a_task_withdraws_its_review(team, task):
    team.call(c.CloseTask(task, force=True))
    team.call(c.ReopenTask(task))
    assert team.begin("bob").task.id == task
