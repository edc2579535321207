"""`fleet`: run coding agents on the open tasks until the work is done."""

import asyncio
import os
import re
import shlex
import signal
import sys
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import click

from soda_state import AsyncClient, SodaWarning
from soda_state.cli.session import EXIT_REFUSED, complain
from soda_state.fleet import drivers, publishing
from soda_state.fleet.drivers.command import Command
from soda_state.fleet.monitor import fleet_log, supervise_in_view
from soda_state.fleet.notifications import Notifier
from soda_state.fleet.options import Agent, Options
from soda_state.fleet.start import make_plan, open_fleet
from soda_state.fleet.state import Fleet
from soda_state.log import Log
from soda_state.system.processes import allow_many_files
from soda_state.system.terminal import harmless

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MAX_SLOTS = 48  # Each busy slot may take one of the client's 64 threads.
_WARNINGS_REMEMBERED = 100
_MAX_FILE_BYTES = 1 << 20
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _duration(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?|[0-9]{6,9}(?=s?$))([smh]?)", text.strip())
    if not found or not float(found[1]):
        raise ValueError(f"{text!r} is not a duration above 0, such as 90s, 15m or 8h.")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def _dollars(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]+", text) or not 0 < float(text) < 1e9:
        raise ValueError(f"{text!r} is not a number of dollars above 0, such as 20 or 2.50.")
    return float(text)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--agent",
    "agent_lines",
    multiple=True,
    metavar="NAME",
    help="claude, codex, gemini or opencode, with any arguments, as in 'claude --model opus'. "
    "Repeat it to use several.",
)
@click.option(
    "-n",
    "--slots",
    type=click.IntRange(1, _MAX_SLOTS),
    help="How many agents work at once; by default one for each that is given.",
)
@click.option("--branch", metavar="NAME", help="Where a new run lands; by default under fleet/.")
@click.option("--spec", type=_FILE, help="The run's specification. With no open task, plan it.")
@click.option("--prompt", type=_FILE, help="Your own instructions, to add to every prompt.")
@click.option(
    "--budget", "max_cost", type=_dollars, metavar="DOLLARS", help="The most that the run may cost."
)
@click.option(
    "--max-tokens", type=click.IntRange(1, 10**15), metavar="N", help="The most that it may use."
)
@click.option(
    "--for", "max_seconds", type=_duration, metavar="TIME", help="Stop after this long, as in 8h."
)
@click.option(
    "--idle-timeout",
    "idle_timeout_seconds",
    type=_duration,
    default="15m",
    metavar="TIME",
    help="Kill an agent that is silent for this long; by default 15m.",
)
@click.option(
    "--task-timeout",
    "task_timeout_seconds",
    type=_duration,
    metavar="TIME",
    help="Kill an agent whose attempt takes this long.",
)
@click.option("--no-check", is_flag=True, help="Go ahead though the project has no check.")
@click.option("--skip-approvals", is_flag=True, help="Let agents do anything without asking.")
@click.option("--watch", is_flag=True, help="When nothing can be done, wait for more work.")
@click.option("--publish", is_flag=True, help="Publish as work lands, and at the end.")
@click.option(
    "--publish-every",
    "publish_seconds",
    type=_duration,
    default="60s",
    metavar="TIME",
    help="The pause between publishes; by default 60s.",
)
@click.option("--remote", metavar="NAME", help="With --publish, as for `soda-state publish`.")
@click.option("--base", metavar="BRANCH", help="With --publish, as for `soda-state publish`.")
@click.option(
    "--pull-request/--no-pull-request",
    default=True,
    help="With --publish, as for `soda-state publish`.",
)
@click.option("--dry-run", is_flag=True, help="Print the commands and permissions, and run none.")
@click.argument("command", nargs=-1)
def fleet(
    agent_lines: tuple[str, ...],
    command: tuple[str, ...],
    slots: int | None,
    spec: Path | None,
    prompt: Path | None,
    no_check: bool,
    dry_run: bool,
    **others: Any,
) -> None:
    """Run coding agents on the open tasks, and land their work, until it is done.

    Give --agent, or your own COMMAND after `--`. That runs in a worktree, with the prompt on
    standard input. Its exit status 0 means land, 75 a quota, and any other a crash.

    Exit status: 0 if no task is left open and any --publish has succeeded, and otherwise 1.
    """
    agents = _agents(agent_lines, command)
    options = Options(
        agents=agents,
        slots=slots or len(agents),
        spec=_read(spec, "--spec") if spec else None,
        spec_path=spec.absolute() if spec else None,
        instructions=_read(prompt, "--prompt") if prompt else "",
        needs_check=not no_check,
        **others,
    )
    if (options.remote or options.base) and not options.publish:
        raise click.UsageError("--remote and --base need --publish.")
    os.environ.pop("SODA_ACTOR", None)  # The supervisor looks at everybody's work, as nobody.
    allow_many_files()
    sys.exit(asyncio.run(_run(options, dry_run)))


async def _run(options: Options, dry_run: bool) -> int:
    notifier = Notifier.from_environment()
    async with AsyncClient.open(".") as soda:
        is_publishing = options.publish and not dry_run
        if is_publishing and (ended := await publishing.finish_merged_run(soda, options)):
            click.echo(harmless(ended))
        plan = await make_plan(soda, options)
        for line in plan.describe(with_commands=dry_run):
            click.echo(harmless(line))
        if dry_run:
            for warning in plan.warnings:
                complain("warning", warning)
            return 0
        with fleet_log() as log:
            _log_warnings(log)
            for warning in plan.warnings:
                log.warning("fleet.warning", text=warning)
            async with open_fleet(soda, plan, log) as fleet:
                if is_publishing:
                    click.echo(harmless(await publishing.look_upstream(fleet)))
                _stop_on_signals(fleet)
                summary = await supervise_in_view(fleet, notifier)
    click.echo(harmless(summary.as_text()))
    return EXIT_REFUSED if summary.open or summary.is_unpublished else 0


def _agents(lines: tuple[str, ...], command: tuple[str, ...]) -> tuple[Agent, ...]:
    agents = []
    for line in lines:
        try:
            name, *arguments = shlex.split(line)
        except ValueError:
            raise click.UsageError(f"--agent {line!r} is empty, or has an open quote.") from None
        agents.append(Agent(drivers.named(name), tuple(arguments)))
    if command:
        agents.append(Agent(Command(command)))
    if not agents:
        raise click.UsageError("Give --agent NAME, or your own command after `--`.")
    if len({agent.driver.name for agent in agents}) < len(agents):
        raise click.UsageError("Give each --agent once. -n says how many work at once.")
    return tuple(agents)


def _read(path: Path, option: str) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise click.UsageError(f"{option} {path} is over 1 MiB, which is too much for a prompt.")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise click.UsageError(f"{option} {path} is not UTF-8. Save it as that.") from None
    if not text.strip():
        raise click.UsageError(f"{option} {path} is empty.")
    return text


def _log_warnings(log: Log) -> None:
    """The client's warnings become events, but not again each time that a step is repeated."""
    log_once = lru_cache(_WARNINGS_REMEMBERED)(lambda text: log.warning("fleet.warning", text=text))
    warnings.simplefilter("always", SodaWarning)  # Python's own memory of them has no limit.
    # A query says this when it sees another slot's command, which that slot is about to apply.
    warnings.filterwarnings("ignore", "No worker is running", SodaWarning)
    warnings.showwarning = lambda message, *_, **__: log_once(str(message))


def _stop_on_signals(fleet: Fleet) -> None:
    """The first signal saves the work. A second ends us at once, and the agents with us."""
    loop = asyncio.get_running_loop()

    def stop() -> None:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        text = "Stopping the agents, and finishing any landing. Interrupt again to end at once."
        fleet.log.warning("fleet.halted", reason=text)
        fleet.interrupt()

    # Under nohup, closing the terminal must not stop the fleet.
    is_detached = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    handled = [number for number in _STOP_SIGNALS if not (is_detached and number == signal.SIGHUP)]
    for number in handled:
        loop.add_signal_handler(number, stop)
