"""`soda-state chat`."""

import click


@click.command()
def chat() -> None:
    """Chat with Kimi, in a thread that outlives the process.

    It needs MOONSHOT_API_KEY, and restores the thread MEMCLI_THREAD_ID. Both may be in the
    project's .env file, or in the file that MEMCLI_ENV_PATH names.
    """
    from soda_state.contrib.chat import run

    run()
