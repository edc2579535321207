import os

import pytest

from soda_state.commands import ChangedFile, ReadCodeState, StartRun
from soda_state.errors import SodaWarning
from soda_state.testing import immediate_client
from tests.git.helpers import branch_with, commit, tip, write
from tests.layouts import git_path
from tests.support import cli, git, make_repo, refused


def test_when_reading_code_state_then_current_branch_name_is_returned(soda, repo):
    git(repo, "checkout", "-b", "feature/größe")
    state = soda.call(ReadCodeState())
    assert (state.branch, state.head) == ("feature/größe", tip(repo))


def test_when_reading_code_state_then_uncommitted_changes_are_detected(soda, repo):
    commit(repo, {"both": "1", "gone": "1"})
    write(repo, {"both": "2", "staged": "1"})
    git(repo, "add", ".")
    write(repo, {"both": "3", "gone": None, "new/file": "1"})
    state = soda.call(ReadCodeState())
    assert state.staged == ["both", "staged"]
    assert state.unstaged == ["both", "gone"]
    assert state.untracked == ["new/file"]


def test_when_reading_code_state_then_commits_since_a_base_ref_are_listed(soda, repo):
    git(repo, "tag", "start")
    first, second = commit(repo, {"a": "1"}, "First"), commit(repo, {"a": "2"}, "Second\n\nBody")
    commits = soda.call(ReadCodeState("start")).commits
    assert [(c.id, c.subject, c.author) for c in commits] == [
        (second, "Second", "Test"),
        (first, "First", "Test"),
    ]


def test_when_reading_code_state_then_diff_summary_since_a_base_ref_is_returned(soda, repo):
    base = commit(repo, {"old name": "line\n" * 20, "gone": "a\nb\n"})
    moved = {"old name": None, ":new\tname": "line\n" * 21}
    commit(repo, {**moved, "gone": None, "README.md": "x\ny\n", "image": "\0\1"})
    diff = soda.call(ReadCodeState(base)).diff
    assert diff.files == [
        ChangedFile(":new\tname", "renamed", 1, 0, "old name"),
        ChangedFile("README.md", "modified", 2, 1),
        ChangedFile("gone", "deleted", 0, 2),
        ChangedFile("image", "added", None, None),
    ]
    assert (diff.insertions, diff.deletions) == (3, 3)


def test_the_diff_is_from_the_merge_base(soda, repo):
    branch_with(repo, "moved-on", {"theirs": "1\n"})
    commit(repo, {"ours": "1\n"})
    assert [file.path for file in soda.call(ReadCodeState("moved-on")).diff.files] == ["ours"]


def test_the_base_defaults_to_where_the_run_started(soda, repo):
    assert soda.call(ReadCodeState()).diff is None
    run = soda.call(StartRun("Spec", base="main"))
    made = commit(repo, {"a": "1"})
    state = soda.call(ReadCodeState())
    assert (state.base, [c.id for c in state.commits]) == (run.base_commit, [made])
    git(repo, "checkout", "--orphan", "apart")
    commit(repo, {"b": "1"})
    with pytest.warns(SodaWarning, match="base is not in this history"):
        assert soda.call(ReadCodeState()).base is None
    with refused("invalid", "shares no history"):
        soda.call(ReadCodeState("main"))


def test_a_bad_base_is_an_error_and_not_no_changes(soda, repo):
    for base in ("nope", "README.md", "--output=x", "^HEAD", "HEAD..HEAD", "@{upstream}", "a\0b"):
        with refused("not_found", "names no commit"):
            soda.call(ReadCodeState(base))
    assert soda.call(ReadCodeState()).untracked == []


def test_a_repository_with_no_commits(tmp_path):
    repo = make_repo(tmp_path / "new", commit=False)
    write(repo, {"a": "1"})
    with immediate_client(repo) as soda:
        state = soda.call(ReadCodeState())
    assert (state.branch, state.head, state.untracked, state.commits) == ("main", None, ["a"], [])


def test_a_detached_head_has_no_branch(soda, repo):
    git(repo, "checkout", "--detach")
    assert soda.call(ReadCodeState()).branch is None
    git(repo, "checkout", "-b", "(detached)")
    assert soda.call(ReadCodeState()).branch == "(detached)"


def test_any_character_survives_in_a_path_or_a_subject(soda, repo):
    base, subject = tip(repo), 'a|b\t"c" %s \x1f\x1b[31m 日本語 🎉 \u2028 --all'
    commit(repo, {"été.txt": "1"}, subject)
    git(repo, "mv", "été.txt", "日本 語.txt")
    write(repo, {'line\nbreak "quoted"': "1"})
    state = soda.call(ReadCodeState(base))
    assert state.commits[0].subject == subject
    assert state.staged == ["été.txt", "日本 語.txt"]
    assert state.untracked == ['line\nbreak "quoted"']


def test_conflicted_files_are_named(soda, repo):
    branch_with(repo, "other", {"README.md": "Theirs\n"})
    commit(repo, {"README.md": "Ours\n"})
    git(repo, "merge", "other", check=False)
    state = soda.call(ReadCodeState())
    assert state.conflicted == state.unstaged == ["README.md"]


def test_reading_writes_nothing_and_needs_no_lock(soda, repo):
    os.utime(repo / "README.md", (1, 1))  # Plain `git status` would now rewrite the index.
    index = git_path(repo, "index").read_bytes()
    assert soda.call(ReadCodeState()).unstaged == []
    assert git_path(repo, "index").read_bytes() == index


def test_outside_git_the_error_says_so():
    with immediate_client() as soda, refused("bad_checkout", "git init"):
        soda.call(ReadCodeState())


def test_people_get_a_readable_summary(repo):
    commit(repo, {"a.txt": "1\n2\n"}, "Add a")
    shown = cli(repo, "git", "state", "--base", "HEAD~1").stdout
    assert "added a.txt (+2 -0)" in shown
    assert "Add a" in shown
