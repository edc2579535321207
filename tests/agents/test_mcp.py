"""The server as a subprocess, through the SDK's own client."""

import asyncio
import json
import os
import re
from pathlib import Path

import jsonschema
import mcp
from click.testing import CliRunner

from soda_state.cli import cli as main
from soda_state.commands import CreateTask, ReadMemory
from soda_state.commands.base import KINDS
from tests.core.locks import writer_lock_held
from tests.support import SODA, cli, git
from tests.tasks.fixtures import embedded  # noqa: F401


def connect(folder, *flags):
    args = [*SODA[1:], "mcp", *flags]
    return mcp.Client(
        mcp.StdioServerParameters(command=SODA[0], args=args, cwd=folder, env=dict(os.environ))
    )


def serve(folder, work, *flags):
    async def connected():
        async with connect(folder, *flags) as agent:
            return await work(agent)

    return asyncio.run(connected())


async def use(agent, tool, **args):
    answer = await agent.call_tool(tool, args)
    assert not answer.is_error, answer.content
    assert json.loads(answer.content[0].text).items() <= answer.structured_content.items()
    return answer.structured_content


async def error_of(agent, tool, **args):
    answer = await agent.call_tool(tool, args)
    assert answer.is_error
    return answer.content[0].text


def test_the_default_tools_are_few_and_go_round_no_check(repo):
    async def work(agent):
        return (await agent.list_tools()).tools

    tools = serve(repo, work)
    assert sum(len(tool.model_dump_json(exclude_none=True)) for tool in tools) < 22_000
    low_level = {"task_claim", "worktree_add", "git_commit", "git_merge"}
    assert low_level.isdisjoint(tool.name for tool in tools)
    assert not (repo / ".soda-id").exists()


def test_an_agent_does_a_task_the_low_level_way(repo, embedded):  # noqa: F811
    async def work(agent):
        task = await use(agent, "task_create", title="Add a greeting")
        assert (await use(agent, "task_claim"))["task"]["claimed_by"] == "one"
        tree = await use(agent, "worktree_add", branch="greeting")
        Path(tree["path"], "hello.txt").write_text("hello\n")
        seen = await agent.call_tool("project_snapshot", {"worktree": "greeting"})
        assert "- untracked: hello.txt\n" in seen.content[0].text
        assert seen.structured_content is None
        await use(agent, "git_commit", message="Greet", paths=["hello.txt"], worktree="greeting")
        await use(agent, "git_merge", branch="greeting")
        await use(agent, "task_close", task_id=task["id"])
        return await use(agent, "project_snapshot", json=True)

    snapshot = serve(repo, work, "--all", "--actor", "one")
    assert [task["title"] for task in snapshot["work"]["closed"]] == ["Add a greeting"]
    assert git(repo, "show", "main:hello.txt") == "hello"


def test_all_offers_every_public_request_marked_and_self_contained(repo):
    tools = {t.name: t for t in serve(repo, lambda agent: agent.list_tools(), "--all").tools}
    assert len(tools) == sum(not request.internal for request in KINDS.values()) + 1  # read_more
    for name, tool in tools.items():
        assert re.fullmatch("[a-z_]+", name) and tool.description
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert "$ref" not in json.dumps(tool.input_schema)
        assert all(field["description"] for field in tool.input_schema["properties"].values())
    marks = {
        name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
        for name, tool in tools.items()
    }
    assert marks["memory_read"] == (True, False)
    assert marks["memory_append"] == (False, False)
    assert marks["run_delete"] == (False, True)
    assert tools["task_comment"].input_schema["required"] == ["task_id", "text"]


def test_errors_warnings_and_retries(repo, client):
    async def work(agent):
        assert "Did you mean 'text'?" in await error_of(agent, "memory_append", text="a", txt="b")
        assert "'text' is required" in await error_of(agent, "memory_append")
        assert "id must be" in await error_of(agent, "memory_append", text="a", id="\n")
        assert "expected `bool`" in await error_of(agent, "project_snapshot", json="no")
        assert "--all" in await error_of(agent, "run_delete", run_id="x")
        assert "Did you mean 'memory_read'?" in await error_of(agent, "memory_red")
        assert "rejected (not_found): " in await error_of(agent, "input_consume", input_ids=[9])

        with writer_lock_held(repo):
            late = await error_of(agent, "memory_append", text="once", id="mine")
        assert late.startswith("queued (still_queued): Command mine ")
        for _ in range(2):
            await use(agent, "memory_append", text="once", id="mine")
        assert (await use(agent, "memory_read"))["text"] == "once\n"

        large = await agent.call_tool("memory_append", {"text": "x" * 60_000})
        assert re.match("warning: .* may need curation", large.content[1].text)
        assert "may need curation" in large.structured_content["warnings"][0]

    client.call(ReadMemory())
    client.close()
    serve(repo, work, "--timeout", "0.2")


def test_agents_with_no_name_do_not_share_a_claim(repo, embedded, soda):  # noqa: F811
    for title in "abc":
        soda.call(CreateTask(title))

    async def work(first):
        async with connect(repo, "--all") as second:
            return [
                await use(first, "task_claim"),
                await use(second, "task_claim"),
                await use(second, "task_claim", actor="subagent"),
                await use(first, "task_claim"),
            ]

    assert [claim["task"]["title"] for claim in serve(repo, work, "--all")] == ["a", "b", "c", "a"]


def test_the_guide_names_only_commands_and_flags_that_exist(tmp_path):
    examples = re.findall("`soda-state ([^`]+)`", cli(tmp_path, "guide").stdout)
    assert len(examples) > 10
    for example in examples:
        words = [word for word in example.split() if word.isalpha() and word.islower()]
        shown = CliRunner().invoke(main, [*words, "--help"])
        assert shown.exit_code == 0, shown.output
        assert all(flag in shown.output for flag in re.findall(r"--\w+", example))
    assert list(tmp_path.iterdir()) == []
