"""What every subcommand shares: its client, its common flags and how it reports a receipt."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from soda_state.agents import names
from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS, Client
from soda_state.client.transport import open_transport
from soda_state.commands.base import KINDS, result_type
from soda_state.commands.receipt import Receipt
from soda_state.project.checkouts import actor_at

EXIT_REFUSED, EXIT_STILL_QUEUED = 1, 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
actor_option = click.option("--actor", metavar="NAME", help="Who is asking; by default SODA_ACTOR.")
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=DEFAULT_TIMEOUT_SECONDS,
    metavar="SECONDS",
    help=f"How long to wait for the writer; by default {DEFAULT_TIMEOUT_SECONDS:g}.",
)


def open_client(actor: str | None = None, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Client:
    transport, warnings = open_transport(".", None)
    for warning in warnings:
        complain("warning", warning)
    # A session's name comes before the folder's, as an agent may look into another's worktree.
    actor = actor or os.environ.get("SODA_ACTOR") or names.in_shell() or actor_at(".")
    return Client(transport, actor, timeout)


@contextmanager
def showing_progress() -> Iterator[None]:
    """A line for each slow step of a preparation. A pipe gets only those that explain a delay."""
    if sys.stderr.isatty():
        from soda_state.client.preparing import on_progress as listener
    else:
        from soda_state.client.transport import on_delay as listener

    def show(step: str) -> None:
        from soda_state.system.terminal import harmless

        click.secho(harmless(step), dim=True, err=True)

    token = listener.set(show)
    try:
        yield
    finally:
        listener.reset(token)


def complain(level: str, message: str) -> None:
    from soda_state.system.terminal import harmless

    click.echo(f"{level}: {harmless(message)}", err=True)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def exit_status(receipt: Receipt) -> int:
    if receipt.error is None:
        return 0
    return EXIT_STILL_QUEUED if receipt.error.code == "still_queued" else EXIT_REFUSED


def report_path(receipt: Receipt) -> None:
    """For `task begin --path`: standard output gets the attempt's folder, and nothing else."""
    if receipt.error:
        report(receipt, as_json=False)
    begun = msgspec.convert(receipt.result, result_type(KINDS["task.begin"]))
    for warning in receipt.warnings:
        complain("warning", warning)
    if begun.path is None:
        complain("error", begun.as_text())
        sys.exit(EXIT_REFUSED)
    if begun.saved:
        complain("warning", f"What your worktree held is saved to {begun.saved}")
    click.echo(begun.path)


def report(receipt: Receipt, as_json: bool) -> None:
    """Print a receipt, and exit with its status unless all is well."""
    if as_json:
        print_json(receipt)
    elif receipt.status == "applied":
        from soda_state.cli.render import show

        if request := KINDS.get(receipt.kind or ""):
            show(msgspec.convert(receipt.result, result_type(request)), request.kind)
        else:  # A restore's note, or a newer release's command.
            print_json(receipt.result)
    elif receipt.error is None:
        click.echo(f"queued {receipt.id}")
    for warning in receipt.warnings:
        complain("warning", warning)
    if receipt.error:
        complain("error", receipt.error.message)
        sys.exit(exit_status(receipt))
