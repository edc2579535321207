from pathlib import Path

import pytest

from soda_state import Client
from soda_state.commands import AddWorktree, MergeBranch, StartRun
from tests.git.helpers import branch_with, changes, commit, files_in, hook, locks_in, tip, write
from tests.support import git, refused


def test_a_branch_that_is_ahead_is_fast_forwarded_once(soda, repo, tmp_path):
    ahead = branch_with(repo, "work", {"a": "1"})
    hook(repo, "post-merge", f'echo ran >> "{tmp_path}/told"')
    merged = soda.call(MergeBranch("work"))
    assert (merged.into, merged.commit, tip(repo)) == ("main", ahead, ahead)
    assert (files_in(repo)["a"], changes(repo)) == ("1", [])
    assert soda.call(MergeBranch("work")).commit is None
    assert (tmp_path / "told").read_text() == "ran\n"


def test_an_agent_merges_into_the_runs_branch_from_its_own_worktree(soda, repo):
    soda.call(StartRun("Spec", branch="main"))
    worktree = Path(soda.call(AddWorktree("agent")).path)
    theirs, ours = commit(worktree, {"a": "1"}), commit(repo, {"b": "1"})
    write(repo, {"README.md": "Edited\n", "staged": "1"})
    git(repo, "add", "staged")
    with Client.open(worktree) as agent:
        assert agent.call(MergeBranch("agent")).commit == tip(repo)
    log = git(repo, "log", "-1", "--format=%P%n%s")
    assert log == f"{ours} {theirs}\nMerge branch 'agent' into main"
    assert (files_in(repo)["a"], changes(repo)) == ("1", [".M README.md", "A. staged"])
    assert (tip(worktree), changes(worktree)) == (theirs, [])


def test_a_target_that_is_checked_out_nowhere_just_moves(soda, repo):
    branch_with(repo, "milestone", {"a": "1"})
    branch_with(repo, "work", {"b": "1"})
    merged = soda.call(MergeBranch("work", into="milestone", message="Take the work"))
    assert merged.commit == tip(repo, "milestone")
    assert git(repo, "log", "-1", "--format=%s", "milestone") == "Take the work"
    assert git(repo, "ls-tree", "--name-only", "milestone").split() == ["README.md", "a", "b"]
    assert list(files_in(repo)) == ["README.md"]


def test_on_conflict_nothing_changes_and_the_files_are_named(soda, repo):
    branch_with(repo, "work", {"README.md": "Theirs\n", "é b": "Theirs\n", "fine": "1"})
    before = commit(repo, {"README.md": "Ours\n", "é b": "Ours\n"})
    with refused("conflict", "README.md, é b") as caught:
        soda.call(MergeBranch("work"))
    assert caught.value.details == {"paths": ["README.md", "é b"]}
    assert (tip(repo), changes(repo), locks_in(repo)) == (before, [], [])


@pytest.mark.parametrize("name", ["README.md", ".env"])
def test_edits_and_ignored_files_where_the_target_is_checked_out_are_safe(soda, repo, name):
    before = commit(repo, {".gitignore": ".env\n"})
    branch_with(repo, "work", {name: "Theirs"})
    write(repo, {name: "Mine"})
    with refused("uncommitted_work", name):
        soda.call(MergeBranch("work"))
    assert (tip(repo), files_in(repo)[name]) == (before, "Mine")


def test_a_target_that_is_being_rebased_is_left_alone(soda, repo):
    branch_with(repo, "work", {"a": "1"})
    before = commit(repo, {"b": "1"})
    git(repo, "rebase", "--exec", "false", "HEAD~1", check=False)
    with refused("wrong_status", "rebase is under way"):
        soda.call(MergeBranch("work", into="main"))
    assert tip(repo, "main") == before


def test_a_concurrent_commit_is_merged_too(soda, repo):
    """The merge driver stands in for a person who moves the target while we merge."""
    commit(repo, {".gitattributes": "README.md merge=meddler\n"})
    work = branch_with(repo, "work", {"README.md": "Theirs\n"})
    git(repo, "checkout", "-b", "milestone")
    commit(repo, {"README.md": "Ours\n"})
    sneaked = branch_with(repo, "sneaked", {"b": "1"})
    git(repo, "checkout", "main")
    git(repo, "config", "merge.meddler.driver", f"git update-ref refs/heads/milestone {sneaked}")
    soda.call(MergeBranch("work", into="milestone"))
    assert git(repo, "log", "-1", "--format=%P", "milestone").split() == [sneaked, work]


def test_a_merge_that_makes_no_sense_is_rejected(soda, repo):
    with refused("invalid", "into itself"):
        soda.call(MergeBranch("main"))
    with refused("not_found", "no branch '--abort'"):
        soda.call(MergeBranch("--abort"))
    git(repo, "switch", "--orphan", "apart")
    commit(repo, {"a": "1"})
    with refused("invalid", "shares no history"):
        soda.call(MergeBranch("main"))
    git(repo, "checkout", "--detach")
    with refused("invalid", "Give into"):
        soda.call(MergeBranch("main"))
