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
from soda_state.agents.drafts import Draft, Drafts, as_text
from soda_state.agents.instructions import with_section
from soda_state.errors import Failed, Rejected
from soda_state.project.checkouts import locate
from soda_state.project.folder import Project
from soda_state.system import files, processes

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
    _edit(agent, drafts, program, project)
    if program is None:
        for draft in drafts.changed():
            _restore(agent, checkout, draft, project)
    return drafts.changed()


def _restore(agent: CodingAgent, checkout: Path, draft: Draft, project: Project | None) -> None:
    """Give a tracked file its text from before setup, unless a person has changed it since.

    Removal alone cannot tell an empty table or file of the person's from one that we have emptied.
    """
    with suppress(Rejected, UnicodeError):
        if (original := _committed_without_us(checkout, draft.name)) is not None:
            replay = Drafts(checkout)
            replay[draft.name].text = original
            _edit(agent, replay, PROGRAM, project)
            _edit(agent, replay, None, project)
            if replay[draft.name].text == draft.text:
                draft.text, draft.is_kept = original, True


def _committed_without_us(checkout: Path, name: str) -> str | None:
    def git(*args: str) -> processes.Finished:
        return processes.run(["git", *args], cwd=checkout, timeout_seconds=60)

    if locate(checkout).git_folder is None:
        return None
    commits = git("rev-list", "--max-count=50", "HEAD", "--", name).stdout.decode().split()
    for commit in ("", *commits):  # The first stands for the index.
        if (shown := git("cat-file", "blob", f"{commit}:{name}")).status != 0:
            break
        if PROGRAM.encode() not in shown.stdout:
            return as_text(shown.stdout)
    return None


def _edit(agent: CodingAgent, drafts: Drafts, program: str | None, project: Project | None) -> None:
    with drafts[agent.mcp_file].settings() as settings:
        entries.set_server(agent, settings, program)
    with drafts[agent.hooks_file].settings() as settings:
        entries.set_hooks(agent, settings, program)
        own_events = entries.own_events(settings)
    if agent.private_file:
        # Started in a subfolder, or in a worktree of its own, Claude Code reads only this file of
        # the main checkout's. It runs a hook that both files have once.
        with drafts[agent.private_file].settings() as settings:
            entries.set_hooks(agent, settings, program, skipped=own_events)
    if agent.folders and project:
        root = str(project.worktree_root())
        ours = {form for one in (root, *_granted(project)) for form in (one, from_home(one))}
        written = root if agent.folders.file == agent.private_file else from_home(root)
        with drafts[agent.folders.file].settings() as settings:
            entries.set_folder(agent.folders, settings, program and written, ours)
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


def from_home(folder: str) -> str:
    """With `~`, which Codex and Gemini CLI expand, a shared file names nobody's home folder."""
    path, home = Path(folder), Path.home().resolve()
    return str("~" / path.relative_to(home)) if path.is_relative_to(home) else folder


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
