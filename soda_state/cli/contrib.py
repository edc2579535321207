"""The commands that start the programs in `contrib`: the demo and the chat."""

import sys

import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave the scratch folder, to look around in it.")
def demo(keep: bool) -> None:
    """Watch a fleet land a milestone, through a failing check, a handover and a killed worker.

    It all happens in a scratch repository and home. Your own projects are not touched.
    """
    from soda_state.contrib.demo.show import run_demo

    sys.exit(0 if run_demo(keep=keep) else 1)


@click.command()
def chat() -> None:
    """Chat with Kimi, in a thread that outlives the process.

    It needs MOONSHOT_API_KEY, and restores the thread MEMCLI_THREAD_ID. Both may be in the
    project's .env file, or in the file that MEMCLI_ENV_PATH names.
    """
    from soda_state.contrib.chat import run

    run()
