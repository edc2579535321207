"""`soda-state worker`."""

import click


@click.command()
def worker() -> None:
    """Apply the commands of every project in SODA_HOME, until stopped.

    A second worker stands by, and takes over. The log goes to standard error, as JSON when piped.
    SIGTERM finishes the commands in flight.
    """
    from soda_state.errors import Failed
    from soda_state.log import process_log
    from soda_state.project.folder import default_home
    from soda_state.worker.main import run_worker

    with process_log() as log:
        try:
            run_worker(default_home(), log)
        except OSError as error:
            raise Failed("io_error", f"The worker cannot use SODA_HOME: {error}.") from error
