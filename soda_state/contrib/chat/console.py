"""The chat's prompt and its slash commands."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from soda_state.cli.session import complain
from soda_state.commands.parsing import suggest
from soda_state.contrib.chat.conversation import Conversation, FallbackSaver
from soda_state.contrib.chat.environment import Environment
from soda_state.contrib.chat.kimi import Kimi
from soda_state.errors import SodaError
from soda_state.project.checkouts import locate
from soda_state.system.terminal import harmless

_EXIT = "/exit"
_HELP = f"""\
  /session-clear  forget this thread
  /memory-clear   clear long-term memory, of which the chat has none
  /reset          both
  {_EXIT}           leave, as does Ctrl-D"""


def run() -> None:
    """Chat in the current folder's project, until the input ends."""
    environment = Environment(locate(Path.cwd()).root)
    with FallbackSaver.open() as saver:
        conversation = Conversation(saver, environment.thread, Kimi(environment))
        count = conversation.count_messages()
        click.echo(f"Thread {conversation.thread}: restored {count} messages.\n{_HELP}")
        _prepare_input()
        while (line := _read()) != _EXIT:
            try:
                _run_command(line, conversation)
            except SodaError as error:
                complain("error", error.message)
            except KeyboardInterrupt:
                complain("warning", "Stopped.")
            except (ValueError, TypeError, NotImplementedError) as error:
                complain(
                    "error",
                    f"This thread's messages cannot be used ({error!r:.200}). If it is another "
                    "graph's, choose a new MEMCLI_THREAD_ID; otherwise use /session-clear.",
                )


def _run_command(line: str, conversation: Conversation) -> None:
    if line in _COMMANDS:
        for step in _COMMANDS[line]:
            click.echo(step(conversation))
    elif re.fullmatch(r"/[\w-]+", line):
        hint = suggest(line, [*_COMMANDS, _EXIT]) or f" There are:\n{_HELP}"
        complain("error", f"There is no command {line}.{hint}")
    elif line:
        _take_turn(line, conversation)


def _take_turn(question: str, conversation: Conversation) -> None:
    has_begun = False

    def show(text: str) -> None:
        nonlocal has_begun
        click.echo(harmless(text if has_begun else f"kimi> {text}"), nl=False)
        has_begun = True

    try:
        conversation.ask(question, show)
    finally:
        click.echo(nl=has_begun)


def _clear_session(conversation: Conversation) -> str:
    conversation.clear()
    return f"Thread {conversation.thread} is cleared."


def _clear_memory(conversation: Conversation) -> str:
    return "The chat has no long-term memory, so there is nothing to clear. memory.md is untouched."


_COMMANDS: dict[str, list[Callable[[Conversation], str]]] = {
    "/session-clear": [_clear_session],
    "/memory-clear": [_clear_memory],
    "/reset": [_clear_session, _clear_memory],
}


def _prepare_input() -> None:
    sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (Importing it gives `input` editing and history.)


def _read() -> str:
    try:
        return input("you> " if sys.stdin.isatty() else "").removeprefix("\ufeff").strip()
    except (EOFError, KeyboardInterrupt):
        click.echo(nl=sys.stdin.isatty())
        return _EXIT
