"""The edits that join a coding agent to a project, or undo that.

The only permission that they give is to work in the project's folder of worktrees.
"""

import os
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from soda_state.agents import entries, instructions
from soda_state.agents.clients import AGENTS, GEMINI, CodingAgent
from soda_state.agents.drafts import Draft, Drafts
from soda_state.agents.instructions import with_section
from soda_state.errors import Failed, Rejected
from soda_state.project.folder import Project
from soda_state.system import files

PROGRAM = "soda-state"
_GRANTED = "granted-folders"  # This file of the state folder has a line for each folder granted.


def find_program() -> str:
    """The bare name, which suits every clone, unless only a virtual environment has it."""
    own, on_path = Path(sysconfig.get_path("scripts"), PROGRAM), shutil.which(PROGRAM)
    if on_path and not (sys.prefix != sys.base_prefix and Path(on_path) == own):
        return PROGRAM
    if not own.exists():
        raise Failed("tool_missing", f"`{PROGRAM}` is not on PATH, so no agent could run it.")
    return str(own)


def plan(
    agent: CodingAgent, checkout: Path, program: str | None, project: Project | None = None
) -> list[Draft]:
    """The files that must change. With no program, the agent's entries are removed.

    There is no `project` where the state, and so the worktrees, are on another machine.
    """
    drafts = Drafts(checkout)
    with drafts[agent.mcp_file].settings() as settings:
        entries.set_server(agent, settings, program)
    with drafts[agent.hooks_file].settings() as settings:
        entries.set_hooks(agent, settings, program)
    if agent.folders and project:
        root = str(project.worktree_root())
        with drafts[agent.folders.file].settings() as settings:
            entries.set_folder(
                agent.folders, settings, program and root, {root, *_granted(project)}
            )
    shared = drafts["AGENTS.md"]
    if program or not any(_may_be_set_up(other, drafts) for other in AGENTS.values()):
        with shared.explained():
            shared.text = with_section(shared.text, program and instructions.SECTION)
    if agent.own_instructions and (own := drafts[agent.own_instructions]) is not shared:
        with own.explained():
            is_needed = program and not instructions.imports_agents_file(own.text)
            own.text = with_section(own.text, instructions.IMPORT if is_needed else None)
    if agent is GEMINI:  # Release 0.2 put a section here, for worktrees inside the repository.
        with (ignored := drafts[".geminiignore"]).explained():
            ignored.text = with_section(ignored.text, None, instructions.COMMENT_MARKERS)
    return drafts.changed()


def prepare_folder(project: Project) -> None:
    """Make the folder that agents are given, since they skip one that is missing when they start.

    It is also noted, so that it is known as ours to take out once `worktree_root` has changed.
    """
    root = project.worktree_root()
    root.mkdir(parents=True, exist_ok=True)
    granted = sorted({str(root), *_granted(project)})
    files.replace(project.folder / _GRANTED, os.fsencode("\n".join(granted)))


def _granted(project: Project) -> list[str]:
    return os.fsdecode(files.read(project.folder / _GRANTED) or b"").splitlines()


def is_set_up(agent: CodingAgent, drafts: Drafts) -> bool:
    """An MCP entry alone may be a person's own work."""
    draft = drafts[agent.hooks_file]
    if PROGRAM not in draft.text:
        return False
    with draft.settings() as settings:
        return entries.has_hooks(settings)


def _may_be_set_up(agent: CodingAgent, drafts: Drafts) -> bool:
    with suppress(Rejected):
        return is_set_up(agent, drafts)
    return True
