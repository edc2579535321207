import os
import shutil
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.client.local import LocalTransport
from soda_state.commands import (
    AddWorktree,
    AppendMemory,
    CommitFiles,
    ListWorktrees,
    MergeBranch,
    ReadCodeState,
    ReadMemory,
    RemoveWorktree,
    Worktree,
)
from tests.git.helpers import branches, changes, commit, files_in, hook, tip, write
from tests.layouts import git_path
from tests.support import git, project_of, refused


@pytest.fixture
def worktree(soda):
    return Path(soda.call(AddWorktree("agent")).path)


def test_each_agent_gets_a_fresh_branch_and_the_checkout_stays_clean(soda, repo):
    first, second = tip(repo), commit(repo, {"a": "1"})
    made = [soda.call(AddWorktree("team/a")), soda.call(AddWorktree("team/a", base="HEAD~1"))]
    assert made == [
        Worktree(str(project_of(repo).worktree_root() / "team-a"), "team/a", second),
        Worktree(str(project_of(repo).worktree_root() / "team-a-2"), "team/a-2", first),
    ]
    assert soda.call(ListWorktrees()).worktrees == [
        Worktree(str(repo), "main", second, True),
        *made,
    ]
    assert files_in(made[0].path) == {"README.md": "# Demo\n", "a": "1"}
    assert changes(repo) == changes(made[0].path) == changes(made[1].path) == []


def test_worktrees_share_one_project(soda, worktree):
    with Client.open(worktree) as agent:
        agent.call(AppendMemory("Learned"))
        assert agent.call(ReadCodeState()).branch == "agent"
    assert soda.call(ReadMemory()).text == "Learned\n"


def test_a_path_may_be_given_if_it_is_free(soda, repo):
    hook(repo, "post-checkout", 'echo "$3" > told')
    assert soda.call(AddWorktree("a", path="../one two")).path == str(repo.parent / "one two")
    assert (repo.parent / "one two" / "told").read_text() == "1\n"
    write(repo.parent, {"full/file": "1"})
    for path in ("../one two", "../full", "README.md"):
        with refused("conflict", "in use"):
            soda.call(AddWorktree("b", path=path))
    with refused("invalid", "cannot go in"):
        soda.call(AddWorktree("b", path=str(git_path(repo, "inside"))))
    with refused("git_failed"):
        soda.call(AddWorktree("b", path="README.md/under-a-file"))
    assert branches(repo) == ["a", "main"]
    assert set(os.listdir(git_path(repo, "worktrees"))) - {repo.name} == {"one-two"}


def test_a_remote_caller_works_in_a_worktree_but_names_no_path_outside(repo, tmp_path):
    with Client(LocalTransport(project_of(repo), None, remote=True)) as remote:
        for path in (
            str(tmp_path / "out"),
            "../out",
            f"{project_of(repo).worktree_root()}/../out",
            "src",
        ):
            with refused("local_only"):
                remote.call(AddWorktree("agent", path=path))
        write(remote.call(AddWorktree("agent")).path, {"a": "1"})
        assert remote.call(ReadCodeState(worktree="agent")).untracked == ["a"]
        with refused("invalid", "outside"):
            remote.call(CommitFiles("Work", [str(repo / "README.md")], worktree="agent"))
        with refused("not_found", "No worktree"):
            remote.call(CommitFiles("Work", all=True, worktree=str(tmp_path)))
        made = remote.call(CommitFiles("Work", ["a"], worktree="agent"))
        assert (made.branch, remote.call(MergeBranch("agent")).commit) == ("agent", made.commit)


def test_removing_keeps_the_branch_and_works_from_inside(soda, repo, worktree):
    made = commit(worktree, {"a": "1"})
    with Client.open(worktree) as agent:
        assert agent.call(RemoveWorktree(".")) == Worktree(str(worktree), "agent", made)
    assert list(worktree.parent.iterdir()) == []
    assert (len(soda.call(ListWorktrees()).worktrees), tip(repo, "agent")) == (1, made)


def test_uncommitted_work_is_never_removed(soda, worktree):
    def is_refused_over(name):
        with refused("uncommitted_work") as caught:
            soda.call(RemoveWorktree("agent", discard_ignored=True))
        return caught.value.details == {"paths": [name]}

    write(worktree, {"new": "1"})
    assert is_refused_over("new")
    write(worktree, {"new": None, "README.md": "Edited\n"})
    assert is_refused_over("README.md")
    git(worktree, "update-index", "--skip-worktree", "README.md")
    assert is_refused_over("README.md")


def test_ignored_files_are_removed_only_when_told(soda, worktree):
    commit(worktree, {".gitignore": ".env\ncache/\n"})
    write(worktree, {".env": "SECRET=1", "cache/a": "1"})
    (worktree / "cache").chmod(0o500)
    with refused("uncommitted_work", r"\.env, cache/.*discard_ignored"):
        soda.call(RemoveWorktree("agent"))
    soda.call(RemoveWorktree(str(worktree), discard_ignored=True))
    assert list(worktree.parent.iterdir()) == []


def test_a_worktree_that_is_still_needed_stays(soda, repo, worktree):
    with refused("invalid", "main checkout"):
        soda.call(RemoveWorktree("main"))
    git(repo, "worktree", "lock", worktree)
    with refused("wrong_status", "is locked"):
        soda.call(RemoveWorktree("agent"))
    git(repo, "worktree", "unlock", worktree)
    git(worktree, "checkout", "--detach")
    commit(worktree, {"a": "1"})
    with refused("wrong_status", "on no branch"):
        soda.call(RemoveWorktree(str(worktree)))
    soda.call(AddWorktree("inner", path=str(worktree / "inner")))
    with refused("wrong_status", "holds the worktree"):
        soda.call(RemoveWorktree(str(worktree)))


def test_a_worktree_that_was_deleted_by_hand_is_forgotten(soda, repo, worktree):
    shutil.rmtree(worktree)
    with refused("bad_checkout", "is gone"):
        soda.call(ReadCodeState(worktree="agent"))
    soda.call(RemoveWorktree("agent"))
    assert len(soda.call(ListWorktrees()).worktrees) == 1
