"""The text of agents and strangers, and the tokens that they must not get."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from soda_state.commands import CreateBranch, RequestReview, RevertTask, StartRun
from soda_state.forges.text import code_span, defused, quoted
from soda_state.publishing.description import _within
from soda_state.system.processes import FORGE_TOKENS
from tests.fleet.crew import crew
from tests.git.helpers import commit, write
from tests.support import git

__all__ = ["crew"]

PIECES = ["`", "``", "\n", "\r", "\u2028", " ", "\\", "<b>", "[a](b)", "@", "a", "fix", "#1", ":"]
hostile = st.lists(st.sampled_from(PIECES)).map("".join) | st.text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fixes #12.", "Fixes (see #12)."),
        ("CLOSED: a/b.c#1", "CLOSED: (see a/b.c#1)"),
        ("resolve\nGH-1", "resolve\n(see GH-1)"),
        ("(reopens !2)", "(reopens (see !2))"),
        ("Implements issue #3", "Implements (see issue #3)"),
        ("fix https://a.test/b/c/issues/4", "fix (see https://a.test/b/c/issues/4)"),
        ("Ask @ann, (@bob)", "Ask @ ann, (@ bob)"),
        ("Fix the prefix #1 of a@example.com in @types/node", None),
    ],
)
def test_what_a_forge_would_act_on_is_reworded(text, expected):
    assert defused(text) == (expected or text)


@given(hostile)
def test_any_text_stays_in_its_place(text):
    assert defused(defused(text)) == defused(text)
    (line,) = (t for t in MarkdownIt().parse(f"- {code_span(text)}: end") if t.type == "inline")
    assert [child.type for child in line.children] == ["code_inline", "text"]
    assert all(line.startswith(">") for line in quoted(text).splitlines())


def test_a_long_list_is_cut():
    cut = _within(["- one", "- two", "- three"], 12, "list")
    assert cut == "- one\n- two\n- 1 more, which `list` lists"


@pytest.fixture
def night(team):
    team.call(CreateBranch("night"))
    team.call(StartRun("A night's work", branch="night"))


def messages(repo, revisions="main..night"):
    return git(repo, "log", "--topo-order", "--format=%s", revisions).splitlines()


def test_no_way_onto_a_runs_branch_closes_an_issue(team, night, repo):
    by_title = team.begin("ann", team.new("Fix #1"))
    write(by_title.path, {"a": "a"})
    team.land("ann")
    commit(Path(team.work("ann", {"b": "b"}).path), {"c": "c"}, "Closes #2")
    team.land("ann", message="Resolves #3 for @owner")
    reviewed = team.work("ann", {"d": "d"}).task.id
    team.call(RequestReview(reviewed, message="Fixes #4"), actor="ann")
    team.begin("bob", reviewed, review=True)
    team.land("bob")
    team.call(RevertTask(by_title.task.id, reason="Closes #5"))
    assert messages(repo) == [
        'Revert "Fix (see #1)"',
        "Fixes (see #4)",  # A reviewed landing is a merge and its commit.
        "Fixes (see #4)",
        "Resolves (see #3) for @ owner",
        "Fix (see #1)",
    ]
    assert "Closes (see #5)" in git(repo, "log", "-1", "night")


def test_a_teammates_commit_lands_as_it_is(team, upstream, night, repo):
    theirs = upstream.push({"theirs": "a"}, message="Fixes #1")
    path = team.begin("ann", team.new()).path
    git(path, "pull", "--quiet", "--no-rebase", "origin", "main")
    team.land("ann")
    assert theirs in git(repo, "rev-list", "night")


def test_a_landing_outside_a_runs_branch_keeps_its_words(team, repo):
    team.work("ann", {"a": "a"})
    team.land("ann", message="Fixes #1 for @ann")
    assert messages(repo, "main")[0] == "Fixes #1 for @ann"


def test_no_agent_setup_check_or_hook_gets_a_token(crew, repo):
    def note(who):
        return f"env > {crew.scripts}/{who}.env"

    crew.set(check_command=note("check"), worktree_setup_command=note("setup"))
    hook = Path(repo, git(repo, "rev-parse", "--git-path", "hooks/pre-commit"))
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{note('hook')}\n")
    hook.chmod(0o755)
    crew.task(f"{note('agent')}; work")
    tokens = [*FORGE_TOKENS, "SODA_WEB_TOKEN", "SODA_WEB_INPUT_TOKEN"]
    crew.run(env=dict.fromkeys(tokens, "the-secret") | {"OTHER": "passed on"})
    for who in ("agent", "setup", "check", "hook"):
        seen = (crew.scripts / f"{who}.env").read_text()
        assert "passed on" in seen and "the-secret" not in seen, who
