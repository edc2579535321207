"""`mcp` and `guide`: soda-state for an agent that has tools, and for one that has a shell."""

import click

from soda_state.cli import session
from soda_state.errors import needs_extra

GUIDE = """\
## Shared state

Other agents work on this repository too. Tasks, memory and people's input are in `soda-state`.
Pick a name that no other agent has, and give it as `--actor NAME` to every command below.

1. `soda-state snapshot` shows your attempt, the tasks, pending input and memory. Read it first.
2. `soda-state task begin` gives you a task and a folder outside the repository. Edit only there;
   you need no git. With `--path` it prints only the folder.
   If others tried before you, their work is in the folder, and it says how they ended.
3. `soda-state task land --message TEXT` commits your work, checks it merged with everybody else's,
   lands it and closes the task. After a conflict or a failed check, edit and land again.
4. Go back to 2, until there is no task. If the reason is `waiting`, add `--wait-seconds 60`.

- Do not weaken the check. A change to soda.toml or to the check's script waits for a person, and
  one that deletes tests is reported. Secrets, installs and huge files do not land: ignore them.
- Do not use `git stash`: all worktrees share one stash, so you could pop another agent's work.
  Commit in your folder instead.
- `soda-state task renew TASK` keeps your claim. Run it before the claim expires.
- If you cannot finish, say why: `soda-state task release TASK TEXT` hands your work on, and
  `soda-state task block TASK TEXT` sets the task aside.
- Where review is required, end with `soda-state task request-review`. A reviewer runs
  `soda-state task begin --review`, then lands it or `soda-state task request-changes TASK TEXT`.
- Between steps, run `soda-state input pending`. Act on it, then `soda-state input consume ID`.
- Do the same with `soda-state message inbox` and `soda-state message ack ID`.
- Before you work something out, try `soda-state search TEXT` and `soda-state task list TEXT`.
- Keep what the next agent should know: `soda-state memory append TEXT`.
- Add work that you come across: `soda-state task create TEXT`.
- Change tasks with these commands, and not by editing `.trace/` or `.sudocode/` in your folder.
- Add `--json` for output to parse. Exit status 3 means still queued: to wait again, repeat the
  command with the `--id` that it names.
"""


@click.command()
@click.option("--all", "everything", is_flag=True, help="Offer every command and query as a tool.")
@click.option(
    "--actor", metavar="NAME", help="Who is asking; by default SODA_ACTOR, or a new name."
)
@session.timeout_option
@click.option(
    "--answer-within",
    type=click.FloatRange(min=0, min_open=True),
    default=45.0,
    metavar="SECONDS",
    help="Answer before the agent times out, and let a slow command go on; by default 45.",
)
def mcp(everything: bool, actor: str | None, timeout: float, answer_within: float) -> None:
    """Serve a coding agent over MCP, on standard input and output."""
    import asyncio

    with needs_extra("mcp"):
        from pydantic import BaseModel

        # The SDK defines hundreds of models, and this process uses few. An agent may not wait for
        # a server that starts slowly, so each model's validator is built when it is first needed.
        BaseModel.model_config["defer_build"] = True
        from soda_state.mcp.server import AgentServer

    asyncio.run(AgentServer(actor, timeout, everything, answer_within).serve())


@click.command()
def guide() -> None:
    """Print a section for an AGENTS.md, which teaches agents these commands."""
    click.echo(GUIDE, nl=False)
