"""The caller is killed at each of its steps, and then repeats its command."""

import os
import signal
from pathlib import Path

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.client.waiting import Waiter
from soda_state.system import faults
from tests.crashes.callers import Prepared
from tests.crashes.scenarios import attempts as scenarios
from tests.crashes.world import World
from tests.crashes.writers import dying_at, exit_status_of, points_passed
from tests.git.helpers import branches, changes, commit, locks_in, tip
from tests.support import git, project_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")]

# With no worker the caller is the writer too. SODA_ALL_CRASHES=1 adds the points of that role.
CALLERS_POINTS = ("attempt.", "check.", "landing.", "preparation.")


def only_attempt(client):
    (attempt,) = client.call(c.ListAttempts()).attempts
    return attempt


def has_begun(client, repo, begun):
    assert (begun.attempt, changes(begun.path)) == (2, ["A. a.txt"])
    assert git(begun.path, "branch", "--show-current") == begun.branch


def begin_under_a_new_root(soda, repo):
    """The worktree under the old root holds work that is not yet saved."""
    begun = scenarios.at_work(soda)
    soda.call(c.ReleaseTask(begun.task.id))
    Path(begun.path, "a.txt").write_text("Written later\n")
    soda.call(c.ChangeSetting("worktree_root", str(repo.parent / "new-root")))
    return Prepared(c.BeginTask())


def has_left_the_old_root(client, repo, begun):
    has_begun(client, repo, begun)
    assert Path(begun.path, "a.txt").read_text() == "Written later\n"
    client.call(c.BeginTask())
    assert list(project_of(repo).home.glob("worktrees/*/*/*")) == []


def is_closed_only_if_landed(client, repo):
    (task,) = client.call(c.ListTasks()).tasks
    landings = git(repo, "log", "--first-parent", "--format=%H", f"--grep=Task: {task.id}").split()
    assert len(landings) == (task.status == "closed")


def has_landed(client, repo, landed):
    is_closed_only_if_landed(client, repo)
    assert (landed.task.status, landed.commit) == ("closed", tip(repo))
    assert only_attempt(client).checks[-1].outcome == "passed"
    assert [line for line in changes(repo) if ".txt" in line] == []


def awaits_review(client, repo, task):
    assert only_attempt(client).ending == "review_requested"
    assert Path(client.call(c.BeginTask(review=True), actor="bob").path, "a.txt").exists()


def has_reverted(client, repo, reverted):
    assert [task.status for task in reverted.tasks] == ["open", "open"]
    assert len(git(repo, "log", "--format=%H", "--grep=^Revert").split()) == 2
    assert list(repo.glob("*.txt")) == []


def has_pruned(client, repo, pruned):
    assert (branches(repo), list(project_of(repo).worktree_root().glob("*/*"))) == (["main"], [])
    assert git(repo, "show", f"{only_attempt(client).saved}:a.txt") == "Written"


@pytest.mark.parametrize(
    ("scenario", "verify"),
    [
        (scenarios.begin, has_begun),
        (begin_under_a_new_root, has_left_the_old_root),
        (scenarios.land, has_landed),
        (scenarios.request_review, awaits_review),
        (scenarios.revert, has_reverted),
        (scenarios.prune, has_pruned),
    ],
)
def test_a_caller_may_die_at_any_step(
    scenario, verify, embedded, soda, repo, soda_home, tmp_path, tmp_path_factory
):
    command = scenario(soda, repo).command
    soda.close()
    world = World([tmp_path, soda_home], tmp_path_factory.mktemp("spare"))

    def call(hook):
        faults.hook = hook
        try:
            with Client.open(repo, actor=soda.actor) as client:
                client.call(command, id="first")
        finally:
            faults.hook = None

    points = points_passed(call)
    assert "preparation.finished" in points
    for number, point in enumerate(points):
        if not point.startswith(CALLERS_POINTS) and os.environ.get("SODA_ALL_CRASHES") != "1":
            continue
        print("killed at", number, point)
        world.reset()
        assert exit_status_of(call, dying_at(number)) == -signal.SIGKILL
        with Client.open(repo, actor=soda.actor) as client:
            if number % 2:  # Or else the repeat takes over from the dead caller.
                client.call(c.WaitForQueue())
                if verify is has_landed:
                    is_closed_only_if_landed(client, repo)
            error = client.send(command, id="first").error
            assert error is None or error.code == "abandoned"
            verify(client, repo, client.call(command, id="second" if error else "first"))
        assert locks_in(repo) == []


def test_a_repeat_behind_a_dead_callers_stale_landing_ends_as_abandoned(client, repo):
    client.send(c.CreateTask("A task"))
    Path(client.call(c.BeginTask(), actor="ann").path, "a").touch()

    def land_and_die_once_queued():
        Waiter.write_once = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        with Client.open(repo, actor="ann") as caller:
            caller.call(c.LandTask(), id="landing")

    assert exit_status_of(land_and_die_once_queued) == -signal.SIGKILL
    commit(repo, {"meanwhile": ""})
    assert client.send(c.LandTask(), id="landing", actor="ann").error.code == "abandoned"
    assert client.call(c.LandTask(), actor="ann").commit == tip(repo)
