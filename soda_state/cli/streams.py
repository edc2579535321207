"""`call` and `submit`: JSON Lines in, receipts out."""

import sys

import click

from soda_state.cli import session
from soda_state.client.json_lines import send_lines


@click.command()
@session.actor_option
@session.timeout_option
def call(actor: str | None, timeout: float) -> None:
    """Apply commands and answer queries, read as JSON Lines.

    \b
    Each line of standard input is an envelope, and gets a receipt on standard output:
      {"kind": "memory.append", "args": {"text": "..."}, "id": "optional", "actor": "optional"}
    """
    _stream(actor, timeout, wait=True)


@click.command()
@session.actor_option
def submit(actor: str | None) -> None:
    """Queue commands, read as JSON Lines, without waiting.

    \b
    Each line of standard input is an envelope, and gets a receipt on standard output:
      {"kind": "input.add", "args": {"content": "..."}, "id": "optional", "actor": "optional"}
    """
    _stream(actor, 0, wait=False)


def _stream(actor: str | None, timeout: float, *, wait: bool) -> None:
    statuses: set[int] = set()
    shown: set[str] = set()
    with session.open_client(actor, timeout) as client:
        for receipt in send_lines(client, sys.stdin.buffer, wait=wait):
            session.print_json(receipt)
            statuses.add(session.exit_status(receipt))
            for warning in set(receipt.warnings) - shown:
                shown.add(warning)
                session.complain("warning", warning)
    sys.exit(min(statuses - {0}, default=0))
