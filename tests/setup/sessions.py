"""Agents' sessions, as their hooks see them."""

import json
from pathlib import Path

import psutil

from soda_state.agents.clients import AGENTS
from soda_state.agents.hooks import background
from soda_state.agents.hooks.session import Session, session_name, sessions_folder
from tests.support import cli, wait_until


def text_of(reply):
    """What the model would be shown."""
    specific = reply.get("hookSpecificOutput", {})
    keys = ("additionalContext", "additional_context", "reason", "followup_message")
    return "".join({**reply, **specific}.get(key, "") for key in keys)


class Sessions:
    def __init__(self, repo):
        self.repo, self._count = repo, 0

    def new(self, agent):
        self._count += 1
        return AgentSession(self.repo, agent, f"0000-{id(self):x}-{self._count:08}")

    def started(self, agent):
        session = self.new(agent)
        session.say("start")
        return session

    def background_processes(self):
        def is_ours(process):
            if background.__name__ not in (process.info["cmdline"] or ()):
                return False
            return sessions_folder().startswith(process.info["environ"].get("SODA_HOME", "?"))

        found = psutil.process_iter(["cmdline", "environ"], ad_value={})
        return [one for one in found if one.info["environ"] and is_ours(one)]

    def wait_for_background(self):
        for folder in Path(sessions_folder()).glob("*"):
            Session(folder.name).end_turn()
        wait_until(lambda: not self.background_processes(), "the background processes to end")


class AgentSession:
    def __init__(self, repo, agent, session_id):
        self.repo, self.agent, self.id = repo, agent, session_id
        self.name = session_name(agent, session_id)

    def payload(self, moment, **fields):
        events = {moment: event for event, moment in AGENTS[self.agent].events.items()}
        events["news"] = events["news"].removesuffix("Failure")
        if self.agent == "cursor":
            own = {"conversation_id": self.id, "workspace_roots": [str(self.repo)]}
        else:
            own = {"session_id": self.id, "cwd": str(self.repo)}
        return json.dumps({**own, "hook_event_name": events[moment], **fields})

    def reply(self, moment, env=None, **fields):
        payload = self.payload(moment, **fields)
        done = cli(self.repo.parent, "hook", self.agent, moment, stdin=payload, env=env)
        assert done.stderr == ""
        return json.loads(done.stdout or "{}")

    def say(self, moment="news", **fields):
        return text_of(self.reply(moment, **fields))

    def after_refresh(self):
        """What it is told once the background work has been done, here and now."""
        state = Session(self.name)
        background.refresh(state)
        return self.say()
