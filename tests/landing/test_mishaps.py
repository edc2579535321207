"""A fault in one attempt loses no work and stops no other."""

import os
import subprocess
from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.errors import Failed
from soda_state.landing import handover, worktree
from tests.git.helpers import changes, commit, tip, write
from tests.layouts import git_path
from tests.support import git, make_repo, refused


def test_late_work_lands_until_somebody_takes_the_task(tracker, team):
    begun = team.work("ann", {"a": "1"})
    team.expire(task := begun.task.id)
    assert [ready.id for ready in team.call(c.ReadWorkState()).ready] == [task]
    assert team.endings(task) == [("ann", None)]
    team.land("ann")
    assert (team.landed(), team.endings(task)) == (["a"], [("ann", "landed")])


@pytest.mark.parametrize("kind", [c.RenewClaim, c.BeginTask, c.ClaimTask])
def test_a_late_holder_keeps_its_attempt(team, kind):
    begun = team.work("ann", {"a": "1"})
    team.expire(begun.task.id)
    assert team.call(kind(begun.task.id), actor="ann").claim_id == begun.claim_id
    assert team.begin("bob").reason == "waiting"
    assert changes(begun.path) == ["?? a"]


def test_the_lease_is_a_setting(team):
    team.set(lease_seconds=1e-6)
    task = team.work("ann", {}).task.id
    assert team.begin("bob", lease_seconds=600).task.id == task
    assert team.begin("cy").reason == "waiting"


def test_late_cost_belongs_to_the_attempt_that_expired(team):
    def record():
        return team.call(c.RecordOutput("executor", "Done", cost=1.0), actor="ann").task_id

    team.expire(task := team.work("ann", {}).task.id)
    assert record() == task
    team.begin("bob")
    assert record() == task
    following = team.work("ann", {"a": "1"}).task.id
    assert record() == following
    team.land("ann")
    assert record() is None


@pytest.mark.parametrize("actor", ["ann", "bob"])
def test_work_is_handed_over_though_its_index_is_empty(team, actor):
    first = team.work("ann", {"a": "1"})
    git_path(Path(first.path), "index").write_bytes(b"")
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    assert changes(team.begin(actor).path) == ["A. a"]


@pytest.mark.parametrize("step", ["snapshot", "merge_into_worktree"])
def test_work_that_cannot_be_handed_over_is_named(team, monkeypatch, step):
    def fail(*args, **options):
        raise Failed("git_failed", "The disk is bad.")

    first = team.work("ann", {"a": "1"})
    commit(first.path, {"b": "1"})
    team.expire(first.task.id)
    monkeypatch.setattr(handover, step, fail)
    with pytest.warns(SodaWarning, match="could not be handed over"):
        assert team.begin("bob").task.id == first.task.id
    assert Path(first.path, "a").exists()


def test_what_an_ended_attempt_left_does_not_land_with_the_next_task(team):
    first = team.work("ann", {".gitignore": "private\n", "private": "1"})
    make_repo(Path(first.path, "inner"))
    with pytest.warns(SodaWarning, match="Work in inner"):
        team.call(c.ReleaseTask(first.task.id), actor="ann")
    assert Path(team.quietly(team.begin, "ann").path, "private").exists()
    team.quietly(team.call, c.BlockTask(first.task.id, "Later"), actor="ann")
    with pytest.warns(SodaWarning) as caught:
        team.work("ann", {"next": "1"})
    folder = str(caught[-1].message).rpartition("moved to ")[2].rstrip(".")
    assert sorted(os.listdir(folder)) == ["inner", "private"]
    team.land("ann")
    assert team.landed() == ["next"]


@pytest.mark.parametrize("is_merged_later", [False, True])
def test_a_handover_does_not_bring_back_what_a_person_removed(team, repo, is_merged_later):
    if is_merged_later:
        first = team.work("ann", {})
    commit(repo, {"oops": "1"})
    if is_merged_later:
        git(first.path, "merge", "main")
    else:
        first = team.work("ann", {})
    commit(first.path, {"a": "1"})
    write(first.path, {"b": "1"})
    git(repo, "reset", "--keep", "HEAD^")
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    team.begin("bob")
    team.land("bob")
    assert team.landed() == ["a", "b"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_overlooked_edit_is_handed_over_and_a_stash_is_named(team, repo, flag):
    first = team.work("ann", {"README.md": "Stashed\n"})
    git(first.path, "stash")
    git(first.path, "update-index", flag, "README.md")
    write(first.path, {"README.md": "Hidden\n"})
    team.expire(first.task.id)
    assert Path(team.work("ann", {}).path, "README.md").read_text() != "Hidden\n"
    with pytest.warns(SodaWarning, match=f"git stash apply {tip(repo, 'stash')[:7]}"):
        assert Path(team.begin("bob").path, "README.md").read_text() == "Hidden\n"


def test_saved_work_needs_no_signature(team, repo):
    git(repo, "config", "merge.verifySignatures", "true")
    first = team.work("ann", {"a": "1"})
    commit(first.path, {"b": "1"})
    team.expire(first.task.id)
    assert changes(team.begin("bob").path) == ["A. a"]
    commit(repo, {"b": "2"})
    with refused("conflict"):
        team.land("bob")


def test_a_lock_is_cleared_once_no_git_is_running(team, monkeypatch):
    monkeypatch.setattr(worktree, "_ORPHAN_SECONDS", 0.1)
    begun = team.work("ann", {"a": "1"})
    (lock := git_path(Path(begun.path), "index").with_suffix(".lock")).touch()
    os.utime(lock, (0, 0))
    running = ["git", "hash-object", "--stdin"]
    with subprocess.Popen(
        running, cwd=begun.path, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ):
        with pytest.raises(Failed, match=r"index\.lock"):
            team.land("ann")
        assert lock.exists()
    team.begin("ann")
    assert not lock.exists()
    lock.touch()
    os.utime(lock, (0, 0))
    team.land("ann")
    assert team.landed() == ["a"]


def test_a_worktree_whose_making_was_killed_is_made_again(team, repo, tmp_path):
    commit(repo, {".gitattributes": "z filter=die\n", "z": "1"})
    # The filter's parent is the git that writes the files, whose own is `git worktree add`.
    die = "kill -9 $(ps -o ppid= -p $PPID) $PPID"
    git(repo, "config", "filter.die.smudge", die)
    task = team.new()
    with pytest.raises(Failed):
        team.begin("ann")
    git(repo, "config", "filter.die.smudge", "cat")
    begun = team.begin("ann")
    assert (begun.task.id, Path(begun.path, "z").read_text()) == (task, "1")


@pytest.mark.parametrize(("name", "is_kept"), [("data/out.csv", True), ("node_modules/a", False)])
def test_a_prune_keeps_the_ignored_files_of_unfinished_work(team, repo, name, is_kept):
    commit(repo, {".gitignore": "data/\nnode_modules/\n"})
    begun = team.work("ann", {name: "1"})
    team.call(c.BlockTask(begun.task.id, "Later"), actor="ann")
    assert len(team.send(c.PruneWorktrees()).warnings) == is_kept
    assert Path(begun.path, name).exists() == is_kept
    team.call(c.CloseTask(begun.task.id))
    team.call(c.PruneWorktrees())
    assert not Path(begun.path).exists()


def test_a_run_makes_its_branch(team, repo):
    first = tip(repo)
    commit(repo, {"later": "1"})
    with refused("invalid", "name of a branch"):
        team.call(c.StartRun("Spec", branch="no good"))
    team.call(c.StartRun("Spec", branch="night", base=first))
    team.work("ann", {"a": "1"})
    team.land("ann")
    team.call(c.StartRun("Again", branch="night"))
    assert team.landed("night") == ["a"]
