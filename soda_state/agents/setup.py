"""The edits that join a coding agent to a project, or undo that. None touches its permissions."""

import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from soda_state.agents import entries, instructions
from soda_state.agents.clients import AGENTS, GEMINI, Agent
from soda_state.agents.drafts import Draft, Drafts
from soda_state.agents.instructions import with_section
from soda_state.errors import Failed, Rejected
from soda_state.landing.worktree import FOLDER

PROGRAM = "soda-state"
# Gemini's tools refuse to read what git ignores, which would be the agent's own worktree.
_UNIGNORED = f"!/{FOLDER}/\n/{FOLDER}/checks/\n"


def find_program() -> str:
    """The bare name, which suits every clone, unless only a virtual environment has it."""
    own, on_path = Path(sysconfig.get_path("scripts"), PROGRAM), shutil.which(PROGRAM)
    if on_path and not (sys.prefix != sys.base_prefix and Path(on_path) == own):
        return PROGRAM
    if not own.exists():
        raise Failed("tool_missing", f"`{PROGRAM}` is not on PATH, so no agent could run it.")
    return str(own)


def plan(agent: Agent, checkout: Path, program: str | None) -> list[Draft]:
    """The files that must change. With no program, the agent's entries are removed."""
    drafts = Drafts(checkout)
    with drafts[agent.mcp_file].settings() as settings:
        entries.set_server(agent, settings, program)
    with drafts[agent.hooks_file].settings() as settings:
        entries.set_hooks(agent, settings, program)
    shared = drafts["AGENTS.md"]
    if program or not any(_may_be_set_up(other, drafts) for other in AGENTS.values()):
        with shared.explained():
            shared.text = with_section(shared.text, program and instructions.SECTION)
    if agent.own_instructions and (own := drafts[agent.own_instructions]) is not shared:
        with own.explained():
            is_needed = program and not instructions.imports_agents_file(own.text)
            own.text = with_section(own.text, instructions.IMPORT if is_needed else None)
    if agent is GEMINI:
        with (ignored := drafts[".geminiignore"]).explained():
            section = program and _UNIGNORED
            ignored.text = with_section(ignored.text, section, instructions.COMMENT_MARKERS)
    return drafts.changed()


def is_set_up(agent: Agent, drafts: Drafts) -> bool:
    """An MCP entry alone may be a person's own work."""
    draft = drafts[agent.hooks_file]
    if PROGRAM not in draft.text:
        return False
    with draft.settings() as settings:
        return entries.has_hooks(settings)


def _may_be_set_up(agent: Agent, drafts: Drafts) -> bool:
    with suppress(Rejected):
        return is_set_up(agent, drafts)
    return True
