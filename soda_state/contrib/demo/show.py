"""Setting up the demo, running its fleet and reporting how it went."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import IO

import click

from soda_state import commands
from soda_state.cli.render import show_table
from soda_state.client.client import Client
from soda_state.contrib.demo.counts import BRANCH, count_results
from soda_state.errors import Failed, SodaWarning, ToolMissing
from soda_state.system.polling import poll
from soda_state.system.processes import GIT_LOCAL_VARIABLES

SLOTS = 4
SOURCES, STEPS = ("CSV", "JSON", "YAML"), ("Validate", "Import", "Document")
TASKS = len(SOURCES) * (1 + len(STEPS))
INPUTS = ["Metric units first, please.", "Our exports use semicolons."]
_SODA = [sys.executable, "-m", "soda_state"]
_AGENT = [sys.executable, "-W", "ignore", "-m", "soda_state.contrib.demo.agent"]
_FLEET = [*_SODA, "fleet", "-n", str(SLOTS), "--", *_AGENT]
_TIMEOUT_SECONDS = 120
_INTRODUCTION = f"""\
A scratch repository has {TASKS} tasks, a check, and {len(INPUTS)} comments from a supervisor.
`soda-state fleet -n {SLOTS}` now runs a scripted agent on them. On the way, one agent is killed
with nothing committed, another makes a typo that fails the check, and the worker is killed too.
"""


def run_demo(*, keep: bool) -> bool:
    """Whether every count came out as it should."""
    warnings.simplefilter("ignore", SodaWarning)
    with _scratch_repository(keep) as repo, Client.open(repo) as soda:
        _plan(soda)
        click.echo(_INTRODUCTION)
        exit_status = _run_fleet(soda, repo.parent / "worker.log")
        soda.call(commands.CommitTasks())

        click.echo("\nCounted from the stores:\n")
        state = Path(soda.call(commands.ShowStatus()).state_folder)
        counts = count_results(repo, state, TASKS, len(INPUTS))
        show_table(counts)
        is_right = exit_status == 0 and all(count.found == count.expected for count in counts)
        click.echo("\nNothing was lost or doubled." if is_right else "\nSomething went wrong.")
        if keep:
            click.echo(f"To look around: cd {repo}; export SODA_HOME={os.environ['SODA_HOME']}")
        return is_right


def _plan(soda: Client) -> None:
    check = shlex.join([sys.executable, "-m", "compileall", "-q", "."])
    soda.call(commands.ChangeSetting("check_command", check))
    soda.call(commands.StartRun("Import recipes from three formats.", branch=BRANCH))
    for source in SOURCES:
        parser = soda.call(commands.CreateTask(f"Parse {source}"))
        for step in STEPS:
            soda.call(commands.CreateTask(f"{step} {source}", blocked_by=[parser.id]))
    for text in INPUTS:
        soda.call(commands.AddInput(content=text))


def _run_fleet(soda: Client, worker_log: Path) -> int:
    """Once the worker is dead, the processes that wait for a command apply the queue themselves."""

    def has_landed_a_third() -> bool:
        return soda.call(commands.ReportRun()).total.commits >= TASKS // 3

    with worker_log.open("ab") as log, _running([*_SODA, "worker"], log) as worker:
        _wait_for(lambda: soda.call(commands.ShowStatus()).worker, "the worker")
        with _running(_FLEET) as fleet:
            _wait_for(lambda: has_landed_a_third() or fleet.poll() is not None, "the fleet")
            worker.kill()
            return fleet.wait()


@contextmanager
def _scratch_repository(keep: bool) -> Iterator[Path]:
    """This process and its children see no other home until it ends."""
    if shutil.which("git") is None:
        raise ToolMissing("tool_missing", "The demo needs `git` on PATH.")
    scratch = Path(tempfile.mkdtemp(prefix="soda-demo-")).resolve()
    repo = scratch / "recipes"
    repo.mkdir()
    for name in (
        "SODA_ACTOR",
        "SODA_BROKER_URL",
        "SODA_NOTIFY_URL",
        "SODA_PROJECT",
        *GIT_LOCAL_VARIABLES,
    ):
        os.environ.pop(name, None)
    os.environ.update(
        SODA_HOME=str(scratch / "home"),
        SODA_TRACKER="sudocode",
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


@contextmanager
def _running(argv: list[str], log: IO[bytes] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(argv, stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()


def _wait_for(condition: Callable[[], object], what: str) -> None:
    if not poll(condition, _TIMEOUT_SECONDS):
        raise Failed("time_limit", f"The demo timed out waiting for {what}.")
