"""What `soda-state doctor` says of the agents that are set up in a checkout."""

import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from soda_state.agents import entries, setup
from soda_state.agents.clients import AGENTS, CodingAgent
from soda_state.agents.drafts import Drafts
from soda_state.agents.hooks.session import Session, sessions_folder
from soda_state.errors import Rejected
from soda_state.project.folder import Project

Note = tuple[Literal["ok", "warning", "problem"], str]


def check_agents(project: Project, checkout: Path) -> Iterator[Note]:
    drafts = Drafts(checkout)
    for agent in AGENTS.values():
        try:
            if setup.is_set_up(agent, drafts):
                yield _check(agent, project, checkout, drafts)
        except Rejected as error:
            yield "warning", error.message


def _check(agent: CodingAgent, project: Project, checkout: Path, drafts: Drafts) -> Note:
    again = f"Run: soda-state setup {agent.name}"
    with drafts[agent.mcp_file].settings() as settings:
        program = entries.program_in(agent, settings)
    if program is None:
        return "problem", f"{agent.title} has our hooks, but no MCP server. {again}"
    if shutil.which(program) is None:
        return "problem", f"{agent.title} is set to run {program}, which is not found. {again}"
    if find_spec("mcp") is None:
        return "problem", f'{agent.title} needs the `mcp` extra. Run: pip install ".[mcp]"'
    expected = program if program.endswith(setup.PROGRAM) else setup.find_program()
    changes = setup.plan(agent, checkout, expected, project)
    if stale := ", ".join(draft.name for draft in changes):
        return "warning", f"{agent.title}'s set-up is incomplete or old in {stale}. {again}"
    sessions = (Session(path.name) for path in Path(sessions_folder()).glob(f"{agent.name}-*"))
    if not any(session.read("database") == project.database.as_uri() for session in sessions):
        return "warning", f"{agent.title} has run no hook here yet. {agent.trust_steps}"
    return "ok", f"{agent.title} is set up, and has run its hooks."
