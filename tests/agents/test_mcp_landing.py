"""Whole tasks over MCP, and calls that take longer than a client waits."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from soda_state.commands import AddWorktree, BeginTask, ListJournal, ReadMemory
from tests.agents.test_mcp import error_of, serve, use
from tests.core.locks import writer_lock_held
from tests.landing.conftest import gate, team  # noqa: F401
from tests.support import git, project_of, wait_until
from tests.tasks.fixtures import embedded  # noqa: F401

# ruff: noqa: F811


async def patiently(agent, tool, **args):
    """As an agent is told to: the same call again, while it is still running."""
    while True:
        answer = await agent.call_tool(tool, args)
        if "still_queued" not in answer.content[0].text:
            return answer


def test_the_default_tools_are_enough_for_a_conflict_and_a_review(repo, embedded, team):
    first, second = team.new("First", description="Greet."), team.new("Second")

    async def work(agent):
        assert all(word in agent.instructions[:250] for word in ("task_begin", "task_land"))
        ann = await use(agent, "task_begin", task_id=first, root="", wait_for_previous=True)
        bob = await use(agent, "task_begin", actor="bob")
        assert ann["task"] == {"id": first, "title": "First", "description": "Greet."}
        for begun, text in ((ann, "Hello\n"), (bob, "Hi\n")):
            Path(begun["path"], "greeting").write_text(text)
        landed = await use(agent, "task_land")
        assert landed["task"] == {"id": first, "title": "First", "status": "closed"}
        assert "(conflict)" in await error_of(agent, "task_land", actor="bob")

        Path(bob["path"], "greeting").write_text("Hello\nHi\n")
        await use(agent, "task_request_review", actor="bob")
        assert (await use(agent, "task_begin", review="true"))["task"]["id"] == second
        await use(agent, "task_land")
        assert await use(agent, "task_begin") == {"task": None, "reason": "done"}

    serve(repo, work, "--actor", "ann")
    assert git(repo, "show", "main:greeting") == "Hello\nHi"


def test_no_name_lets_an_agent_approve_what_needs_a_person(repo, embedded, team):
    task = team.work("ann", {"soda.toml": 'check_command = "true"\n'}).task.id

    async def work(agent):
        assert "(review_required)" in await error_of(agent, "task_land")
        refusal = await error_of(agent, "task_begin", task_id=task, review=True, actor="pat")
        assert f"Only a person may approve {task}" in refusal

    serve(repo, work, "--actor", "ann")
    assert team.call(BeginTask(task, review=True), actor="pat").is_review


def test_a_long_landing_goes_on_and_the_next_call_picks_it_up(repo, embedded, team, gate):
    task = team.work("ann", {"a": "a\n"}).task.id

    async def work(agent):
        while "Checking " not in (late := await error_of(agent, "task_land")):
            assert late.startswith("queued (still_queued): ")
        assert "call task_land again" in late
        gate.open()
        wait_until(lambda: team.status(task) == "closed", "the landing")
        return await patiently(agent, "task_land")

    landed = serve(repo, work, "--actor", "ann", "--answer-within", "0.2")
    assert landed.structured_content["commit"] == git(repo, "rev-parse", "main")
    assert gate.seen() == ["a"]


def test_a_result_that_was_never_picked_up_is_not_the_next_tasks(repo, embedded, team, gate):
    first, second = team.work("ann", {"a": "a\n"}).task.id, team.new()

    async def work(agent):
        assert "still_queued" in await error_of(agent, "task_land")
        gate.open()
        wait_until(lambda: team.status(first) == "closed", "the landing")
        begun = await patiently(agent, "task_begin")
        Path(begun.structured_content["path"], "b").write_text("b\n")
        return await patiently(agent, "task_land")

    landed = serve(repo, work, "--actor", "ann", "--answer-within", "0.2")
    assert landed.structured_content["task"]["id"] == second


def test_a_retry_with_no_id_doubles_nothing_but_a_repeat_is_a_new_command(repo, client):
    async def work(agent):
        with writer_lock_held(repo):
            with suppress(TimeoutError):
                await asyncio.wait_for(agent.call_tool("memory_append", {"text": "a"}), 0.1)
            for text in "abb":
                assert "still_queued" in await error_of(agent, "memory_append", text=text)
        for text in "abb":
            assert not (await patiently(agent, "memory_append", text=text)).is_error

    client.call(ReadMemory())
    client.close()
    serve(repo, work, "--answer-within", "0.5")
    assert sorted(project_of(repo).memory.read_text().split()) == ["a", "b", "b"]


def test_a_wait_ends_before_the_answer_is_due(repo, soda):
    async def work(agent):
        return await patiently(agent, "message_inbox", wait_seconds=3600)

    answer = serve(repo, work, "--answer-within", "1").structured_content
    assert answer["messages"] == []
    assert "0.8 s at most" in answer["warnings"][0]


def test_committing_everything_is_ambiguous_for_who_has_a_worktree(repo, embedded, team):
    team.call(AddWorktree("agent"), actor="ann")  # Before this server started.
    team.work("bob", {})
    (repo / "half-done.txt").write_text("a person's")

    async def work(agent):
        for args in ({"all": True}, {"paths": ["./"]}, {"all": True, "actor": "bob"}):
            assert "ambiguous" in await error_of(agent, "git_commit", message="Mine", **args)
        assert team.call(ListJournal(of_kind="git.commit")).entries == []
        await use(agent, "git_commit", message="Mine", all=True, worktree="agent")
        return await use(agent, "git_commit", message="Mine", all=True, actor="person")

    assert "half-done.txt" in json.dumps(serve(repo, work, "--all", "--actor", "ann")["paths"])


def test_a_landing_that_is_asked_for_again_after_an_edit_lands_the_new_files(
    repo, embedded, team, gate
):
    begun = team.work("ann", {"a": "Wrong\n"})

    async def work(agent):
        assert "still_queued" in await error_of(agent, "task_land")
        gate.wait_for("a")
        Path(begun.path, "a").write_text("Right\n")
        gate.open()
        return await patiently(agent, "task_land")

    landed = serve(repo, work, "--actor", "ann", "--answer-within", "0.2")
    assert landed.structured_content["commit"] == git(repo, "rev-parse", "main")
    assert git(repo, "show", "main:a") == "Right"
