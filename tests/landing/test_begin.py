"""Which task an actor gets, and the worktree that it gets for it."""

import shutil
import threading
from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.client.preparing import on_progress
from tests.git.helpers import changes, commit, files_in, tip, write
from tests.support import TIMEOUT_SECONDS, git, project_of, refused


def test_it_gives_the_most_urgent_task_and_the_targets_tip(tracker, team, repo):
    team.new("Later")
    urgent = team.new("Now", priority=0)
    begun = team.begin("ann")
    assert (begun.task.id, begun.task.status, begun.task.claimed_by) == (
        urgent,
        "in_progress",
        "ann",
    )
    assert (begun.attempt, begun.previous, begun.into, begun.reason) == (1, [], "main", None)
    assert tip(begun.path) == tip(repo)
    assert git(begun.path, "branch", "--show-current") == begun.branch
    assert Path(begun.path) == project_of(repo).worktree_root() / "actors" / "ann"


def test_beginning_again_gives_the_same_attempt_untouched(team):
    first = team.work("ann", {"draft.txt": "Half\n"})
    other = team.new(priority=0)
    again = team.begin("ann")
    assert (again.task.id, again.claim_id, again.branch) == (
        first.task.id,
        first.claim_id,
        first.branch,
    )
    assert changes(again.path) == ["?? draft.txt"]
    with refused("wrong_status", "one worktree"):
        team.begin("ann", other)


def test_a_claim_that_the_actor_holds_is_kept(team):
    team.new(priority=0)
    claim = team.call(c.ClaimTask(team.new()), actor="ann")
    assert team.begin("ann").claim_id == claim.claim_id


def test_the_worktree_lasts_and_is_set_up_once(team, repo):
    commit(repo, {".gitignore": "build\n"})
    team.set(worktree_setup_command="echo built >> build")
    first = team.work("ann", {"a.txt": "A\n"})
    team.land("ann")
    second = team.work("ann", {})
    assert (second.path, second.saved) == (first.path, None)
    assert Path(second.path, "build").read_text() == "built\n"


def test_a_failed_setup_gives_the_task_back_uncounted(team):
    team.set(worktree_setup_command="echo no compiler; false", max_attempts=1)
    task = team.new()
    with refused("setup_failed", "no compiler"):
        team.begin("ann")
    assert (team.status(task), team.endings(task)) == ("open", [])
    team.set(worktree_setup_command=None)
    assert team.begin("ann").attempt == 1


def test_the_target_is_the_runs_branch(team, repo):
    git(repo, "branch", "milestone")
    team.call(c.StartRun("Spec", branch="milestone"))
    team.work("ann", {"a.txt": "A\n"})
    assert team.land("ann").into == "milestone"
    assert (team.landed("milestone"), team.landed("main")) == (["a.txt"], [])


def test_with_no_task_it_says_why(tracker, team):
    assert team.begin("ann").reason == "done"
    first = team.new()
    team.new(blocked_by=[first])
    team.begin("bob")
    assert team.begin("ann").reason == "waiting"
    team.call(c.BlockTask(first, "Needs a key"), actor="bob")
    assert team.begin("ann").reason == "stuck"


def test_nothing_is_handed_out_while_paused_or_after_an_abort(team):
    task = team.new()
    team.call(c.StartRun("Spec"))
    team.call(c.PauseRun())
    assert team.begin("ann").reason == team.begin("ann", task).reason == "paused"
    team.call(c.AbortRun())
    assert team.begin("ann").reason == "paused"
    team.call(c.StartRun("Another"))
    assert team.begin("ann").task.id == task


def test_it_respects_assignees_blocked_parents_and_tags(embedded, team):
    parent = team.new()
    child = team.new(parent=team.new(parent=parent))
    team.call(c.BlockTask(parent, "Not yet"))
    bobs, tagged = team.new(assignee="bob"), team.new(tags=["docs"], priority=4)
    for task, why in ((child, "which is blocked"), (bobs, "assigned to bob")):
        with refused("wrong_status", why):
            team.begin("ann", task)
    assert team.begin("ann", tags=["rust"]).reason == "done"
    assert team.begin("ann").task.id == tagged
    assert team.begin("bob").task.id == bobs


def test_waiting_ends_when_a_landing_frees_a_task(team, client):
    first = team.work("bob", {"a.txt": "A\n"})
    second = team.new(blocked_by=[first.task.id])
    is_waiting, results = threading.Event(), []

    def wait():
        on_progress.set(lambda step: step == "Waiting for a task" and is_waiting.set())
        results.append(client.call(c.BeginTask(wait_seconds=TIMEOUT_SECONDS)))

    assert team.begin("ann", wait_seconds=0.05).reason == "waiting"
    thread = threading.Thread(target=wait)
    thread.start()
    assert is_waiting.wait(TIMEOUT_SECONDS)
    team.land("bob")
    thread.join()
    assert results[0].task.id == second
    assert Path(results[0].path, "a.txt").exists()


@pytest.mark.parametrize("actor", ["Ann", "../up", "a b/c.lock", "名前", "-x"])
def test_any_actor_gets_a_worktree_of_its_own(team, repo, actor):
    theirs, ours = team.work("ann", {}), team.work(actor, {"a.txt": "A\n"})
    assert Path(ours.path).parent == Path(theirs.path).parent
    assert ours.path.lower() != theirs.path.lower()
    team.land(actor)
    assert git(repo, "log", "-1", "--format=%(trailers:key=Actor,valueonly)") == actor


def test_a_deleted_worktree_is_made_again_from_its_branch(team):
    begun = team.work("ann", {})
    commit(begun.path, {"kept.txt": "Kept\n"})
    shutil.rmtree(begun.path)
    with refused("bad_checkout", "is gone"):
        team.land("ann")
    with pytest.warns(SodaWarning, match="made again"):
        assert team.begin("ann").branch == begun.branch
    team.land("ann")
    assert team.landed() == ["kept.txt"]


def test_a_moved_worktree_can_be_moved_back(team, tmp_path):
    begun = team.work("ann", {"a.txt": "A\n"})
    Path(begun.path).rename(tmp_path / "elsewhere")
    with refused("bad_checkout", "Move it back"):
        team.land("ann")
    (tmp_path / "elsewhere").rename(begun.path)
    team.land("ann")
    assert team.landed() == ["a.txt"]


def test_a_folder_in_the_worktrees_place_is_left_alone(team, repo):
    root = project_of(repo).worktree_root()
    write(root, {"actors/ann/notes.txt": "Mine\n"})
    task = team.new()
    with refused("bad_checkout", "move that folder away"):
        team.begin("ann")
    assert files_in(root) == {"actors/ann/notes.txt": "Mine\n"}
    assert team.status(task) == "open"


def test_it_needs_an_actor_a_target_and_a_caller_that_waits(team, soda, repo):
    task = team.new()
    assert soda.submit(c.BeginTask()).receipt().error.code == "invalid"
    git(repo, "checkout", "--detach")
    with refused("invalid", "detached"):
        team.begin("ann")
    team.call(c.StartRun("Spec", branch="missing"))
    git(repo, "branch", "--delete", "missing")
    with refused("not_found", "'missing'"):
        team.begin("ann")
    soda.actor = None
    with refused("invalid", "needs an actor"):
        team.begin(None)
    assert team.status(task) == "open"


@pytest.mark.parametrize("name", ["actors", "checks"])
def test_a_plain_worktree_does_not_take_the_folder_of_the_actors(team, name):
    assert Path(team.call(c.AddWorktree(name)).path).name == f"{name}-2"
