"""What the real Codex CLI and Gemini CLI sent, replayed through the hooks that `setup` writes."""

import json
import subprocess

import pytest

from soda_state.agents.clients import AGENTS
from soda_state.agents.hooks.session import session_name
from soda_state.commands import SendMessage
from tests.setup.sessions import text_of
from tests.support import cli, json_lines, shared_data


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_a_recorded_session(agent, team, sessions, repo):
    recorded = shared_data("agents/hook-payloads.jsonl").read_text()
    recorded = recorded.replace('"cwd":"/repo"', f'"cwd":{json.dumps(str(repo))}')
    payloads = [line["payload"] for line in json_lines(recorded) if line["client"] == agent]
    cli(repo, "setup", agent)
    hooks = json.loads((repo / AGENTS[agent].hooks_file).read_text())["hooks"]
    name, task = session_name(agent, payloads[0]["session_id"]), team.new("Add login")

    told = []
    for payload in payloads:
        for group in hooks.get(payload["hook_event_name"], ()):
            done = subprocess.run(
                group["hooks"][0]["command"],
                shell=True,
                input=json.dumps(payload),
                capture_output=True,
                text=True,
            )
            assert (done.returncode, done.stderr) == (0, "")
            told.append((payload["hook_event_name"], text_of(json.loads(done.stdout or "{}"))))
            if len(told) == 2:  # After the prompt.
                team.begin(name, task)
                team.call(SendMessage(text="Use v2", to=name), actor="bob")

    start, prompt, tool, stop = AGENTS[agent].events
    introduction = "In soda-state, the state"
    reminder = "News from soda-state:\n\nYou still hold"
    expected = {
        "codex": [(stop, reminder), (stop, ""), (tool, introduction)],
        "gemini": [
            *((tool, "News from soda-state:\n\nYou have edited"), (stop, reminder), (stop, "")),
            *((start, introduction), (tool, introduction)),
        ],
    }[agent]
    expected = [(start, introduction), (prompt, ""), (tool, "News from soda-state"), *expected]
    for (event, text), (expected_event, opening) in zip(told, expected, strict=True):
        assert event == expected_event
        assert text.startswith(opening) if opening else text == ""
    assert name in told[0][1] and "Add login" in told[0][1]
    assert told[2][1].endswith("> Use v2")
    assert f"You have edited '{repo}/" in told[2][1]  # Both were recorded in the main checkout.
    assert name not in told[-1][1].partition("\n")[0]  # That is another session.
