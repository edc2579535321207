"""Every git command, in every layout."""

import shutil
import signal
from pathlib import Path

import pytest

from soda_state import Client
from soda_state import commands as c
from soda_state.testing import immediate_client
from tests import layouts
from tests.crashes.writers import drain, exit_status_of
from tests.git.helpers import branch_with, changes, commit, locks_in, tip, write
from tests.layouts import git_path
from tests.support import git, make_repo, project_of, refused

pytestmark = pytest.mark.filterwarnings("ignore::soda_state.SodaWarning")


def titles(client):
    return [task.title for task in client.call(c.ListTasks()).tasks]


@pytest.fixture
def laid_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SODA_TRACKER", "sudocode")
    return lambda name: layouts.make(name, tmp_path / "demo")


@pytest.mark.parametrize("layout", layouts.NAMES)
def test_a_whole_round(layout, laid_out):
    repo = laid_out(layout)
    with Client.open(repo, actor="lead") as lead:
        lead.call(c.CreateTask("One"))
        assert lead.call(c.CommitTasks()).commit == tip(repo)
        tree = Path(lead.call(c.AddWorktree("agent")).path)
        write(tree, {"a.bin": "large\n"})
        with Client.open(tree, actor="agent") as agent:
            assert (agent.project_id, titles(agent)) == (lead.project_id, ["One"])
            agent.call(c.CommitFiles("Add", all=True))
            commit(repo, {"b": "1"})
            agent.call(c.MergeBranch("agent", into="main"))
            listed = agent.call(c.ListWorktrees()).worktrees
        assert [(w.path, w.is_main) for w in listed] == [(str(repo), True), (str(tree), False)]
        assert (repo / "a.bin").read_text() == "large\n"
        assert ("git-lfs" in git(repo, "show", "HEAD:a.bin")) == (layout == "lfs")
        lead.call(c.RemoveWorktree("agent"))
        lead.call(c.DeleteBranch("agent"))
        lead.call(c.CheckoutBranch(lead.call(c.CreateBranch("side", "HEAD~1")).branch))
        assert lead.call(c.ReadCodeState()).branch == "side"
    assert not (repo / "a.bin").exists()
    assert (changes(repo), locks_in(repo)) == ([], [])


@pytest.mark.parametrize("layout", ["bare", "separate"])
def test_tasks_that_0_1_kept_in_the_git_folder_are_kept(layout, laid_out, tmp_path):
    repo = laid_out(layout)
    shared, earlier = git_path(repo, "objects").parent, make_repo(tmp_path / "earlier")
    with Client.open(earlier) as client:
        client.call(c.CreateTask("From before"))
        client.call(c.AppendMemory("kept"))
    for name in (".soda-id", ".sudocode"):
        shutil.move(earlier / name, shared / name)
    shutil.rmtree(earlier)
    git(repo, "worktree", "add", "-b", "other", tmp_path / "other")
    with Client.open(tmp_path / "other") as client:
        assert (titles(client), client.call(c.ReadMemory()).text) == (["From before"], "kept\n")
        assert client.call(c.CommitTasks()).commit


def test_the_folder_above_a_bare_clone_is_the_same_project(laid_out, tmp_path):
    repo = laid_out("bare")
    (tmp_path / ".git").write_text("gitdir: ./demo.git\n")
    assert project_of(tmp_path).id == project_of(repo).id == project_of(tmp_path / "demo.git").id


def test_the_main_checkout_is_not_guessed_while_git_cannot_list_worktrees(laid_out, tmp_path):
    repo = laid_out("bare")
    git(repo, "worktree", "add", tmp_path / "other")
    git(repo, "worktree", "add", tmp_path / "partial")
    (record := git_path(repo, "worktrees/partial/commondir")).write_text("")
    with refused("git_failed", "commondir"):
        project_of(tmp_path / "other")
    record.write_text("../..\n")
    assert project_of(tmp_path / "other").roots().root == str(repo)


def test_tasks_outside_a_sparse_checkout_are_committed_and_stay_outside(soda, repo):
    soda.call(c.CreateTask("Old"))
    soda.call(c.CommitTasks())
    git(repo, "checkout", "-b", "other")
    commit(repo, {"far/away": "1"})
    git(repo, "checkout", "main")
    git(repo, "clean", "-fdX", ".sudocode")
    git(repo, "sparse-checkout", "set")
    soda.call(c.CreateTask("New"))
    assert soda.call(c.CommitTasks()).paths == [".sudocode/issues.jsonl"]
    assert (git(repo, "status", "--short"), (repo / ".sudocode").exists()) == ("", False)
    soda.call(c.MergeBranch("other"))
    assert soda.call(c.CommitFiles("Nothing", all=True)).commit is None
    git(repo, "sparse-checkout", "add", ".sudocode")
    assert sorted(titles(soda)) == ["New", "Old"]
    assert (repo / ".sudocode/issues.jsonl").read_text().count("\n") == 2


def test_a_merge_finished_after_a_crash_keeps_files_outside_the_checkout(client, repo):
    branch_with(repo, "other", {"far/away": "1"})
    git(repo, "sparse-checkout", "set")
    client.submit(c.MergeBranch("other"))

    def die(point):
        if point == "git.before_index":
            signal.raise_signal(signal.SIGKILL)

    assert exit_status_of(drain, project_of(repo), die) < 0
    drain(project_of(repo))
    assert (changes(repo), git(repo, "ls-files", "-t", "far")) == ([], "S far/away")


def test_with_reftable_a_commit_keeps_to_its_branch_and_waits_for_others(laid_out, monkeypatch):
    repo = laid_out("reftable")
    monkeypatch.setattr("soda_state.git.index_lock.FOREIGN_LOCK_SECONDS", 0.01)
    theirs = branch_with(repo, "other", {"README.md": "theirs"})
    commit(repo, {"README.md": "ours"})
    write(repo, {"a": "1"})
    with Client.open(repo) as client:
        ticket = client.submit(c.CommitFiles("On main", ["a"]))
        git(repo, "switch", "-c", "side")
        assert ticket.receipt().error.code == "wrong_status"
        (lock := repo / ".git/reftable/tables.list.lock").touch()
        with refused("locked", "tables.list.lock"):
            client.call(c.CommitFiles("Locked", ["a"]))
        lock.unlink()
        git(repo, "cherry-pick", theirs, check=False)
        with refused("wrong_status", "cherry-pick"):
            client.call(c.CommitFiles("Midway", ["a"]))


def test_with_reftable_the_lock_of_our_killed_git_is_removed(laid_out, tmp_path, monkeypatch):
    repo = laid_out("reftable")
    monkeypatch.setattr("soda_state.git.locks.SETTLE_SECONDS", 0.01)
    once = tmp_path / "killed"
    hook = git_path(repo, "hooks/reference-transaction")
    hook.write_text(
        f"#!/bin/sh\n[ $1 != prepared -o -e {once} ] || {{ touch {once}; kill -9 $PPID; }}"
    )
    hook.chmod(0o755)
    with immediate_client(repo) as soda:
        assert soda.call(c.CreateBranch("a")).branch == "a"
    assert once.exists() and locks_in(repo) == []


def test_a_submodule_follows_a_checkout_where_git_would_have_it(soda, repo, tmp_path):
    library = make_repo(tmp_path / "library")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    git(repo, "commit", "-m", "Add the library")
    git(repo, "config", "submodule.recurse", "true")
    git(repo, "switch", "-c", "newer")
    wanted = commit(repo / "lib", {"new": "1"})
    git(repo, "commit", "-am", "Move it on")
    git(repo, "switch", "main")
    soda.call(c.CheckoutBranch("newer"))
    assert (tip(repo / "lib"), changes(repo)) == (wanted, [])
