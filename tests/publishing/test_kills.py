"""Killing the caller at each step of a publish, and publishing again."""

import signal

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.system import faults
from tests.crashes.writers import exit_status_of, fork, killed_at
from tests.git.helpers import Gate, hook, locks_in, tip
from tests.support import git

pytestmark = pytest.mark.slow

STEPS = [
    "publish.fetched",
    "landing.merged",
    "landing.target_moved",
    "publish.merged",
    "publish.tasks_committed",
    "publish.pushed",
    "batch.acknowledged",
]


@pytest.fixture
def soda(repo):
    """Through the real queue, which a killed caller leaves its command in."""
    with Client.open(repo, timeout=60) as client:
        yield client


def publish(repo, hook=None):
    faults.hook = hook
    with Client.open(repo) as client:
        client.send(c.PublishRun())


@pytest.mark.parametrize("step", STEPS)
def test_the_next_publish_finishes_the_work_once(step, team, run, upstream, repo):
    done = team.new("Done by a teammate")
    upstream.push({"b.txt": "Theirs\n"}, message=f"Do it\n\nTask: {done}")
    assert exit_status_of(publish, repo, killed_at(step)) == -signal.SIGKILL
    published = team.call(c.PublishRun())
    assert published.commit == upstream.tips()["work"] == tip(repo, "work")
    subjects = git(repo, "log", "--first-parent", "--format=%s", "main..work").splitlines()
    assert subjects == ["Update tasks", "Merge origin/main into work", "Work of ann"]
    assert {*upstream.statuses().values()} == {"closed"}
    assert len(team.call(c.ShowTask(done)).comments) == 1
    assert team.call(c.ShowPublication()).publication.commit == published.commit
    assert locks_in(repo) == [] and team.queue() == {}


def test_a_push_that_outlives_its_caller_is_waited_for(team, run, upstream, repo, tmp_path):
    gate = Gate(tmp_path)
    script = f"echo >> {tmp_path}/pushes; {gate.script}"
    hook(repo, "pre-receive", script).rename(upstream.bare / "hooks" / "pre-receive")
    first = fork(publish, repo)
    gate.wait()
    first.kill()
    first.join()
    second = fork(publish, repo, lambda step: step == "publish.locked" and gate.open())
    second.join()
    assert (tmp_path / "pushes").read_text() == "\n"
    assert team.call(c.ShowPublication()).publication.commit == upstream.tips()["work"]


def test_a_push_that_was_never_recorded_is_found_merged(team, run, upstream, repo):
    assert exit_status_of(publish, repo, killed_at("publish.pushed")) == -signal.SIGKILL
    upstream.merge("squash")
    git(upstream.bare, "branch", "--delete", "--force", "work")
    assert team.call(c.PublishRun()).is_run_done
