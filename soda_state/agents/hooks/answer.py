"""A hook's reply, in the form that its agent takes."""

import json
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from soda_state.agents import names
from soda_state.agents.clients import AGENTS, CLAUDE, CODEX, CURSOR, GEMINI, CodingAgent
from soda_state.agents.hooks.briefing import Briefing, introduction
from soda_state.agents.hooks.session import Session, session_name, sessions_folder
from soda_state.errors import Rejected
from soda_state.project.checkouts import actor_at, locate
from soda_state.project.folder import default_home
from soda_state.project.identity import open_project
from soda_state.system import files

_KEPT_SECONDS = 30 * 24 * 3600


class Event(msgspec.Struct):
    """The fields that we use of the four agents' payloads."""

    hook_event_name: str
    session_id: str | None = None
    cwd: str | None = None
    transcript_path: str | None = None
    source: str | None = None  # Why a session starts.
    agent_id: str | None = None  # Within a subagent.
    conversation_id: str | None = None  # This and the rest are Cursor's.
    workspace_roots: list[str] = []
    status: str = "completed"


def answer(agent_name: str, moment: str, payload: bytes) -> bool:
    """Print the reply. False if there is nothing to say."""
    # Unlike msgspec, `json` takes the half of a surrogate pair that a cut tool output may end in.
    agent, event = AGENTS[agent_name], msgspec.convert(json.loads(payload), Event)
    session_id = event.conversation_id or event.session_id
    if not session_id:
        raise Rejected("invalid", "The hook's input names no session.")
    if event.agent_id or event.status != "completed":
        return False  # News is for a subagent's parent, and no reminder follows an interrupt.
    session = Session(session_name(agent.name, session_id))
    default_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    os.makedirs(session.folder, mode=0o700, exist_ok=True)
    with files.locked(Path(session.folder)):  # Tools run side by side.
        if moment == "start" or not session.read("actor"):
            _join(agent, event, session)
        if agent is GEMINI and event.source == "clear":
            return False  # Gemini drops this reply, so the snapshot waits for the next prompt.
        with _untold_on_error(session):
            if text := _text(agent, moment, session):
                print(json.dumps(_reply(agent, moment, event, text)), end="", flush=True)
    return bool(text)


@contextmanager
def _untold_on_error(session: Session) -> Iterator[None]:
    """A reply that fails, as when the agent has stopped waiting, is left for the next hook."""
    before = {file: session.read(file) for file in ("told", "fingerprint", "needs_snapshot")}
    try:
        yield
    except BaseException:
        for file, text in before.items():
            session.write(file, text)
        raise


def _join(agent: CodingAgent, event: Event, session: Session) -> None:
    """Also for a session that was under way when its hooks were approved."""
    folder = next(iter(event.workspace_roots), event.cwd or ".")
    process = names.hooks_agent()
    # `/clear` starts a new session, which goes on with the old one's work. One Codex process may
    # hold many sessions, and nothing says which of them was cleared.
    cleared = names.recorded(process) if event.source == "clear" and agent is not CODEX else None
    # A session that starts in an actor's worktree is that actor. It may have moved on by the time
    # that it joins again, after a compaction.
    name = session.read("name") or cleared or actor_at(folder) or session.name
    session.write("name", name)
    session.write("process", process)
    names.record(process, name)
    if agent is CLAUDE and (exports := os.environ.get("CLAUDE_ENV_FILE")):
        with open(exports, "a") as file:
            file.write(f"export {names.SESSION_VARIABLE}={shlex.quote(name)}\n")
    if not os.environ.get("SODA_BROKER_URL"):
        opened = open_project(folder, default_home())
        session.write("checkout", str(opened.checkout))
        theirs = {opened.checkout, locate(opened.checkout).root}
        session.write("theirs", json.dumps([str(x.resolve()) for x in theirs if not actor_at(x)]))
        session.write("database", opened.project.database.as_uri())
    if agent is GEMINI and os.path.isfile(transcript := event.transcript_path or ""):
        session.write("transcript", str(os.path.getsize(transcript)))
    session.write("needs_snapshot", "yes")
    session.write("actor", os.environ.get("SODA_ACTOR") or name)
    _forget_old_sessions()


def _forget_old_sessions() -> None:
    names.forget_ended()
    for folder in Path(sessions_folder()).iterdir():
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)


def _text(agent: CodingAgent, moment: str, session: Session) -> str:
    if not session.read("database"):  # The state is on another machine.
        return introduction(agent, session.read("actor")) if moment == "start" else ""
    if moment == "compact":
        session.write("needs_snapshot", "yes")
        return ""
    with closing(Briefing(agent, session)) as briefing:
        return briefing.reminder() if moment == "stop" else briefing.update()


def _reply(agent: CodingAgent, moment: str, event: Event, text: str) -> dict[str, object]:
    if agent is CURSOR:
        return {"followup_message" if moment == "stop" else "additional_context": text}
    if moment == "stop":
        return {"decision": "deny" if agent is GEMINI else "block", "reason": text}
    context = {"hookEventName": event.hook_event_name, "additionalContext": text}
    return {"hookSpecificOutput": context}
