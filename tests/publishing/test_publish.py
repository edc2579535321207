"""Pushing the target, and what is refused."""

import shlex
import socket
import subprocess
from contextlib import closing

import pytest

from soda_state import commands as c
from soda_state.mcp.tools import offered
from soda_state.web.routes import is_offered
from tests.git.helpers import changes, commit, hook, tip
from tests.publishing.stub import serving
from tests.publishing.upstream import refusal
from tests.relay.conftest import broker, connect, project, remote, serve
from tests.support import SODA, git, refused

__all__ = ["broker", "connect", "project", "remote", "serve"]


def test_the_work_and_the_tasks_are_pushed_and_shown(team, run, upstream, repo):
    git(repo, "tag", "--annotate", "--message", "Private", "private")
    git(repo, "config", "push.followTags", "true")
    main, before = tip(repo), changes(repo)
    published = team.call(c.PublishRun())
    assert upstream.tips() == {"main": main, "work": published.commit}
    assert published.commit == tip(repo, "work") == tip(repo, "origin/work")
    assert [*upstream.statuses().values()] == ["closed"]
    assert (tip(repo), changes(repo)) == (main, before)
    shown = team.call(c.ShowPublication()).publication
    assert (shown.branch, shown.commit, shown.url) == ("work", published.commit, None)
    status = team.call(c.ShowStatus())
    assert status.publication == shown and "origin/work" in status.as_text()


def test_publishing_twice_changes_nothing(team, run, upstream):
    upstream.push({"b.txt": "Theirs\n"})
    first, shown = team.call(c.PublishRun()), team.call(c.ShowPublication())
    tips = upstream.tips()
    assert team.call(c.PublishRun()) == first
    assert (upstream.tips(), team.call(c.ShowPublication())) == (tips, shown)


def test_a_branch_with_nothing_of_its_own_is_not_pushed(team, upstream):
    team.call(c.StartRun("Build it", branch="work"))
    assert not team.call(c.PublishRun()).is_pushed
    assert "work" not in upstream.tips()


def test_the_base_is_pushed_to_only_when_it_is_named(team, upstream, repo):
    commit(repo, {"mine.txt": "Mine\n"})
    git(upstream.bare, "branch", "develop", "main")
    tips = upstream.tips()
    for command in (c.PublishRun(), c.PublishRun(base="develop")):
        assert "--base main" in refusal(team, command).message
    assert upstream.tips() == tips
    assert team.call(c.PublishRun(base="main")).commit == upstream.tips()["main"] == tip(repo)
    assert refusal(team, c.PublishRun()).code == "invalid"


def test_a_named_base_and_remote_are_used_again(team, run, upstream, repo):
    git(repo, "remote", "rename", "origin", "company")
    git(repo, "remote", "add", "other", str(repo / "nowhere"))
    git(upstream.bare, "branch", "develop", "main")
    assert "company, other" in refusal(team, c.PublishRun()).message
    assert "'develop'" in refusal(team, c.PublishRun("company", "develp")).message
    team.call(c.PublishRun("company", "develop"))
    upstream.push({"b.txt": "Theirs\n"}, "develop")
    upstream.push({"c.txt": "Theirs\n"})
    assert team.call(c.PublishRun()).base == "develop"
    assert upstream.files() == ["a.txt", "b.txt"]


def test_only_a_remote_of_the_repository_is_pushed_to(team, run, upstream, repo):
    assert refusal(team, c.PublishRun(str(upstream.bare))).code == "not_found"
    assert refusal(team, c.PublishRun(run_id="another")).code == "wrong_status"
    git(repo, "remote", "remove", "origin")
    assert "git remote add" in refusal(team, c.PublishRun()).message
    assert "work" not in upstream.tips()


def test_unpushed_commits_from_before_the_run_are_named(team, upstream, repo):
    private = commit(repo, {"notes.txt": "Mine\n"}, "My own notes")
    team.call(c.StartRun("Build it", branch="work"))
    (named,) = team.call(c.PublishRun(push=False)).earlier_commits
    assert named == f"{private[:7]} My own notes" and "work" not in upstream.tips()
    team.work("ann", {"a.txt": "Ours\n"})
    team.quietly(team.land, "ann")
    said = subprocess.check_output([*SODA, "publish"], cwd=repo, text=True)
    assert said.endswith(f"before the run went out with it:\n  {named}\n")
    assert team.call(c.PublishRun()).earlier_commits == []


def test_a_remote_that_is_down_loses_nothing(team, run, upstream, repo):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        address = f"http://me:hunter22@127.0.0.1:{silent.getsockname()[1]}/shop.git"
        git(repo, "remote", "set-url", "origin", address)
        team.set(child_timeout_seconds=3)
        error = refusal(team, c.PublishRun())
        assert error.code == "remote_unavailable" and "stopped after 3 s" in error.message
    team.set(child_timeout_seconds=120)
    error = refusal(team, c.PublishRun())
    assert error.code == "remote_unavailable" and "hunter22" not in error.message
    git(repo, "remote", "set-url", "origin", str(upstream.bare))
    assert team.call(c.PublishRun()).commit == upstream.tips()["work"]


@pytest.mark.parametrize("name", ["pre-receive", "pre-push"])
def test_a_refused_push_is_quoted(name, team, run, upstream, repo):
    script = hook(repo, name, "echo Not on Fridays >&2; exit 1")
    if name == "pre-receive":
        script = script.rename(upstream.bare / "hooks" / name)
    error = refusal(team, c.PublishRun())
    assert error.code == "push_refused" and "Not on Fridays" in error.message
    assert team.call(c.ShowPublication()).publication is None
    script.unlink()
    assert team.call(c.PublishRun()).commit == upstream.tips()["work"]


def test_a_push_that_loses_a_race_merges_and_tries_again(team, run, upstream, repo):
    team.call(c.PublishRun())
    upstream.switch("work")
    commit(upstream.clone, {"b.txt": "Theirs\n"})
    hook(repo, "pre-push", f"unset GIT_DIR; git -C {upstream.clone} push --quiet; rm $0")
    team.new()
    assert team.call(c.PublishRun()).commit == upstream.tips()["work"]
    assert upstream.files() == ["a.txt", "b.txt"]


def test_what_a_force_push_took_off_the_branch_is_not_brought_back(team, run, upstream, repo):
    published = team.call(c.PublishRun()).commit
    upstream.switch("main")
    commit(upstream.clone, {"clean.txt": "Theirs\n"})
    git(upstream.clone, "push", "--quiet", "--force", "origin", "HEAD:work")
    tips, error = upstream.tips(), refusal(team, c.PublishRun())
    assert error.details == {"rewritten": "origin/work"}
    assert (upstream.tips(), tip(repo, "work")) == (tips, published)
    _follow_advice(error, repo)
    team.call(c.PublishRun())
    assert upstream.files() == ["clean.txt"]


def test_what_a_force_push_took_off_the_base_is_not_brought_back(team, run, upstream, repo):
    upstream.push({"secret.txt": "Theirs\n"})
    team.call(c.PublishRun(push=False))
    git(upstream.clone, "push", "--quiet", "--force", "origin", "HEAD^:main")
    for _ in range(2):
        error = refusal(team, c.PublishRun())
        assert error.details == {"rewritten": "origin/main"} and "work" not in upstream.tips()
    _follow_advice(error, repo)
    team.call(c.PublishRun())
    assert upstream.files() == ["a.txt"]


def test_a_target_that_was_rewritten_here_is_never_forced(team, run, upstream, repo):
    published = team.call(c.PublishRun()).commit
    git(repo, "branch", "--force", "work", "main")
    error = refusal(team, c.PublishRun())
    assert error.details == {"rewritten": "work"} and upstream.tips()["work"] == published
    _follow_advice(error, repo)
    team.call(c.PublishRun())
    assert upstream.files() == []


def test_a_hook_for_conventional_commits_is_met(team, run, upstream, repo):
    hook(repo, "commit-msg", "grep -q '^chore: ' $1")
    upstream.push({"b.txt": "Theirs\n"})
    team.call(c.PublishRun())
    subjects = git(upstream.bare, "log", "-2", "--first-parent", "--format=%s", "work")
    assert subjects == "chore: update tasks\nchore: merge origin/main into work"


def test_agents_and_remote_callers_cannot_publish(team, run, upstream, remote, serve):
    team.set(remote_landing="true")
    assert "run_publish" not in offered(everything=False)
    assert not is_offered(c.PublishRun)
    with serve(), refused("local_only"):
        remote.call(c.PublishRun())
    assert "work" not in upstream.tips()


def test_a_deleted_run_takes_its_publication_along(team, run):
    team.call(c.PublishRun())
    team.call(c.DeleteRun(run.id))
    assert team.call(c.ShowPublication()).publication is None


def _follow_advice(error, repo):
    subprocess.run(error.message.split("`")[1].split(), cwd=repo, check=True, capture_output=True)
    git(repo, "checkout", "--quiet", "main")


def test_a_token_in_place_of_a_user_is_not_in_the_error(team, repo):
    token = "0123456789abcdef" * 2
    with serving(lambda _: (401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")) as server:
        git(repo, "remote", "add", "origin", server.url.replace("//", f"//{token}@") + "/a/b.git")
        error = refusal(team, c.PublishRun())
    assert error.code == "remote_unavailable" and token not in error.message


def test_the_project_is_not_removed_during_a_publish(team, run, upstream, repo, soda_home):
    hook(repo, "pre-push", f"{shlex.join(SODA)} project remove > {soda_home}/said 2>&1; true")
    assert team.call(c.PublishRun()).is_pushed
    assert "nothing was removed" in (soda_home / "said").read_text()
