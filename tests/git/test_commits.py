import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from soda_state.commands import CommitFiles, ReadCodeState, ReadMemory
from soda_state.errors import Rejected, SodaWarning
from soda_state.testing import immediate_client
from tests.git.helpers import branch_with, changes, commit, hook, locks_in, tip, write
from tests.layouts import git_path
from tests.support import cli, git, make_repo, refused


def test_only_the_named_paths_are_committed(soda, repo):
    commit(repo, {"src/gone": "1", "theirs-gone": "1"})
    write(repo, {"theirs": "1", "theirs-gone": None, "README.md": "Staged\n"})
    git(repo, "add", "--all")
    write(repo, {"src/new": "1", "src/gone": None, "src-other": "1", "mine": "1", "planned": "1"})
    git(repo, "add", "--intent-to-add", "planned")
    made = soda.call(CommitFiles("Mine", ["src", "mine"]))
    assert (made.commit, made.branch) == (tip(repo), "main")
    assert made.paths == ["mine", "src/gone", "src/new"]
    assert git(repo, "show", "--format=", "--name-only", "--no-renames").split() == made.paths
    left = git(repo, "diff", "--cached", "--name-only", "--no-renames").split()
    assert left == ["README.md", "theirs", "theirs-gone"]
    assert soda.call(ReadCodeState()).unstaged == ["planned"]


def test_somebody_elses_conflict_does_not_stop_a_commit(soda, repo):
    write(repo, {"README.md": "Stashed\n"})
    git(repo, "stash")
    commit(repo, {"README.md": "Committed\n"})
    git(repo, "stash", "pop", check=False)
    write(repo, {"mine": "1"})
    assert soda.call(CommitFiles("Mine", ["mine"])).paths == ["mine"]
    assert changes(repo) == ["UU README.md"]


def test_all_takes_every_change_as_it_is_now(soda, repo):
    commit(repo, {".gitignore": "*.log\n", "was-file": "1", "untrack.log": "1"})
    write(repo, {"README.md": "Staged\n", "forced.log": "1"})
    git(repo, "add", "--force", "README.md", "forced.log")
    git(repo, "rm", "--cached", "untrack.log")
    write(repo, {"README.md": "Newer\n", "was-file": None, "was-file/a": "1", "debug.log": "1"})
    write(repo, {".README.md.soda-new": "1"})
    made = soda.call(CommitFiles("All", all=True))
    assert made.paths == ["README.md", "forced.log", "untrack.log", "was-file", "was-file/a"]
    assert git(repo, "show", "HEAD:README.md") == "Newer"
    assert changes(repo) == ["?? .README.md.soda-new"]


def test_with_no_change_there_is_no_commit(soda, repo):
    before = tip(repo)
    assert soda.call(CommitFiles("Nothing", all=True)).commit is None
    write(repo, {"README.md": "Staged\n"})
    git(repo, "add", ".")
    write(repo, {"README.md": "# Demo\n"})
    assert soda.call(CommitFiles("Nothing", ["README.md"])).commit is None
    assert tip(repo) == before


def test_the_first_commit_and_one_on_a_detached_head(tmp_path):
    repo = make_repo(tmp_path / "new", commit=False)
    write(repo, {"a": "1", "b": "1"})
    with immediate_client(repo) as soda:
        assert soda.call(CommitFiles("First", ["a"])).commit == tip(repo, "main")
        git(repo, "checkout", "--detach")
        made = soda.call(CommitFiles("Second", ["b"]))
    assert (made.commit, made.branch, changes(repo)) == (tip(repo), None, [])


def test_paths_and_the_message_are_taken_literally(soda, repo):
    names = ["*.py", ":(glob)**", "--all", "a[1]", "line\nbreak", "é"]
    write(repo, dict.fromkeys([*names, "other.py", "a1"], "1"))
    message = "--amend $(id) 🎉\n\n# Not a comment"
    assert soda.call(CommitFiles(message, names)).paths == sorted(names)
    assert git(repo, "log", "-1", "--format=%B") == message
    assert changes(repo) == ["?? a1", "?? other.py"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only UTF-8 names")
def test_a_name_that_is_not_utf8_is_committed_and_shown_escaped(soda, repo):
    write(repo, {os.fsdecode(b"caf\xe9"): "1"})
    assert soda.call(ReadCodeState()).untracked == ["caf\\xe9"]
    assert soda.call(CommitFiles("All", all=True)).paths == ["caf\\xe9"]
    assert changes(repo) == []


def test_a_bad_path_commits_nothing(soda, repo):
    before = commit(repo, {".gitignore": ".env\n"})
    write(repo, {"good": "1", ".env": "SECRET=1", "../outside": "1"})
    for path, code, words in [
        ("typo", "not_found", "no 'typo'"),
        ("g*", "not_found", "never patterns"),
        (".env", "invalid", "ignores '.env'"),
        (".git", "invalid", "no file of this repository"),
        ("../outside", "invalid", "outside"),
        ("a\0", "invalid", "NUL"),
    ]:
        with refused(code, words):
            soda.call(CommitFiles("Bad", ["good", path]))
    with refused("invalid", "NUL"):
        soda.call(CommitFiles("a\0b", ["good"]))
    for choice in ({}, {"paths": ["good"], "all": True}):
        with refused("invalid", "either paths or all"):
            CommitFiles("Bad", **choice)
    assert (tip(repo), changes(repo), locks_in(repo)) == (before, ["?? good"], [])


def test_in_a_subfolder_only_a_dot_means_here(soda, repo, monkeypatch):
    write(repo, dict.fromkeys(["a", "b", "c", "d", "src/a", "src/only", "src/rest"], "1"))
    monkeypatch.chdir(repo / "src")
    with refused("not_found", r"write \./only"):
        soda.call(CommitFiles("Bare", ["only"]))
    with pytest.warns(SodaWarning, match="taken from the top"):
        assert soda.call(CommitFiles("Bare", ["a"])).paths == ["a"]
    made = soda.call(CommitFiles("Dotted", ["./only", "../b", str(repo / "c")]))
    assert made.paths == ["b", "c", "src/only"]
    done = cli(repo / "src", "git", "commit", "--message", "Here", ".", "--json")
    assert json.loads(done.stdout)["result"]["paths"] == ["src/a", "src/rest"]


def test_a_nested_repository_is_left_out(soda, repo):
    make_repo(repo / "vendor")
    write(repo, {"a": "1"})
    with pytest.warns(SodaWarning, match="repository or worktree of its own"):
        assert soda.call(CommitFiles("All", all=True)).paths == ["a"]


def test_it_is_rejected_if_the_checkout_has_left_its_branch(client, repo):
    write(repo, {"a": "1"})
    ticket = client.submit(CommitFiles("Late", ["a"]))
    git(repo, "checkout", "-b", "other")
    with refused("wrong_status", "is on 'other', not on 'main'", Rejected):
        ticket.result()
    with refused("wrong_status", "not on 'expected'"):
        client.call(CommitFiles("Wrong", ["a"], branch="expected"))
    assert client.call(CommitFiles("Right", ["a"], branch="other")).branch == "other"


def test_the_author_is_the_caller_and_not_the_writer(client, repo, monkeypatch, tmp_path):
    write(repo, {"a": "1", "b": "1"})
    from_config = client.submit(CommitFiles("A", ["a"]))
    with monkeypatch.context() as caller:
        caller.setenv("GIT_AUTHOR_NAME", "Agent Ünal")
        caller.setenv("GIT_AUTHOR_EMAIL", "agent@example.com")
        from_variables = client.submit(CommitFiles("B", ["b"]))
    monkeypatch.setenv("HOME", str(tmp_path))
    git(repo, "config", "user.useConfigOnly", "true")  # The writer now has no git identity.
    authors = [
        git(repo, "log", "-1", "--format=%an <%ae>", ticket.result().commit)
        for ticket in (from_config, from_variables)
    ]
    assert authors == ["Test <test@example.com>", "Agent Ünal <agent@example.com>"]


def test_thirteen_agents_committing_at_once_all_succeed(client, repo):
    def agent(number):
        write(repo, {f"file-{number}": "1"})
        return client.call(CommitFiles(f"Work {number}", [f"file-{number}"]), actor=f"a{number}")

    with ThreadPoolExecutor(13) as agents:
        made = list(agents.map(agent, range(13)))
    assert [one.paths for one in made] == [[f"file-{number}"] for number in range(13)]
    assert set(git(repo, "rev-list", "main~13..main").split()) == {one.commit for one in made}
    assert changes(repo) == []


def test_hooks_run_and_what_they_stage_is_committed(soda, repo):
    hook(repo, "pre-commit", "echo formatted > a && git add a")
    hook(repo, "commit-msg", 'printf "\\nChecked: yes\\n" >> "$1"')
    write(repo, {"a": "raw"})
    soda.call(CommitFiles("Subject", ["a"]))
    assert git(repo, "log", "-1", "--format=%B") == "Subject\n\nChecked: yes"
    assert (git(repo, "show", "HEAD:a"), changes(repo)) == ("formatted", [])


def test_a_refusing_hooks_output_reaches_the_caller_and_the_index_is_restored(soda, repo):
    hook(repo, "pre-commit", "git add --all; echo 'a:1 line too long'; exit 137")
    write(repo, {"a": "1", "theirs": "1"})
    git(repo, "add", "theirs")
    index = git_path(repo, "index").read_bytes()
    with refused("hook_refused", "a:1 line too long"):
        soda.call(CommitFiles("Refused", ["a"]))
    assert (git_path(repo, "index").read_bytes(), locks_in(repo)) == (index, [])


def test_a_filter_that_only_the_caller_can_run_stops_no_commit(soda, repo, monkeypatch):
    commit(repo, {".gitattributes": "a filter=secret\n"})
    git(repo, "config", "filter.secret.clean", 'test -n "$FILTER_KEY" && tr a-z A-Z')
    git(repo, "config", "filter.secret.required", "true")
    monkeypatch.setenv("FILTER_KEY", "1")
    write(repo, {"a": "text"})
    soda.call(CommitFiles("Filtered", ["a"]))
    assert (git(repo, "show", "HEAD:a"), changes(repo)) == ("TEXT", [])


def test_a_commit_whose_ref_may_not_move_leaves_nothing_staged(soda, repo):
    hook(repo, "reference-transaction", "echo protected >&2; exit 1")
    write(repo, {"a": "1"})
    with refused("git_failed", "protected"):
        soda.call(CommitFiles("Refused", ["a"]))
    assert changes(repo) == ["?? a"]


def test_a_hook_may_submit_and_query_but_not_call(client, repo, tmp_path):
    script = f"""
        soda-state memory append --no-wait submitted
        soda-state git state --json > "{tmp_path}/state"
        soda-state memory append called --json > "{tmp_path}/call"
        exit 0
    """
    hook(repo, "pre-commit", script)
    write(repo, {"a": "1"})
    assert client.call(CommitFiles("Hooked", ["a"])).commit == tip(repo)
    assert json.loads((tmp_path / "state").read_text())["result"]["untracked"] == ["a"]
    assert json.loads((tmp_path / "call").read_text())["error"]["code"] == "would_deadlock"
    client.call(CommitFiles("Nothing", all=True))
    assert client.call(ReadMemory()).text == "submitted\n"


def test_conflict_markers_are_not_committed_by_accident(soda, repo):
    theirs = branch_with(repo, "other", {"README.md": "Theirs\n", "brought": "1"})
    ours = commit(repo, {"README.md": "Ours\n"})
    git(repo, "merge", "other", check=False)
    with refused("conflict", "markers in README.md"):
        soda.call(CommitFiles("Merge", all=True))
    write(repo, {"README.md": "Heading\n=======\n"})
    with refused("wrong_status", "committed whole"):
        soda.call(CommitFiles("Merge", ["README.md"]))
    assert soda.call(CommitFiles("Merge", all=True)).paths == ["README.md", "brought"]
    assert git(repo, "log", "-1", "--format=%P").split() == [ours, theirs]
    assert (changes(repo), git_path(repo, "MERGE_HEAD").exists()) == ([], False)


def test_intended_markers_can_be_committed_and_the_file_edited_later(soda, repo):
    example = "<<<<<<< ours\r\na\r\n=======\r\nb\r\n>>>>>>> theirs\r\n"
    write(repo, {"guide": example})
    with refused("conflict"):
        soda.call(CommitFiles("Guide", ["guide"]))
    assert soda.call(CommitFiles("Guide", ["guide"], allow_conflict_markers=True)).commit
    write(repo, {"guide": example + "More\n"})
    assert soda.call(CommitFiles("More", ["guide"])).commit


def test_our_message_and_that_of_a_plain_commit_beside_it_stay_apart(soda, repo):
    theirs = git_path(repo, "COMMIT_EDITMSG")
    theirs.write_text("Theirs\n")
    write(repo, {"a": "1", "b": "1", "c": "1"})
    soda.call(CommitFiles("With no hook", ["a"]))
    hook(repo, "prepare-commit-msg", 'echo Added >> "$1"')
    soda.call(CommitFiles("With one", ["b"]))
    assert theirs.read_text() == "Theirs\n"
    hook(repo, "commit-msg", f"grep -q Ours {theirs} && echo Theirs > {theirs}")
    soda.call(CommitFiles("Ours", ["c"]))
    assert git(repo, "log", "-1", "--format=%B").split() == ["Ours", "Added"]
