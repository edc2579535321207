import pytest

from soda_state.commands import AddWorktree, CheckoutBranch
from soda_state.errors import SodaWarning
from tests.git.helpers import branch_with, changes, commit, files_in, hook, locks_in, tip, write
from tests.support import git, refused


def test_when_checking_out_a_branch_then_the_working_tree_switches_to_that_branch(soda, repo):
    commit(repo, {"was-file": "1", "was-folder/a": "1"})
    git(repo, "checkout", "-b", "other")
    git(repo, "rm", "-r", "was-file", "was-folder")
    expected = {"README.md": "Other\n", "was-file/a": "2", "was-folder": "2"}
    other = commit(repo, expected)
    git(repo, "checkout", "main")
    result = soda.call(CheckoutBranch("other"))
    assert (result.branch, result.commit, result.changed_tasks) == ("other", other, [])
    assert git(repo, "branch", "--show-current") == "other"
    assert (files_in(repo), changes(repo), locks_in(repo)) == (expected, [], [])
    assert git(repo, "rev-parse", "--abbrev-ref", "@{-1}") == "main"
    assert soda.call(CheckoutBranch("other")) == result


def test_work_that_is_not_in_the_way_comes_along(soda, repo):
    branch_with(repo, "other", {"theirs": "1", "same": "1"})
    write(repo, {"README.md": "Edited\n", "staged": "1", "same": "1", "new": "1"})
    git(repo, "add", "staged", "same")
    soda.call(CheckoutBranch("other"))
    assert changes(repo) == [".M README.md", "A. staged", "?? new"]


def test_a_branch_that_is_really_a_file_name_leaves_its_edits(soda, repo):
    write(repo, {"README.md": "Edited\n"})
    git(repo, "tag", "v1")
    for name in ("README.md", ".", "--force", "-", "v1", "main~0", "a\0"):
        with refused("not_found", "There is no branch"):
            soda.call(CheckoutBranch(name))
    git(repo, "branch", "README.md")
    soda.call(CheckoutBranch("README.md"))
    assert files_in(repo) == {"README.md": "Edited\n"}


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [(".env", ".env"), (".env/inner", ".env"), (".env", ".env/deep/key"), ("new", "new")],
)
def test_an_ignored_or_untracked_file_is_never_overwritten(soda, repo, theirs, mine):
    commit(repo, {".gitignore": ".env\n"})
    branch_with(repo, "other", {theirs: "Theirs", "README.md": "Other\n"})
    write(repo, {mine: "SECRET=1"})
    before = files_in(repo)
    with refused("uncommitted_work") as caught:
        soda.call(CheckoutBranch("other"))
    assert caught.value.details == {"paths": [mine]}
    assert (files_in(repo), git(repo, "branch", "--show-current")) == (before, "main")


@pytest.mark.parametrize(
    "how", ["status", "add README.md", "update-index --assume-unchanged README.md"]
)
def test_an_edit_is_never_overwritten(soda, repo, how):
    branch_with(repo, "other", {"README.md": "Other\n"})
    write(repo, {"README.md": "Edited by hand\n"})
    git(repo, *how.split())
    with refused("uncommitted_work", "README.md"):
        soda.call(CheckoutBranch("other"))
    assert files_in(repo) == {"README.md": "Edited by hand\n"}


def test_a_branch_that_another_worktree_has_is_refused(soda):
    worktree = soda.call(AddWorktree("agent"))
    with refused("wrong_status", worktree.path):
        soda.call(CheckoutBranch("agent"))


def test_a_checkout_is_refused_during_an_unfinished_merge(soda, repo):
    branch_with(repo, "other", {"a": "1"})
    git(repo, "merge", "--no-ff", "--no-commit", "other")
    with refused("wrong_status", "merge is under way"):
        soda.call(CheckoutBranch("other"))


def test_leaving_commits_on_no_branch_is_warned_of(soda, repo):
    git(repo, "checkout", "--detach")
    stranded = commit(repo, {"a": "1"})
    with pytest.warns(SodaWarning, match=stranded):
        soda.call(CheckoutBranch("main"))


def test_a_branch_with_no_commits_can_be_left(soda, repo):
    git(repo, "switch", "--orphan", "empty")
    soda.call(CheckoutBranch("main"))
    assert (files_in(repo), changes(repo)) == ({"README.md": "# Demo\n"}, [])


def test_a_sparse_checkout_stays_sparse(soda, repo):
    branch_with(repo, "other", {"in/a": "1", "out/a": "1"})
    git(repo, "sparse-checkout", "set", "--cone", "in")
    soda.call(CheckoutBranch("other"))
    assert (sorted(files_in(repo)), changes(repo)) == (["README.md", "in/a"], [])


def test_the_post_checkout_hook_runs_and_cannot_undo_it(soda, repo, tmp_path):
    old, new = tip(repo), branch_with(repo, "other", {"a": "1"})
    hook(repo, "post-checkout", f'echo "$@" > "{tmp_path}/told"; exit 3')
    with pytest.warns(SodaWarning, match="post-checkout hook failed"):
        soda.call(CheckoutBranch("other"))
    assert (tmp_path / "told").read_text().split() == [old, new, "1"]
