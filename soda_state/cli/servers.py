"""The commands that serve every project in SODA_HOME until they are stopped."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from soda_state.errors import Failed, needs_extra
from soda_state.log import Log, process_log
from soda_state.project.folder import default_home


@click.command()
def worker() -> None:
    """Apply the commands of every project in SODA_HOME, until stopped.

    A second worker stands by, and takes over. The log goes to standard error, as JSON when piped.
    SIGTERM finishes the commands in flight.
    """
    from soda_state.worker.main import run_worker

    with _serving("worker") as log:
        run_worker(default_home(), log)


@click.command()
def relay() -> None:
    """Serve agents on other machines, through the Redis at SODA_BROKER_URL, until stopped.

    Run it beside the worker. It serves every project in SODA_HOME; a second relay stands by, and
    takes over. The log goes to standard error, as JSON when piped.
    """
    with needs_extra("redis"):
        from soda_state.broker.redis import URL_VARIABLE, Broker
        from soda_state.relay.server import run_relay

    broker = Broker.from_environment()
    del os.environ[URL_VARIABLE]  # With no worker we run git, whose hooks have no need of it.
    with _serving("relay") as log:
        run_relay(default_home(), broker, log)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="The port to listen on; 0 for any free one.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Also answer to this host name. May be repeated.",
)
def web(host: str, port: int, allowed_hosts: tuple[str, ...]) -> None:
    """Serve the live page and the HTTP API for every project in SODA_HOME, until stopped.

    The token is SODA_WEB_TOKEN, or else one that is made once and kept in SODA_HOME/web-token.
    SODA_WEB_INPUT_TOKEN sets a second one, which can only add input and answer questions.
    """
    with needs_extra("web"):
        from soda_state.web.server import serve

    with process_log() as log:
        serve(default_home(), log, host=host, port=port, allowed_hosts=allowed_hosts)


@contextmanager
def _serving(name: str) -> Iterator[Log]:
    with process_log() as log:
        try:
            yield log
        except OSError as error:
            raise Failed("io_error", f"The {name} cannot use SODA_HOME: {error}.") from error
