"""The Procfiles, under honcho."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from soda_state.commands import AppendMemory, ChangeSetting, CreateTask, ShowTask
from tests.relay.servers import Redis, free_port
from tests.support import ROOT, TIMEOUT_SECONDS, wait_until

EXTRAS = ["dramatiq", "redis", "starlette", "uvicorn", "mcp", "langgraph", "openai", "dotenv"]


@contextmanager
def honcho(log, *options, **env):
    """Gives a function that waits for words in the log."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "honcho", *options, "--env", os.devnull, "start"],
            cwd=ROOT,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
            stdout=output,
            stderr=output,
        )

    def has_said(words):
        assert process.poll() is None, log.read_text()
        return words in log.read_text()

    try:
        yield lambda words: wait_until(lambda: has_said(words), words)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(TIMEOUT_SECONDS)


def test_the_default_needs_no_redis_and_no_extras(client, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({EXTRAS}))\n"
    )
    log = tmp_path / "log"
    with honcho(log, PYTHONPATH=str(tmp_path)) as wait_for:
        wait_for("lane.started")
        client.submit(AppendMemory("a"))
        wait_for("command.applied")
    assert "worker.stopped" in log.read_text()


@contextmanager
def every_process(tmp_path, **env):
    broker, log, port = Redis(tmp_path), tmp_path / "log", str(free_port())
    env |= {"SODA_BROKER_URL": broker.url, "SODA_WEB_PORT": port}
    try:
        with honcho(log, "-f", "workers/Procfile.all", **env) as wait_for:
            for words in ("lane.started", "relay.serving", f"127.0.0.1:{port}"):
                wait_for(words)
            yield wait_for
    finally:
        broker.kill()
    assert "Traceback" not in log.read_text()


def test_the_full_one_starts_no_agent_unasked(client, tmp_path):
    with every_process(tmp_path, SODA_FLEET_REPO="") as wait_for:
        wait_for("No fleet runs")


def test_the_full_one_has_a_fleet_that_waits_for_tasks(client, repo, tmp_path):
    client.call(ChangeSetting("check_command", "true"))
    options = "-- sh -c 'echo Hello > hello.txt'"
    with every_process(tmp_path, SODA_FLEET_REPO=str(repo), SODA_FLEET_ARGS=options) as wait_for:
        wait_for("fleet.started")
        task = client.call(CreateTask("Greet"))
        wait_until(lambda: client.call(ShowTask(task.id)).status == "closed")
