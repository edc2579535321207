"""Attempts that end unlanded: their work is kept, they are fenced, and they are limited."""

import shutil
import warnings
from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.landing import saved_work
from tests.git.helpers import branches, changes, commit, files_in, tip, write
from tests.support import git, refused


def test_the_next_holder_starts_from_the_last_ones_work(tracker, team, repo):
    commit(repo, {".gitignore": "*.env\n"})
    first = team.work("ann", {"new.txt": "New\n", "README.md": None, "my.env": "Secret\n"})
    made = commit(first.path, {"done.txt": "Done\n"})
    commit(repo, {"meanwhile.txt": "Landed\n"})
    before = (files_in(first.path), changes(first.path))
    team.expire(first.task.id)
    second = team.begin("bob")
    assert (second.attempt, [(a.actor, a.ending) for a in second.previous]) == (
        2,
        [("ann", "expired")],
    )
    assert set(files_in(second.path)) == {".gitignore", "done.txt", "meanwhile.txt", "new.txt"}
    assert git(repo, "show", f"{second.previous[0].saved}:new.txt") == "New"
    assert (files_in(first.path), changes(first.path), tip(first.path)) == (*before, made)
    team.land("bob")
    assert made in git(repo, "rev-list", "main")


@pytest.mark.parametrize("is_taken", [False, True])
def test_an_ended_attempt_can_neither_land_nor_be_merged(team, is_taken):
    begun = team.work("ann", {})
    commit(begun.path, {"half.txt": "Half\n"})
    team.expire(begun.task.id)
    if is_taken:
        team.begin("bob")
    else:
        team.call(c.ReleaseTask(begun.task.id), actor="ann")
    for command in (c.LandTask(), c.RequestReview(), c.MergeBranch(begun.branch, into="main")):
        with refused("lease_expired"):
            team.call(command, actor="ann")
    assert team.landed() == []
    team.call(c.MergeBranch(begun.branch), actor="a person")
    assert team.landed() == ["half.txt"]


def test_an_old_claim_id_cannot_land_a_later_attempt(team):
    first = team.work("ann", {"a.txt": "A\n"})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    second = team.begin("ann")
    with refused("lease_expired"):
        team.land("ann", claim_id=first.claim_id)
    team.land("ann", claim_id=second.claim_id)
    assert team.landed() == ["a.txt"]


def test_work_outlasts_its_holder_moving_on(team, repo):
    first = team.work("ann", {"half.txt": "Half\n"})
    team.call(c.ReleaseTask(first.task.id, "The API is down"), actor="ann")
    write(first.path, {"late.txt": "Late\n"})
    other = team.work("ann", {})
    assert changes(other.path) == []
    assert git(repo, "show", f"{other.saved}:late.txt") == "Late"
    second = team.begin("bob")
    assert (second.previous[0].ending, second.previous[0].note) == ("released", "The API is down")
    assert changes(second.path) == ["A. half.txt", "A. late.txt"]


def test_a_release_saves_at_once(team):
    first = team.work("ann", {"half.txt": "Half\n"})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    shutil.rmtree(first.path)
    assert changes(team.begin("bob").path) == ["A. half.txt"]


def rebase_into_a_conflict(team, begun):
    git(begun.path, "rebase", "main", check=False)
    team.call(c.ReleaseTask(begun.task.id), actor="ann")


def merge_into_a_conflict_and_start_again(team, begun):
    git(begun.path, "merge", "main", check=False)
    team.call(c.ReleaseTask(begun.task.id), actor="ann")
    git(begun.path, "merge", "--abort")
    write(begun.path, {"late": ""})


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("give_up", [rebase_into_a_conflict, merge_into_a_conflict_and_start_again])
def test_a_handover_does_not_undo_what_has_landed(team, repo, give_up, is_pruned):
    first = team.work("ann", {})
    commit(first.path, {"README.md": "Ann's\n", "a": ""})
    commit(repo, {"README.md": "Theirs\n", "landed": ""})
    give_up(team, first)
    if is_pruned:
        team.call(c.PruneWorktrees())
    with warnings.catch_warnings(action="ignore"):
        inherited = files_in(team.begin("bob").path)
    assert {"a", "landed"} < set(inherited)
    assert {"Ann's", "Theirs"} < set(inherited["README.md"].split())


def test_commits_that_a_rebase_did_not_reach_are_named(team, repo):
    first = team.work("ann", {})
    commit(first.path, {"README.md": "Ann's\n"})
    last = commit(first.path, {"a": ""})
    commit(repo, {"README.md": "Theirs\n"})
    rebase_into_a_conflict(team, first)
    with pytest.warns(SodaWarning, match=f"git log HEAD..{last[:12]}"):
        team.begin("bob")


def test_commits_on_a_branch_of_the_holders_own_are_handed_over(team):
    first = team.work("ann", {})
    git(first.path, "switch", "-c", "mine")
    commit(first.path, {"a": ""})
    team.expire(first.task.id)
    team.work("ann", {})
    assert "a" in files_in(team.begin("bob").path)


@pytest.mark.parametrize("reset_to", ["HEAD", "HEAD^", "main"])
def test_a_reset_after_a_release_takes_nothing_from_the_next_holder(team, repo, reset_to):
    first = team.work("ann", {"edited": ""})
    commit(first.path, {"committed": ""})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    commit(repo, {"landed": ""})
    git(first.path, "reset", "--hard", reset_to)
    git(first.path, "clean", "--force")
    second = team.begin("bob")
    assert set(files_in(second.path)) == {"README.md", "committed", "edited", "landed"}
    no_longer_committed = [] if reset_to == "HEAD" else ["A. committed"]
    assert changes(second.path) == [*no_longer_committed, "A. edited"]


def test_conflicting_commits_are_handed_over_though_the_holder_went_back_to_the_target(team, repo):
    first = team.work("ann", {})
    commit(first.path, {"README.md": "Ann's\n", "a": ""})
    commit(repo, {"README.md": "Theirs\n"})
    git(first.path, "switch", "--detach", "main")
    team.expire(first.task.id)
    team.work("ann", {})
    with pytest.warns(SodaWarning, match="conflict markers"):
        inherited = files_in(team.begin("bob").path)
    assert "a" in inherited and {"Ann's", "Theirs"} < set(inherited["README.md"].split())


def test_a_prune_keeps_both_saved_files_and_later_commits(team, repo):
    first = team.work("ann", {"a": ""})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    later = commit(first.path, {"b": ""})
    shutil.rmtree(first.path)
    assert later in [tip(repo, ref) for ref in team.call(c.PruneWorktrees()).saved]
    second = team.begin("bob")
    assert (changes(second.path), tip(second.path)) == (["A. a"], later)


def test_a_prune_saves_the_detached_commits_of_a_deleted_worktree(team, repo):
    first = team.work("ann", {})
    git(first.path, "switch", "--detach")
    made = commit(first.path, {"a": ""})
    shutil.rmtree(first.path)
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    assert made in [tip(repo, ref) for ref in team.call(c.PruneWorktrees()).saved]


def test_inherited_conflict_markers_cannot_land(team, repo):
    first = team.work("ann", {"README.md": "Ann's\n"})
    commit(repo, {"README.md": "Theirs\n"})
    with refused("conflict"):
        team.land("ann")
    team.expire(first.task.id)
    second = team.begin("bob")
    with refused("conflict", "markers"):
        team.land("bob")
    write(second.path, {"README.md": "Both\n"})
    team.land("bob")
    assert (repo / "README.md").read_text() == "Both\n"


def test_inherited_work_that_conflicts_comes_with_markers(team, repo):
    first = team.work("ann", {})
    commit(first.path, {"README.md": "Ann's\n"})
    commit(repo, {"README.md": "Theirs\n"})
    team.expire(first.task.id)
    with pytest.warns(SodaWarning, match="conflicts"):
        second = team.begin("bob")
    assert {"Ann's", "Theirs"} < set(Path(second.path, "README.md").read_text().split())


def test_a_hopeless_task_is_blocked_until_a_person_unblocks_it(tracker, team):
    hopeless, ready = team.new(priority=0), team.new()
    for actor in ("ann", "bob"):
        assert team.begin(actor).task.id == hopeless
        team.call(c.ReleaseTask(hopeless), actor=actor)
    team.begin("cy")
    team.expire(hopeless)
    assert team.begin("dee").task.id == ready
    shown = team.call(c.ShowTask(hopeless))
    assert shown.status == "blocked"
    assert "used up its attempts" in shown.comments[-1].text
    team.call(c.UnblockTask(hopeless))
    for number, status in ((4, "open"), (5, "open"), (6, "blocked")):
        assert team.begin("ann").attempt == number
        assert team.call(c.ReleaseTask(hopeless), actor="ann").status == status


def test_pruning_clears_finished_attempts_and_keeps_their_work(team, repo):
    team.set(check_command="true")
    team.work("ann", {"a.txt": "A\n"})
    commit(repo, {"meanwhile.txt": "Landed\n"})
    team.land("ann")
    dropped, busy = team.work("bob", {"half.txt": "Half\n"}), team.work("cy", {"c.txt": "C\n"})
    team.call(c.BlockTask(dropped.task.id, "Later"), actor="bob")
    pruned = team.call(c.PruneWorktrees())
    assert [Path(path).name for path in pruned.worktrees] == ["ann", "bob", "slot.1"]
    assert branches(repo) == ["main", busy.branch]
    assert git(repo, "worktree", "list", "--porcelain").count("\nHEAD ") == 2
    (saved,) = pruned.saved
    assert team.call(c.PruneWorktrees()) == c.PrunedWorktrees([], [], [], [])
    team.set(retention_days=1e-9)
    assert team.call(c.PruneWorktrees()).expired == []
    team.call(c.UnblockTask(dropped.task.id))
    assert changes(team.begin("bob").path) == ["A. half.txt"]
    team.land("bob")
    assert team.call(c.PruneWorktrees()).expired == [saved]


def test_pruning_keeps_a_worktree_that_holds_another_repository(team):
    begun = team.work("ann", {})
    git(begun.path, "init", "inner")
    team.call(c.ReleaseTask(begun.task.id), actor="ann")
    with pytest.warns(SodaWarning, match="was kept"):
        assert team.call(c.PruneWorktrees()).worktrees == []


def test_a_prune_may_remove_the_last_holders_worktree_as_it_is_read(team, monkeypatch):
    first = team.work("ann", {"new.txt": "New\n"})
    team.call(c.ReleaseTask(first.task.id), actor="ann")
    read_status = saved_work.read_status

    def prune_first(worktree):
        if str(worktree.path) == first.path:
            monkeypatch.setattr(saved_work, "read_status", read_status)
            team.call(c.PruneWorktrees())
        return read_status(worktree)

    monkeypatch.setattr(saved_work, "read_status", prune_first)
    assert Path(team.begin("bob").path, "new.txt").read_text() == "New\n"
    assert not Path(first.path).exists()
