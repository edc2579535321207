"""Setting up the demo, running it and reporting its progress."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import IO

import click

from soda_state import commands
from soda_state.cli.render import show_table
from soda_state.client.client import Client
from soda_state.contrib.demo.counts import count_results
from soda_state.errors import Failed, SodaWarning, ToolMissing
from soda_state.system.polling import poll
from soda_state.system.processes import GIT_LOCAL_VARIABLES

AGENTS = 4
TASKS = [
    f"{step} {source}"
    for source in ("CSV", "JSON", "YAML")
    for step in ("Parse", "Validate", "Import", "Document")
]
INPUTS = ["Metric units first, please.", "Our exports use semicolons."]
_SODA = [sys.executable, "-m", "soda_state"]
_AGENT = [sys.executable, "-W", "ignore", "-m", "soda_state.contrib.demo.agent"]
_TIMEOUT_SECONDS = 120


def run_demo(*, keep: bool) -> bool:
    """Whether every count came out as it should."""
    warnings.simplefilter("ignore", SodaWarning)
    with _scratch_repository(keep) as repo, Client.open(repo) as soda, ExitStack() as running:
        state = Path(soda.call(commands.ShowStatus()).state_folder)
        log = running.enter_context((repo.parent / "worker.log").open("ab"))
        worker = _start_worker(soda, running, log)
        click.echo(f"1. A worker (pid {worker.pid}) serves a scratch repository.")

        tracker = _plan(soda)
        click.echo(f"2. A run begins, with {len(TASKS)} tasks in {tracker}, and a check.")

        lines = (json.dumps({"kind": "input.add", "args": {"content": text}}) for text in INPUTS)
        subprocess.run([*_SODA, "submit"], input="\n".join(lines).encode(), stdout=log, check=True)
        click.echo(f"3. An outside tool queues {len(INPUTS)} comments from the supervisor.")

        _kill_an_agent_at_work(running)
        click.echo("4. agent-0 begins a task, and is killed (SIGKILL) with nothing committed.")

        click.echo(f"5. {AGENTS} more agent processes each begin a task, edit, land, and repeat.")
        agents = [
            _start(running, _AGENT, SODA_ACTOR=f"agent-{number}") for number in range(1, AGENTS + 1)
        ]

        def landed() -> int:
            return soda.call(commands.ReportRun()).total.commits

        _wait_for(lambda: landed() >= len(TASKS) // 3, "the agents")
        worker.kill()
        worker.wait()
        click.echo(f"6. The worker is killed (SIGKILL), with {landed()} tasks landed.")
        worker = _start_worker(soda, running, log)
        click.echo(f"7. The agents carry on, and a new worker (pid {worker.pid}) takes over.")

        all_ended_well = {agent.wait(_TIMEOUT_SECONDS) for agent in agents} == {0}
        soda.call(commands.FinishIteration("done"))
        soda.call(commands.FinishRun("done"))
        soda.call(commands.CommitTasks())
        applied = soda.call(commands.ShowStatus()).last_seq
        click.echo(f"8. The run is done, after {applied} commands. Counted from the stores:\n")

        counts = count_results(repo, state, len(TASKS), len(INPUTS))
        show_table(counts)
        is_right = all_ended_well and all(count.found == count.expected for count in counts)
        click.echo("\nNothing was lost or doubled." if is_right else "\nSomething went wrong.")
        if keep:
            click.echo(f"To look around: cd {repo}; export SODA_HOME={os.environ['SODA_HOME']}")
        return is_right


def _plan(soda: Client) -> str:
    check = shlex.join([sys.executable, "-m", "compileall", "-q", "."])
    soda.call(commands.ChangeSetting("check_command", check))
    root = soda.call(commands.CreateTask("Recipe importer"))
    soda.call(commands.StartRun("Import recipes from four formats.", root_task=root.id))
    soda.call(commands.BeginIteration("Build every importer"))
    for title in TASKS:
        soda.submit(commands.CreateTask(title, parent=root.id))
    return "Trace" if soda.call(commands.ShowTracker()).name == "trace" else "the embedded tracker"


def _kill_an_agent_at_work(running: ExitStack) -> None:
    env = {**os.environ, "SODA_ACTOR": "agent-0"}
    agent = running.enter_context(
        subprocess.Popen([*_AGENT, "hang"], stdout=subprocess.PIPE, env=env)
    )
    running.callback(agent.kill)
    assert agent.stdout is not None
    agent.stdout.readline()
    agent.kill()


@contextmanager
def _scratch_repository(keep: bool) -> Iterator[Path]:
    """This process and its children see no other home until it ends."""
    if shutil.which("git") is None:
        raise ToolMissing("tool_missing", "The demo needs `git` on PATH.")
    scratch = Path(tempfile.mkdtemp(prefix="soda-demo-")).resolve()
    repo = scratch / "recipes"
    repo.mkdir()
    for name in ("SODA_BROKER_URL", "SODA_PROJECT", *GIT_LOCAL_VARIABLES):
        os.environ.pop(name, None)
    os.environ.update(
        SODA_HOME=str(scratch / "home"),
        TRACE_HOME=str(scratch / "trace"),
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
    )
    try:
        with chdir(repo):
            for args in (
                ("init", "--quiet", "--initial-branch=main"),
                ("config", "user.name", "demo"),
                ("config", "user.email", "demo@example.com"),
                ("commit", "--quiet", "--message=Start", "--allow-empty"),
            ):
                subprocess.run(["git", *args], check=True)
            yield repo
    finally:
        if not keep:
            shutil.rmtree(scratch, ignore_errors=True)


def _start_worker(soda: Client, running: ExitStack, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    worker = _start(running, [*_SODA, "worker"], log)
    _wait_for(lambda: soda.call(commands.ShowStatus()).worker, "the worker")
    return worker


def _start(
    running: ExitStack, argv: list[str], log: IO[bytes] | None = None, **env: str
) -> "subprocess.Popen[bytes]":
    process = running.enter_context(subprocess.Popen(argv, stderr=log, env={**os.environ, **env}))
    running.callback(process.terminate)
    return process


def _wait_for(condition: Callable[[], object], what: str) -> None:
    if not poll(condition, _TIMEOUT_SECONDS):
        raise Failed("time_limit", f"The demo timed out waiting for {what}.")
