"""`check` runs the gate, and lands nothing."""

from contextlib import closing
from pathlib import Path

import pytest

from soda_state.client.preparing import on_progress
from soda_state.commands import AppendMemory, ListAttempts, RequestReview, RunCheck
from soda_state.system import faults
from soda_state.system.files import FileLock
from tests.agents.test_mcp import error_of, serve, use
from tests.git.helpers import commit, write
from tests.support import cli, git, project_of, refused
from tests.web.support import TOKENS, caller_of, refusal


def listing(checked):
    return sorted(set(Path(checked.check.output_path).read_text().split()) - {"README.md"})


def test_the_work_is_checked_with_the_target_and_nothing_changes(tracker, team, repo):
    team.set(check_command="ls")
    begun = team.work("ann", {"mine": ""})
    commit(repo, {"theirs": ""})
    refs = git(repo, "for-each-ref")
    checked = team.call(RunCheck(), actor="ann")
    assert (checked.task_id, listing(checked)) == (begun.task.id, ["mine", "theirs"])
    assert listing(team.call(RunCheck(target_only=True), actor="ann")) == ["theirs"]
    assert listing(team.call(RunCheck(), actor="bob")) == ["theirs"]
    assert git(repo, "for-each-ref") == refs
    assert git(begun.path, "status", "--porcelain") == "?? mine"
    assert [one.ending for one in team.call(ListAttempts()).attempts] == [None]


def test_a_failure_shows_its_output_and_needs_nobody(team, repo):
    team.set(check_command="! ls bad")
    begun = team.work("ann", {"bad": ""})
    assert "main passes" in cli(repo, "check").stdout
    assert ".log:\nbad" in cli(begun.path, "check", status=1).stderr
    assert "project.check" not in cli(repo, "queue", "failed", "--no-routine").stdout


def test_a_conflict_is_named_and_left_out_of_the_worktree(team, repo):
    team.set(check_command="true")
    begun = team.work("ann", {"a": "mine\n"})
    commit(repo, {"a": "theirs\n"})
    with refused("conflict", "Nothing was checked.* in a"):
        team.call(RunCheck(), actor="ann")
    assert Path(begun.path, "a").read_text() == "mine\n"


def test_what_would_stop_a_landing_is_told(team):
    team.set(check_command="true")
    team.work("ann", {".env": "API_KEY=dummy\n", "soda.toml": ""})
    with pytest.warns(match="A landing would") as told:
        team.call(RunCheck(), actor="ann")
    assert [".env" in str(one.message) for one in told] == [True, False]


def test_a_reviewer_checks_the_authors_commit(team):
    team.set(check_command="ls")
    team.work("ann", {"reviewed": ""})
    team.call(RequestReview(), actor="ann")
    write(team.begin("bob", review=True).path, {"notes": ""})
    assert listing(team.call(RunCheck(), actor="bob")) == ["reviewed"]


def test_a_slot_that_comes_free_while_its_waiter_is_the_writer_is_used(
    team, client, repo, monkeypatch
):
    team.set(check_command="true")
    team.call(RunCheck())

    def free_the_slot_during_a_write(progress):
        if progress.startswith("Waiting for another check"):
            client.submit(AppendMemory("For the waiter to apply"))
            monkeypatch.setattr(faults, "hook", lambda point: slot.release())

    with closing(FileLock(project_of(repo).runtime / "actors" / "slot.1")) as slot:
        slot.acquire()
        token = on_progress.set(free_the_slot_during_a_write)
        try:
            assert client.call(RunCheck(), timeout=30).check.outcome == "passed"
        finally:
            on_progress.reset(token)
        assert slot.acquire(wait=False)


def test_with_no_check_nothing_passes(team):
    with refused("not_found", "Nothing was checked.*soda-state init"):
        team.call(RunCheck())


def test_an_agent_has_it_as_a_tool(embedded, team, repo):
    team.set(check_command="test ! -e bad")
    bad = Path(team.work("ann", {"bad": ""}).path, "bad")

    async def work(agent):
        assert "(check_failed)" in await error_of(agent, "project_check", actor="ann")
        bad.unlink()
        assert (await use(agent, "project_check", actor="ann"))["check"]["outcome"] == "passed"

    serve(repo, work)


def test_a_remote_caller_needs_permission_and_cannot_choose_the_line(team, start):
    team.set(check_command="true")
    with caller_of(start("web", "--port=0", env=TOKENS)) as http:
        assert refusal(http.post("/projects/demo/project.check")) == (403, "local_only")
        team.set(remote_landing=True)
        assert http.post("/projects/demo/project.check").json()["result"]["target"] == "main"
        trial = http.post("/projects/demo/project.try_check", json={"check_command": "true"})
        assert refusal(trial) == (403, "local_only")
