"""`fleet --publish`."""

import signal

import pytest

from soda_state import commands as c
from tests.fleet.crew import crew, logged
from tests.git.helpers import commit
from tests.support import git, wait_until

pytestmark = pytest.mark.slow

__all__ = ["crew"]

PUBLISH = ("--branch", "work", "--publish")


def test_two_nights_with_a_merge_between_them(crew, upstream, repo):
    commit(repo, {"notes.txt": "Mine\n"}, "My own notes")
    first, theirs = crew.task(), crew.task()
    upstream.push({"b.txt": "Theirs\n"}, message=f"Do it\n\nTask: {theirs}")
    done = crew.run(*PUBLISH)
    assert done.stdout.index("My own notes") < done.stdout.index("All tasks are done")
    assert len(logged(done, "publish.pushed")) == 1 and crew.sessions(theirs) == []
    assert upstream.files() == ["b.txt", f"{first}.txt", "notes.txt"]
    assert upstream.statuses() == {first: "closed", theirs: "closed"}

    upstream.merge("squash")
    second = crew.task(f"test -e {first}.txt && work")
    assert "so the run is done" in crew.run("--branch", "next", "--publish").stdout
    added = git(upstream.bare, "diff", "--name-only", "main...next", "*.txt")
    assert added == f"{second}.txt"


def test_work_is_published_as_it_lands_and_a_remote_that_is_down_stops_nothing(crew, upstream):
    first = crew.task("await down; work")
    second = crew.task("await up; work", blocked_by=[first])
    fleet = crew.start(*PUBLISH, "--publish-every", "0.5")
    fleet.wait_for("fleet.started")
    away = upstream.bare.rename(upstream.bare.with_name("away"))
    fleet.wait_for("publish.failed", error="remote_unavailable")
    crew.signal("down")
    wait_until(lambda: crew.sessions(second), "the second task to begin")
    away.rename(upstream.bare)
    fleet.wait_for("publish.pushed")
    assert upstream.files() == [f"{first}.txt"]
    fleet.process.send_signal(signal.SIGINT)
    assert fleet.process.wait() == 1


def test_a_conflict_at_the_end_is_resolved_by_the_same_fleet(crew, upstream):
    crew.agent.write_text(crew.agent.read_text().replace("else work", "else echo Both > a.txt"))
    commit(upstream.clone, {"a.txt": "Theirs\n"})
    crew.task(f"echo Ours > a.txt; git -C {upstream.clone} push --quiet")
    done = crew.run(*PUBLISH)
    assert [event["error"] for event in logged(done, "publish.failed")] == ["conflict"]
    assert git(upstream.bare, "show", "work:a.txt") == "Both" and crew.attention() == []


def test_merge_tasks_that_are_closed_unmerged_come_to_an_end(crew, upstream, repo):
    crew.set(max_attempts=1)
    dodge = "else git merge --abort; soda-state task close $SODA_TASK_ID --force"
    crew.agent.write_text(crew.agent.read_text().replace("else work", dodge))
    commit(repo, {"a.txt": "Ours\n"}, "My own notes")
    upstream.push({"a.txt": "Theirs\n"})
    crew.task()
    done = crew.run(*PUBLISH, status=1)
    assert "My own notes" in done.stdout and "Publishing failed: Nothing was pushed" in done.stdout
    assert "work" not in upstream.tips() and "upstream" in crew.attention()


def test_a_fleet_that_cannot_publish_starts_no_agent(crew):
    task = crew.task()
    assert "git remote add" in crew.run(*PUBLISH, status=1).stderr
    assert crew.sessions(task) == [] and crew.call(c.ShowPublication()).publication is None
    assert "need --publish" in crew.run("--base", "main", status=2).stderr
