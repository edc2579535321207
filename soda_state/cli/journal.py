"""Watching the journal, and seeing queued commands through."""

from contextlib import suppress

import click
import msgspec

from soda_state.cli import session
from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS, Client
from soda_state.commands.base import MAX_SECONDS
from soda_state.commands.journal import (
    Entries,
    Entry,
    FollowJournal,
    ListJournal,
    RetryCommand,
    ShowReceipt,
    WaitForQueue,
)
from soda_state.commands.receipt import Problem, Receipt
from soda_state.system.terminal import harmless


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing as commands end.")
@click.option("--after", type=click.IntRange(0), help="Start after this sequence number.")
@session.json_option
def events(follow: bool, after: int | None, as_json: bool) -> None:
    """Print a line for each command that ended: the last 20, or all after a number."""
    with session.open_client() as client, suppress(KeyboardInterrupt):

        def read(query: FollowJournal | ListJournal) -> list[Entry]:
            receipt = client.send(query)
            receipt.raise_for_error()
            return msgspec.convert(receipt.result, Entries).entries

        if after is None:
            after = min((entry.seq for entry in read(ListJournal(limit=20))), default=1) - 1
        wait_seconds = 30 if follow else 0
        while (entries := read(FollowJournal(after, wait_seconds=wait_seconds))) or follow:
            for entry in entries:
                _print_event(entry, as_json)
                after = entry.seq


@click.command("wait")
@click.argument("command_id", required=False)
@click.option(
    "--timeout",
    "--wait-seconds",
    type=click.FloatRange(min=0),
    default=DEFAULT_TIMEOUT_SECONDS,
    metavar="SECONDS",
    help=f"How long to wait; by default {DEFAULT_TIMEOUT_SECONDS:g}.",
)
@session.json_option
def queue_wait(command_id: str | None, timeout: float, as_json: bool) -> None:
    """Wait until the queue is empty, or for one command's receipt.

    With no worker running, this applies what is queued.
    """
    with session.open_client(timeout=timeout) as client:
        receipt = _receipt_of(client, command_id) if command_id else _drain(client)
    session.report(receipt, as_json)


@click.command("retry")
@click.argument("command_id")
@click.option("--id", metavar="ID", help="Your own id, which makes a retry safe.")
@click.option("--no-wait", is_flag=True, help="Return once it is safely queued.")
@session.actor_option
@session.timeout_option
@session.json_option
def queue_retry(
    command_id: str, id: str | None, no_wait: bool, actor: str | None, timeout: float, as_json: bool
) -> None:
    """Send a rejected or failed command again, and show how it ends. Each can be retried once."""
    with session.open_client(actor, timeout) as client:
        receipt = client.send(RetryCommand(command_id), id=id, wait=not no_wait)
        if receipt.status == "applied" and not no_wait:
            receipt = _receipt_of(client, receipt.result["command_id"])
    session.report(receipt, as_json)


def _drain(client: Client, command_id: str | None = None) -> Receipt:
    receipt = client.send(WaitForQueue(min(client.timeout, MAX_SECONDS), command_id))
    if receipt.result and receipt.result["depth"]:
        first = receipt.result["commands"][0]["id"]
        message = f"The queue still holds {receipt.result['depth']}, and {first} is next."
        receipt.status, receipt.error = "queued", Problem("still_queued", message)
    return receipt


def _receipt_of(client: Client, command_id: str) -> Receipt:
    drained = _drain(client, command_id)
    if drained.error:
        drained.id = command_id
        drained.error.message = f"Command {command_id} has not ended. {drained.error.message}"
        return drained
    shown = client.send(ShowReceipt(command_id))
    return shown if shown.error else msgspec.convert(shown.result, Receipt)


def _print_event(entry: Entry, as_json: bool) -> None:
    if as_json:
        session.print_json(entry)
        return
    why = f"  {entry.error.code}" if entry.error else ""
    click.echo(
        harmless(
            f"{entry.seq:>6}  {entry.finished_at[11:19]}  {entry.status:<8}  {entry.kind:<18}  "
            f"{entry.actor or '-':<12}  {entry.id}  {entry.duration_ms:.1f} ms{why}"
        )
    )
