"""An agent's hooks, MCP calls and shell all have its name, and no other agent's do."""

import json
import os
import subprocess
import sys

import pytest

from soda_state.agents.hooks.session import session_name
from tests.agents.test_mcp import serve, use
from tests.support import SODA, cli

CREATE = ("task", "create", "A task", "--json")


def run_hook(session, source="startup", **variables):
    """Through a shell, with this process as the agent."""
    argv = ["sh", "-c", '"$@" || true', "sh", *SODA, "hook", session.agent, "start"]
    env, payload = {**os.environ, **variables}, session.payload("start", source=source)
    done = subprocess.run(argv, input=payload, env=env, capture_output=True, text=True)
    return done.stdout


def shell_name(repo, **variables):
    done = cli(repo, *CREATE, env=variables, fresh=True)
    return json.loads(done.stdout)["result"]["created_by"]


def test_a_session_that_starts_in_a_worktree_is_its_actor(sessions, team, repo):
    folder = team.work("ann", {}).path
    inside, visitor = sessions.new("gemini"), sessions.new("gemini")
    assert "your name is ann." in inside.say("start", cwd=folder)
    assert "your name is ann." in inside.say("start")  # It has moved, and been compacted.
    run_hook(visitor)
    assert f"your name is {visitor.name}." in visitor.say("start", cwd=folder)
    run_hook(visitor)
    assert shell_name(folder, GEMINI_CLI="1") == visitor.name


def test_the_agents_process_names_its_server_and_its_shell(sessions, repo):
    first, second = sessions.new("gemini"), sessions.new("gemini")

    async def work(agent):
        names = []
        for session in (first, second):  # As after /resume.
            run_hook(session)
            names.append((await use(agent, "task_create", title="A task"))["created_by"])
        return names

    assert serve(repo, work) == [first.name, second.name]
    assert shell_name(repo, GEMINI_CLI="1") == second.name
    assert shell_name(repo, GEMINI_CLI="1", CODEX_SESSION_ID="an outer agent") == second.name
    assert shell_name(repo, GEMINI_CLI="1", SODA_ACTOR="ann") == "ann"
    assert shell_name(repo) != second.name  # A person's terminal in the same editor.


@pytest.mark.parametrize(
    ("agent", "variable"), [("claude", "CLAUDECODE"), ("gemini", "GEMINI_CLI")]
)
def test_after_clear_the_agent_lands_its_own_task(agent, variable, sessions, team, repo):
    first, second = sessions.new(agent), sessions.new(agent)
    run_hook(first)
    task = team.work(first.name, {"a.txt": "A\n"}).task.id
    told = run_hook(second, "clear")
    if agent == "gemini":  # It shows the model nothing of that reply.
        told = second.say()
    assert f"your name is {first.name}." in told and f"You hold {task}" in told
    cli(repo, "task", "land", env={variable: "1"}, fresh=True)
    assert (repo / "a.txt").exists()


def test_codex_never_takes_the_name_of_another_session_in_its_process(sessions):
    first, second = sessions.new("codex"), sessions.new("codex")
    run_hook(first)
    assert f"your name is {second.name}." in run_hook(second, "clear")


def test_two_agents_side_by_side_have_their_own_names(sessions, repo):
    script = (
        "import subprocess, sys; soda = [sys.executable, '-m', 'soda_state']\n"
        "subprocess.run([*soda, 'hook', 'claude', 'start'], input=sys.argv[1].encode())\n"
        "print(flush=True); input(); subprocess.run([*soda, *sys.argv[2:]])"
    )
    both, agents = [sessions.new("claude"), sessions.new("claude")], []
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": repo}
    for session in both:
        argv = [sys.executable, "-c", script, session.payload("start"), *CREATE]
        agents.append(subprocess.Popen(argv, env={**os.environ, "CLAUDECODE": "1"}, **options))
        assert session.name in agents[-1].stdout.readline()
    names = [json.loads(agent.communicate("\n")[0])["result"]["created_by"] for agent in agents]
    assert names == [session.name for session in both]


def test_codex_gives_its_session_with_each_call(sessions, repo):
    run_hook(sessions.new("codex"))  # Another session of the same process.
    session_id = "01a2ae15-e70c-7e32-ae9a-716e01b15b71"

    async def work(agent):
        answer = await agent.call_tool(
            "task_create", {"title": "A"}, meta={"sessionId": session_id}
        )
        return answer.structured_content["created_by"]

    assert session_name("codex", session_id) == "codex-01b15b71"
    assert serve(repo, work) == shell_name(repo, CODEX_SESSION_ID=session_id) == "codex-01b15b71"


def test_claudes_sandboxed_shell_is_given_the_name(sessions, repo, tmp_path, soda_home):
    session, exports = sessions.new("claude"), tmp_path / "exports"
    run_hook(session, CLAUDE_ENV_FILE=str(exports))
    for record in (soda_home / "agents" / "processes").iterdir():
        record.unlink()  # It could see none of these processes.
    argv = ["sh", "-c", '. "$0" && "$@"', exports, *SODA, *CREATE]
    done = subprocess.run(argv, cwd=repo, capture_output=True)
    assert json.loads(done.stdout)["result"]["created_by"] == session.name


def test_a_name_that_is_given_wins_in_hooks_too(sessions):
    assert "your name is ann." in run_hook(sessions.new("codex"), SODA_ACTOR="ann")


def test_a_sandbox_is_named_as_the_cause(repo, soda_home):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("a read-only mount needs root")
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'

    def sandboxed(*args):
        argv = ["unshare", "--mount", "sh", "-c", script, soda_home, *SODA, *args, "--actor=ann"]
        return subprocess.run(argv, cwd=repo, capture_output=True, text=True)

    errors = [sandboxed("task", "begin").stderr]  # Before there is any state.
    cli(repo, "call", stdin='{"kind": "message.send", "args": {"to": "ann", "text": "Hello"}}')
    errors += [sandboxed("task", "begin").stderr, sandboxed("memory", "append", "A note").stderr]
    for error in errors:
        assert "sandbox" in error and "MCP tools" in error and "space" not in error
    assert "> Hello" in sandboxed("message", "inbox").stdout
    cli(repo, "message", "ack", "1", "--actor=ann")
    assert sandboxed("message", "inbox").stdout == "none\n"
