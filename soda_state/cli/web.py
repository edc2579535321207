"""`soda-state web`."""

import click

from soda_state.errors import needs_extra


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
    from soda_state.log import process_log
    from soda_state.project.folder import default_home

    with needs_extra("web"):
        from soda_state.web.server import serve

    with process_log() as log:
        serve(default_home(), log, host=host, port=port, allowed_hosts=allowed_hosts)
