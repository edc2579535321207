"""The `soda-state` command. Only the subcommand that is asked for is ever built or imported."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from soda_state.cli.derived import command_for
from soda_state.cli.help_sections import sections
from soda_state.cli.session import EXIT_REFUSED, EXIT_STILL_QUEUED, complain
from soda_state.commands.base import KINDS
from soda_state.commands.parsing import suggest
from soda_state.commands.plugins import plugin_of
from soda_state.commands.subjects import NOUNS
from soda_state.errors import SodaError, StillQueued
from soda_state.version import __version__

# Commands that are more than one request, by the module that defines them.
WRITTEN = {
    "backup": "cli.upkeep",
    "call": "cli.streams",
    "chat": "cli.contrib",
    "completion": "cli.completion",
    "demo": "cli.contrib",
    "doctor": "cli.upkeep",
    "events": "cli.journal",
    "fleet": "cli.fleet",
    "guide": "cli.agents",
    "hook": "cli.setup",
    "init": "cli.init",
    "mcp": "cli.agents",
    "project adopt": "cli.projects",
    "project list": "cli.projects",
    "project new": "cli.projects",
    "project remove": "cli.upkeep",
    "queue retry": "cli.journal",
    "queue wait": "cli.journal",
    "relay": "cli.servers",
    "restore": "cli.upkeep",
    "setup": "cli.setup",
    "submit": "cli.streams",
    "task plan": "cli.task_files",
    "thread import": "contrib.langgraph.cli",
    "tracker import": "cli.task_files",
    "tracker merge-driver": "cli.tracker",
    "web": "cli.servers",
    "worker": "cli.servers",
}
SHORTCUTS = {
    "attention": "project.attention",
    "check": "project.check",
    "history": "journal.list",
    "prune": "journal.prune",
    "publish": "run.publish",
    "search": "project.search",
    "snapshot": "project.snapshot",
    "status": "project.status",
    "sync": "tracker.sync",
}


def _kinds() -> dict[str, str]:
    """Every request by the words that run it."""
    offered = (kind for kind, request in KINDS.items() if not request.internal)
    return {kind.replace(".", " ").replace("_", "-"): kind for kind in offered} | SHORTCUTS


class _Group(click.Group):
    prefix = ""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (name for name in (*WRITTEN, *_kinds()) if name.startswith(self.prefix))
        return sorted({name.removeprefix(self.prefix).split()[0] for name in names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        words = self.prefix + cmd_name
        if words in WRITTEN:
            module = import_module(f"soda_state.{WRITTEN[words]}")
            command: click.Command = getattr(module, words.replace(" ", "_").replace("-", "_"))
            return command
        if words in NOUNS:
            return _group(words, NOUNS[words])
        kind = SHORTCUTS.get(words) or words.replace(" ", ".").replace("-", "_")
        if request := KINDS.get(kind):
            return None if request.internal else command_for(request, cmd_name)
        if request := next((KINDS[k] for k in KINDS if k.startswith(f"{kind}.")), None):
            return _group(words, f"From the plugin {plugin_of(request.__module__)}.")
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, *rest = args
        if command := self.get_command(ctx, name):
            return name, command, rest
        if not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {name!r}.{suggest(name, self.list_commands(ctx))}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each with its whole first sentence, which click would cut short."""
        for title, names in sections(self.prefix.strip(), self.list_commands(ctx)):
            found = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(n, c.get_short_help_str(200)) for n, c in found.items() if c])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SodaError as error:
            complain("error", error.message)
            ctx.exit(EXIT_STILL_QUEUED if isinstance(error, StillQueued) else EXIT_REFUSED)
        except KeyboardInterrupt as interrupt:
            if not hasattr(interrupt, "__notes__"):
                raise
            complain("interrupted", " ".join(interrupt.__notes__))
            ctx.exit(EXIT_STILL_QUEUED)


def _group(words: str, summary: str) -> _Group:
    group = _Group(words.rpartition(" ")[2], help=summary)
    group.prefix = f"{words} "
    return group


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="soda-state %(version)s")
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    help="Run as if started in this folder.",
)
def cli(folder: str | None) -> None:
    """Shared state for coding agents: they submit commands, and one writer applies them.

    Exit status: 0 done or queued, 1 rejected or failed, 2 usage, 3 timed out and still queued.
    """
    if folder:
        os.chdir(folder)


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Our caller closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="soda-state")
    except OSError as error:
        complain("error", f"{error}. `soda-state history` shows what was applied.")
        os._exit(EXIT_REFUSED)  # Flushing a full standard output would only fail again.
    finally:
        gc.freeze()  # Or the interpreter searches all that we imported for garbage, as it exits.
