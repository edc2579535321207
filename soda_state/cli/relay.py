"""`soda-state relay`."""

import click


@click.command()
def relay() -> None:
    """Serve agents on other machines, through the Redis at SODA_BROKER_URL, until stopped.

    Run it beside the worker. It serves every project in SODA_HOME; a second relay stands by, and
    takes over. The log goes to standard error, as JSON when piped.
    """
    import os

    from soda_state.errors import Failed, needs_extra
    from soda_state.log import process_log
    from soda_state.project.folder import default_home

    with needs_extra("redis"):
        from soda_state.broker.redis import URL_VARIABLE, Broker
        from soda_state.relay.server import run_relay

    broker = Broker.from_environment()
    del os.environ[URL_VARIABLE]  # With no worker we run git, whose hooks have no need of it.
    with process_log() as log:
        try:
            run_relay(default_home(), broker, log)
        except OSError as error:
            raise Failed("io_error", f"The relay cannot use SODA_HOME: {error}.") from error
