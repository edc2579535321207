"""What lands is what was meant."""

import os
import shutil
from pathlib import Path

import pytest

from soda_state import SodaWarning
from soda_state import commands as c
from soda_state.landing import unwanted
from tests.git.helpers import commit, hook, tip, write
from tests.support import git, make_repo, refused

KEY = "-----BEGIN PRIVATE KEY-----\ndummy\n"


def ever_on(repo, branch="main"):
    return set(git(repo, "log", "--format=", "--name-only", "-m", branch).split()) - {"README.md"}


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Work")


@pytest.fixture
def library(repo, tmp_path):
    """The repository gets it as the submodule `lib`."""
    git(repo, "config", "--global", "protocol.file.allow", "always")
    library = make_repo(tmp_path / "library")
    git(repo, "submodule", "add", library, "lib")
    git(repo, "commit", "--message=Use a library")
    return library


@pytest.mark.parametrize("is_committed", [False, True])
def test_caches_and_installs_are_left_out(team, repo, is_committed):
    caches = ["node_modules/pad/index.js", "src/__pycache__/a.pyc", "env/pyvenv.cfg", "env/bin/x"]
    begun = team.work("ann", dict.fromkeys(["a", *caches], "1"))
    if is_committed:
        commit_all(begun.path)
    with pytest.warns(SodaWarning, match=r"left out: env, node_modules, src/__pycache__\."):
        assert team.land("ann").files == 1
    assert ever_on(repo) == {"a"}
    following = team.work("ann", {})
    assert following.saved is None and all(Path(following.path, name).exists() for name in caches)


def test_an_install_that_the_target_tracks_is_meant(team, repo):
    commit(repo, {"node_modules/old.js": "1"})
    team.work("ann", {"node_modules/new.js": "1"})
    assert team.land("ann").files == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [(".env", "A=1"), ("api/.env.local", "A=1"), ("tls.pem", KEY), (".npmrc", "_authToken=x")],
)
def test_secrets_are_refused_until_git_ignores_them(team, repo, name, content):
    begun = team.work("ann", {"a": "1", name: content})
    for _ in range(2):
        with refused("unwanted_files", "holds secrets") as caught:
            team.land("ann")
        assert caught.value.details == {"paths": [name]}
    write(begun.path, {".gitignore": name})
    team.land("ann")
    assert ever_on(repo) == {"a", ".gitignore"}
    assert Path(begun.path, name).read_text() == content


PASTED = "dummy-walrus-4711"
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "dummy" * 12 + "\n{}\n-----END RSA PRIVATE KEY"


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        (PASTED, "the value of SHOP_API_KEY"),
        ("dummy-heron-0815", "the value of DATABASE_URL"),
        (PRIVATE_KEY.format("new" * 20), "a private key"),
        (repr(PRIVATE_KEY.format("new" * 20)), "a private key"),
    ],
    ids=["variable", "env file", "private key", "private key on one line"],
)
def test_a_secret_that_is_pasted_into_code_never_reaches_the_target(
    team, repo, monkeypatch, secret, words
):
    monkeypatch.setenv("SHOP_API_KEY", PASTED)
    commit(repo, {"app.py": "", ".gitignore": ".env", "old.txt": PRIVATE_KEY.format("old" * 20)})
    write(repo, {".env": "DATABASE_URL=postgres://app:dummy-heron-0815@db/app\n"})
    begun = team.work("ann", {"app.py": f"key = {secret}\n"})
    receipt = team.send(c.LandTask(), actor="ann")
    assert (receipt.error.code, receipt.error.details["paths"]) == ("unwanted_files", ["app.py"])
    assert words in receipt.error.message and "dummy" not in repr(receipt)
    team.work("bob", {"app.py": secret})
    with refused("review_required", "adds secrets in app.py"):
        team.land("bob", allow_paths=["app.py"])
    write(begun.path, {"app.py": "key = None\n"})
    assert team.land("ann").files == 1
    assert "key = None" in (history := git(repo, "log", "--patch", "--", "app.py"))
    assert "dummy" not in history


def test_what_only_looks_like_a_pasted_secret_lands(team, repo, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", PASTED)
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    fixture = PRIVATE_KEY.format("old" * 20)
    commit(repo, {".env.example": f"SHOP_API_KEY={PASTED}\n", "key.txt": fixture})
    parser = 'HEADER = "-----BEGIN PRIVATE KEY-----"\nHASH = "' + "0" * 64 + '"\n'
    team.work("ann", {"a.py": f"{PASTED} postgres {parser}", "key.txt": None, "moved.txt": fixture})
    assert team.land("ann").files == 3


def test_harmless_files_with_such_names_land(team, repo):
    commit(repo, {".env": "PORT=1"})
    names = {".env": "PORT=2", ".env.example": "A=", "ca.pem": "CERTIFICATE", ".npmrc": "fund=no"}
    begun = team.work("ann", names)
    os.symlink("README.md", Path(begun.path, "link"))
    assert team.land("ann").files == 5


@pytest.mark.parametrize("destination", ["/usr", "../elsewhere", ".git/config"])
def test_a_link_out_of_the_tree_is_refused(team, destination):
    os.symlink(destination, Path(team.work("ann", {}).path, "link"))
    with refused("unwanted_files", "link is a link out of the tree"):
        team.land("ann")


def test_a_huge_file_lands_only_if_it_is_allowed(tracker, team, monkeypatch):
    monkeypatch.setattr(unwanted, "MAX_MEGABYTES", 1)
    begun = team.work("ann", {"data/dump": "x" * 1_000_001})
    with refused("unwanted_files", "data/dump is over 1 MB"):
        team.land("ann")
    with pytest.warns(SodaWarning, match="risky_change"):
        team.land("ann", allow_paths=["./data/"])
    assert team.landed() == ["data/dump"]
    assert [task_id for task_id, _ in team.risky_changes()] == [begun.task.id]


@pytest.mark.parametrize("is_reviewed", [False, True])
def test_work_whose_earlier_commits_offend_lands_squashed(team, repo, is_reviewed):
    begun = team.work("ann", {})
    commit(begun.path, {".env": "A=1", "a": "1"})
    commit(begun.path, {".env": None})
    commit(repo, {"b": "1"})
    if is_reviewed:
        team.call(c.RequestReview(), actor="ann")
        team.begin("bob", review=True)
    assert team.land("bob" if is_reviewed else "ann").files == 1
    assert ever_on(repo) == {"a", "b"}


def test_what_the_target_has_is_not_held_against_a_merge_of_it(team, repo):
    begun = team.work("ann", {})
    own = commit(begun.path, {"a": "1"})
    commit(repo, {".env": "A=1", "soda.toml": ""})
    git(begun.path, "merge", "--no-edit", "main")
    assert team.land("ann").files == 1
    assert own in git(repo, "rev-list", "main")


@pytest.mark.parametrize("is_added", [False, True])
def test_a_nested_repository_is_refused(team, is_added):
    begun = team.work("ann", {"a": "1"})
    make_repo(Path(begun.path, "inner"))
    if is_added:
        commit_all(begun.path)
    with refused("unwanted_files", "inner is a repository of its own"):
        team.land("ann")
    with pytest.warns(SodaWarning, match="risky_change"):
        team.land("ann", allow_paths=["inner"])
    assert team.landed() == ["a"]


def test_work_in_a_submodule_lands_once_it_is_pushed(team, repo, library):
    begun = team.work("ann", {"lib/README.md": "Edited\n"})
    with refused("unwanted_files", "lib is a submodule with edits"):
        team.land("ann")
    git(folder := Path(begun.path, "lib"), "commit", "--all", "--message=Edit")
    with refused("unwanted_files", "has not been pushed"):
        team.land("ann")
    git(folder, "push", "origin", "HEAD:refs/heads/edited")
    team.land("ann")
    assert tip(repo, "main:lib") == tip(library, "edited")


def test_edits_in_a_submodule_do_not_hold_up_the_next_task(team, library):
    first = team.work("ann", {"lib/README.md": "Edited\n"})
    with pytest.warns(SodaWarning, match="Work in lib .* cannot be saved"):
        team.call(c.BlockTask(first.task.id, "Later"), actor="ann")
    with pytest.warns(SodaWarning) as caught:
        second = team.work("ann", {"a": "1"})
    folder = str(caught[-1].message).rpartition("moved to ")[2].rstrip(".")
    assert Path(folder, "lib/README.md").read_text() == "Edited\n"
    assert Path(second.path, "lib/README.md").read_text() == (library / "README.md").read_text()
    assert team.land("ann").files == 1


def test_a_worktree_with_submodules_is_removed_once_they_are_clean(team, library):
    folder = Path(team.call(c.AddWorktree("agent")).path)
    git(folder, "submodule", "update", "--init")
    git(folder / "lib", "switch", "--create", "mine")
    commit(folder / "lib", {"new": "1"})
    git(folder, "submodule", "update")
    with refused("wrong_status", "commits that are nowhere else"):
        team.call(c.RemoveWorktree("agent"))
    git(folder / "lib", "branch", "-D", "mine")
    team.call(c.RemoveWorktree("agent"))
    assert not folder.exists()


@pytest.mark.parametrize("then", ["land", "commit", "hand over", "release first"])
@pytest.mark.parametrize("theirs", ["Theirs\n", None])
def test_a_conflict_with_no_markers_stays_until_its_file_changes(team, repo, theirs, then):
    commit(repo, {".gitattributes": "deps.lock binary\n", "deps.lock": "Base\n"})
    begun, actor = team.work("ann", {"deps.lock": "Ann's\n"}), "ann"
    before = commit(repo, {"deps.lock": theirs})
    if then != "release first":
        with refused("conflict", "deps.lock"):
            team.land("ann")
    if then == "commit":
        commit_all(begun.path)
    elif then != "land":
        team.call(c.ReleaseTask(begun.task.id), actor="ann")
        begun, actor = team.quietly(team.begin, "bob"), "bob"
    for _ in range(2):
        with refused("conflict", "deps.lock is not resolved"):
            team.land(actor)
    assert tip(repo) == before
    write(begun.path, {"deps.lock": "Both\n"})
    team.land(actor)
    assert git(repo, "show", "main:deps.lock") == "Both"
    assert "Save unlanded work" not in git(repo, "log", "main")


def test_markers_that_an_agent_committed_land_only_if_they_are_allowed(team):
    commit(team.work("ann", {}).path, {"a": "<<<<<<< ours\n"})
    with refused("conflict", "markers in a"):
        team.land("ann")
    with pytest.warns(SodaWarning, match="a has conflict markers"):
        team.land("ann", allow_paths=["a"])
    team.work("ann", {"a": "<<<<<<< ours\nMore\n"})
    assert team.land("ann").files == 1


@pytest.mark.parametrize("is_installed_first", [False, True])
def test_huskys_hooks_run(team, repo, is_installed_first):
    if not is_installed_first:
        begun = team.work("ann", {"bad": "1"})
    write(repo, {".husky/_/.gitignore": "*"})
    git(repo, "config", "core.hooksPath", ".husky/_")
    hook(repo, "pre-commit", "! ls bad")
    if is_installed_first:
        begun = team.work("ann", {"bad": "1"})
        git(begun.path, "commit", "--allow-empty", "--message=Plain", check=False)
        assert tip(begun.path) == tip(repo)
    with refused("hook_refused", "bad"):
        team.land("ann")
    write(begun.path, {"bad": None, "good": "1"})
    team.land("ann")
    assert team.landed() == ["good"]


@pytest.mark.parametrize(("message", "subject"), [("Second", "Second"), (None, "First")])
def test_a_second_try_lands_with_its_own_message(team, repo, message, subject):
    team.set(check_command="test ! -e a")
    team.work("ann", {"a": "1"})
    before = tip(repo)
    with refused("check_failed"):
        team.land("ann", message="First")
    team.set(check_command="true")
    team.land("ann", message=message)
    assert git(repo, "log", "--format=%s", f"{before}..main") == subject


@pytest.mark.parametrize(
    "move", ["switch --create mine", "branch --move mine", "switch --detach", "switch shared"]
)
def test_work_on_another_branch_lands(team, repo, move):
    git(repo, "branch", "shared")
    begun = team.work("ann", {"b": "1"})
    git(begun.path, *move.split())
    commit(begun.path, {"a": "1"})
    shared = tip(repo, "shared")
    team.land("ann")
    assert (team.landed(), tip(repo, "shared")) == (["a", "b"], shared)


def test_commits_that_the_worktree_left_behind_are_not_dropped(team):
    begun = team.work("ann", {})
    commit(begun.path, {"a": "1"})
    git(begun.path, "switch", "--create", "mine", "main")
    write(begun.path, {"b": "1"})
    with refused("wrong_status", f"git merge {begun.branch}"):
        team.land("ann")
    git(begun.path, "merge", begun.branch)
    team.land("ann")
    assert team.landed() == ["a", "b"]


def test_a_stash_and_an_overlooked_edit_are_named(team):
    begun = team.work("ann", {"README.md": "Stashed\n"})
    git(begun.path, "stash")
    git(begun.path, "update-index", "--assume-unchanged", "README.md")
    write(begun.path, {"README.md": "Hidden\n", "a": "1"})
    warnings = "\n".join(team.send(c.LandTask(), actor="ann").warnings)
    assert "git stash apply" in warnings and "edits to README.md do not land" in warnings


def test_a_stash_that_is_popped_while_git_lists_it_stops_no_landing(team, tmp_path, monkeypatch):
    begun = team.work("ann", {"README.md": "Stashed\n"})
    git(begun.path, "stash")
    write(begun.path, {"a": "1"})
    racing = tmp_path / "racing" / "git"
    failure = "echo \"fatal: bad revision 'refs/stash'\" >&2; exit 1"
    script = f'case "$*" in *"stash list"*) {failure};; esac; exec {shutil.which("git")} "$@"'
    write(racing.parent, {"git": f"#!/bin/sh\n{script}\n"})
    racing.chmod(0o755)
    monkeypatch.setenv("PATH", str(racing.parent), prepend=":")
    assert team.land("ann").task.status == "closed"


def test_restoring_files_during_a_merge_does_not_undo_anothers_landing(team, repo):
    commit(repo, {"a": "Old\n"})
    team.set(check_command="! ls bad")
    team.work("ann", {"a": "New\n", "added": ""})
    folder = Path(team.work("bob", {"b": "", "bad": ""}).path)
    team.land("ann")
    with refused("check_failed", "is now merged"):
        team.land("bob")
    git(folder, "restore", "--staged", "--worktree", ".")
    (folder / "bad").unlink()
    with refused("conflict", "would undo what others have landed in a, added"):
        team.land("bob")
    git(folder, "restore", "--source", "main", "--", "a", "added")
    team.land("bob")
    assert (team.landed(), git(repo, "show", "main:a")) == (["a", "added", "b"], "New")
