"""Settings and habits of plain git that our commands keep to."""

import re
import subprocess
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.git import update_checkout
from soda_state.system import faults
from tests.git.helpers import branch_with, branches, changes, commit, tip, write
from tests.support import git, project_of, refused

UNION = {".gitattributes": "README.md merge=union\n"}


@pytest.fixture
def diverged(soda, repo):
    """A worktree whose branch conflicts with main."""
    tree = Path(soda.call(c.AddWorktree("mine")).path)
    commit(tree, {"README.md": "mine\n"})
    commit(repo, {"README.md": "main\n"})
    return tree


@pytest.mark.parametrize("is_checked_out", [True, False])
def test_a_merge_uses_the_targets_attributes(soda, repo, diverged, is_checked_out):
    commit(repo, UNION)
    git(repo, "branch", "plain", "HEAD~1")
    git(repo, "branch", "union")
    with refused("conflict"):
        soda.call(c.MergeBranch("mine", into="plain"))
    git(repo, "switch", "union" if is_checked_out else "plain")
    soda.call(c.MergeBranch("mine", into="union"))
    assert git(repo, "show", "union:README.md") == "main\nmine"


def test_a_merge_sets_orig_head(soda, repo):
    before = tip(repo)
    branch_with(repo, "work", {"a": "1"})
    soda.call(c.MergeBranch("work"))
    assert tip(repo, "ORIG_HEAD") == before


@pytest.mark.parametrize(("branch", "into"), [("mine", "main"), ("main", "mine")])
def test_the_advice_on_a_conflict_works(soda, diverged, branch, into):
    advice = soda.send(c.MergeBranch(branch, into)).error.message
    where, other = re.search(r"In (\S+), run `git merge (\S+)`", advice).groups()
    assert (where, other) == (str(diverged), "main")
    git(where, "merge", other, check=False)
    commit(where, {"README.md": "both\n"})
    soda.call(c.MergeBranch(branch, into))


def test_an_unsigned_branch_is_not_merged_where_signatures_are_verified(soda, repo, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"test@example.com {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": key, "merge.verifySignatures": "true"}
    for name, value in {**settings, "gpg.ssh.allowedSignersFile": tmp_path / "signers"}.items():
        git(repo, "config", name, value)
    branch_with(repo, "unsigned", {"a": "1"})
    git(repo, "config", "commit.gpgSign", "true")
    signed = branch_with(repo, "signed", {"b": "1"})
    with refused("wrong_status", "no trusted signature"):
        soda.call(c.MergeBranch("unsigned"))
    assert soda.call(c.MergeBranch("signed")).commit == signed


@pytest.mark.parametrize("wait", [True, False])
def test_settings_in_the_environment_count_and_no_secret_is_queued(client, repo, monkeypatch, wait):
    write(repo, {"a": "1", "hooks/pre-commit": "#!/bin/sh\nexit 1"})
    (repo / "hooks/pre-commit").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("GIT_CONFIG_COUNT", "2")
        for n, pair in enumerate([("http.extraHeader", "s3cret"), ("core.hooksPath", "hooks")]):
            patch.setenv(f"GIT_CONFIG_KEY_{n}", pair[0])
            patch.setenv(f"GIT_CONFIG_VALUE_{n}", pair[1])
        client.send(c.CommitFiles("Add", ["a"]), id="add", wait=wait)
    client.call(c.WaitForQueue())
    assert client.call(c.ShowReceipt("add")).error.code == "hook_refused"
    assert not any(b"s3cret" in file.read_bytes() for file in project_of(repo).folder.glob("*.db*"))


def test_a_branch_that_is_being_bisected_is_kept(soda, repo):
    git(repo, "branch", "old")
    git(repo, "switch", "-c", "suspect")
    for number in range(3):
        commit(repo, {"a": str(number)})
    git(repo, "branch", "copy")
    branch_with(repo, "ahead", {"b": "1"})
    git(repo, "bisect", "start", "HEAD", "old")
    with refused("wrong_status", "bisected"):
        soda.call(c.DeleteBranch("suspect", into="copy"))
    with refused("wrong_status", "bisected"):
        soda.call(c.MergeBranch("ahead", into="suspect"))


def test_a_squashed_branch_counts_as_merged(soda, repo):
    git(repo, "switch", "-c", "work")
    commit(repo, {"a": "1"})
    commit(repo, {"b": "1"})
    branch_with(repo, "more", {"c": "1"})
    git(repo, "switch", "main")
    git(repo, "merge", "--squash", "work")
    git(repo, "commit", "-m", "Squash")
    commit(repo, {"a": "2"})
    soda.call(c.DeleteBranch("work"))
    with refused("wrong_status", "lacks"):
        soda.call(c.DeleteBranch("more"))
    assert branches(repo) == ["main", "more"]


def test_an_empty_commit_is_made_only_when_asked_for(soda, repo):
    before = tip(repo)
    write(repo, {"unrelated": "1"})
    made = soda.call(c.CommitFiles("Iteration 1", allow_empty=True))
    assert (made.commit, made.paths, tip(repo, "HEAD~1")) == (tip(repo), [], before)
    assert changes(repo) == ["?? unrelated"]


def test_a_run_can_have_its_callers_id(soda):
    assert soda.call(c.StartRun("spec", run_id="mine")).id == "mine"
    with refused("conflict"):
        soda.call(c.StartRun("spec", run_id="mine"))


def test_an_edit_saved_while_a_large_merge_writes_other_files_is_kept(soda, repo, monkeypatch):
    monkeypatch.setattr(update_checkout, "FILES_PER_STEP", 2)
    commit(repo, dict.fromkeys("abcdefgh", "old"))
    branch_with(repo, "work", dict.fromkeys("abcdefgh", "new"))

    def edit(point):
        if (repo / "a").exists() and (repo / "a").read_text() == "new" != (repo / "h").read_text():
            write(repo, {"h": "by hand"})

    with monkeypatch.context() as patch, refused("uncommitted_work"):
        patch.setattr(faults, "hook", edit)
        soda.call(c.MergeBranch("work"))
    assert ((repo / "h").read_text(), changes(repo)) == ("by hand", [".M h"])
    git(repo, "restore", "h")
    soda.call(c.MergeBranch("work"))
    assert ((repo / "h").read_text(), changes(repo)) == ("new", [])
