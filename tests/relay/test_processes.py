"""The relay, the command line and the MCP server, as people run them."""

import asyncio
import json
import os

import mcp
import pytest

from soda_state import Client
from soda_state.commands import AppendMemory, ReadMemory
from tests.relay.servers import PASSWORD, Redis, url_of
from tests.relay.steps import lines
from tests.support import SODA, cli, json_lines, make_repo


@pytest.fixture
def far(tmp_path, broker, project):
    """An agent's folder and environment."""
    folder = tmp_path / "far"
    folder.mkdir()
    env = {"SODA_BROKER_URL": broker.url, "SODA_PROJECT": project.id}
    yield folder, {**env, "SODA_HOME": str(folder / "home")}
    assert not list(folder.iterdir()), "a remote caller keeps no state"


def test_projects_spread_over_two_homes(broker, connect, start, tmp_path):
    relays, locals_ = [], []
    for name in ("east", "west"):
        env = {"SODA_BROKER_URL": broker.url, "SODA_HOME": str(tmp_path / f"{name}-home")}
        relays.append(start("relay", env=env))
    worker = start("worker", env=env)
    for name, relay in zip(("east", "west"), relays, strict=True):
        relay.wait_for("relay.started")
        for new in (f"{name}-1", f"{name}-2"):
            local = Client.open(make_repo(tmp_path / new), home=tmp_path / f"{name}-home")
            locals_.append((new, local, relay))
    for text, local, relay in locals_:
        relay.wait_for("relay.serving", project=local.project_id)
        if relay is relays[1]:
            worker.wait_for("lane.started", project=local.project_id)
        connect(project_id=local.project_id).call(AppendMemory(text), id=text)
    for text, local, _ in locals_:
        with local:
            assert lines(local) == [text]
    worker.wait_for("command.applied", id="west-2", actor="far")
    broker.kill()
    for relay in relays:
        relay.wait_for("relay.paused")
        assert relay.stop() == 0
        assert relay.logged("relay.stopped") and not relay.logged("relay.broker_not_durable")
        assert not relay.noise and PASSWORD not in json.dumps(relay.events)


def test_the_command_line(far, serve):
    folder, env = far
    for text in "ab":
        queued = cli(folder, "memory", "append", text, "--no-wait", env=env)
        assert queued.stdout.startswith("queued") and "No relay serves" in queued.stderr
    late = cli(folder, "memory", "append", "c", "--id=late", "--timeout=0", env=env, status=3)
    assert "Command late is still queued" in late.stderr
    with serve() as log:
        log.wait_for("relay.serving")
        stream = '{"kind": "memory.append", "args": {"text": "d"}}\n{"kind": "memory.read"}\n'
        receipts = json_lines(cli(folder, "call", stdin=stream, env=env).stdout)
    assert receipts[1]["result"]["text"].split() == list("abcd")


def test_the_mcp_server(far, relay, client):
    folder, env = far
    server = mcp.StdioServerParameters(
        command=SODA[0], args=[*SODA[1:], "mcp"], cwd=folder, env={**os.environ, **env}
    )

    async def work():
        async with mcp.Client(server) as agent:
            await agent.call_tool("memory_append", {"text": "from afar"})
            return await agent.call_tool("memory_read", {})

    assert "from afar" in asyncio.run(work()).content[0].text
    assert client.call(ReadMemory()).text.strip() == "from afar"


def test_a_relay_needs_a_url_and_the_right_password(broker, tmp_path):
    assert "Set SODA_BROKER_URL" in cli(tmp_path, "relay", status=1).stderr
    env = {"SODA_BROKER_URL": url_of(broker.port, "hunter2")}
    said = cli(tmp_path, "relay", env=env, status=1).stderr
    assert "refused us" in said and "hunter2" not in said


def test_a_relay_waits_for_redis_and_warns_if_that_can_forget(start, tmp_path):
    stock = Redis(tmp_path)
    try:
        stock.kill()
        relay = start("relay", env={"SODA_BROKER_URL": stock.url})
        relay.wait_for("relay.started")
        stock.start()
        needs = relay.wait_for("relay.broker_not_durable")["needs"]
        assert needs == {"appendonly": "yes", "appendfsync": "always"}
    finally:
        stock.kill()
