from concurrent.futures import ThreadPoolExecutor

from soda_state.commands import AddWorktree, CreateBranch, DeleteBranch, StartRun
from soda_state.system import faults
from soda_state.testing import immediate_client
from tests.git.helpers import branch_with, branches, commit, hook, tip
from tests.support import git, make_repo, refused


def test_when_creating_a_branch_then_it_is_created_from_the_specified_base(soda, repo):
    first, second = tip(repo), commit(repo, {"a": "1"})
    made = soda.call(CreateBranch("feature/login", base="main~1"))
    assert (made.branch, made.commit, tip(repo, "feature/login")) == ("feature/login", first, first)
    assert soda.call(CreateBranch("plain")).commit == second
    assert git(repo, "branch", "--show-current") == "main"


def test_when_a_branch_already_exists_then_a_numbered_suffix_is_added(soda, repo):
    git(repo, "branch", "feature/name")
    git(repo, "pack-refs", "--all")
    assert soda.call(CreateBranch("feature/name")).branch == "feature/name-2"
    assert soda.call(CreateBranch("feature/name")).branch == "feature/name-3"
    assert soda.call(CreateBranch("feature")).branch == "feature-2"


def test_sixteen_concurrent_requests_for_one_name_each_get_their_own(client, repo):
    with ThreadPoolExecutor(16) as racers:
        names = list(racers.map(lambda _: client.call(CreateBranch("name")).branch, range(16)))
    assert sorted(names) == sorted(["name", *(f"name-{n}" for n in range(2, 17))])
    assert sorted(branches(repo)) == sorted(["main", *names])


def test_a_retry_makes_no_second_branch(soda, repo):
    assert soda.call(CreateBranch("a"), id="one") == soda.call(CreateBranch("a"), id="one")
    assert branches(repo) == ["a", "main"]


def test_what_cannot_be_a_branch_is_rejected(soda, repo):
    for name in ("-D", "--force", "HEAD", "@", "a b", "a..b", "@{-1}", "a.lock", "a\0", "x" * 300):
        with refused("invalid", "cannot be the name"):
            soda.call(CreateBranch(name))
    with refused("conflict", "both the branch 'main'"):
        soda.call(CreateBranch("main/part"))
    with refused("not_found", "'nope' names no commit"):
        soda.call(CreateBranch("a", base="nope"))
    assert branches(repo) == ["main"]


def test_a_branch_needs_a_first_commit(tmp_path):
    repo = make_repo(tmp_path / "new", commit=False)
    with immediate_client(repo) as soda, refused("not_found", "no commits yet"):
        soda.call(CreateBranch("a"))


def test_a_merged_branch_is_deleted_with_its_settings(soda, repo):
    git(repo, "branch", "--track", "done", "main")
    git(repo, "branch", "--track", "done.not", "main")
    git(repo, "pack-refs", "--all")
    assert soda.call(DeleteBranch("done")).commit == tip(repo)
    assert branches(repo) == ["done.not", "main"]
    keys = git(repo, "config", "--name-only", "--get-regexp", "^branch").split()
    assert keys == ["branch.done.not.remote", "branch.done.not.merge"]


def test_a_branch_with_commits_of_its_own_stays(soda, repo):
    branch_with(repo, "work", {"a": "1"})
    with refused("wrong_status", "commits that 'main' lacks"):
        soda.call(DeleteBranch("work"))
    with refused("invalid", "other than 'work'"):
        soda.call(DeleteBranch("work", into="work"))
    git(repo, "branch", "milestone", "work")
    soda.call(StartRun("Spec", branch="milestone"))
    soda.call(DeleteBranch("work"))
    assert branches(repo) == ["main", "milestone"]


def test_a_branch_that_is_checked_out_or_unknown_is_not_deleted(soda):
    soda.call(AddWorktree("agent"))
    with refused("wrong_status", "checked out"):
        soda.call(DeleteBranch("agent"))
    with refused("not_found", "Did you mean 'agent'"):
        soda.call(DeleteBranch("agnet"))


def test_a_backlog_is_created_by_one_run_of_git(client, repo, monkeypatch):
    tickets, points = [client.submit(CreateBranch(name)) for name in ["a", "a", "a/b", "b"]], []
    monkeypatch.setattr(faults, "hook", points.append)
    assert [ticket.receipt().status for ticket in tickets] == [
        *("applied", "applied", "rejected", "applied")
    ]
    assert branches(repo) == ["a", "a-2", "b", "main"]
    assert points.count("git.changed") == 1


def test_a_branch_can_start_from_one_that_is_queued_just_before_it(client, repo):
    first, _ = tip(repo), commit(repo, {"a": "1"})
    client.submit(CreateBranch("old", base="main~1"))
    assert client.call(CreateBranch("older", base="old")).commit == first


def test_a_branch_that_a_hook_refuses_fails_alone(client, repo):
    hook(repo, "reference-transaction", "! grep -q heads/bad")
    tickets = [client.submit(CreateBranch(name)) for name in ("a", "bad", "c")]
    assert [ticket.receipt().status for ticket in tickets] == ["applied", "failed", "applied"]
    assert "cut short" not in tickets[1].receipt().error.message
    assert branches(repo) == ["a", "c", "main"]
