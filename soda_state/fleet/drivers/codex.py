"""Codex CLI."""

import json
import os
import re
from datetime import date, datetime
from pathlib import Path

from soda_state.fleet.drivers.base import (
    SERVER,
    SERVER_COMMAND,
    Brief,
    Driver,
    Launch,
    Outcome,
    Reader,
    Usage,
    identity,
)
from soda_state.fleet.drivers.events import Event, EventReader, SessionLog, count, outcome_of


class Codex(Driver):
    name = program = "codex"
    reports_dollars = False

    def launch(self, brief: Brief) -> Launch:
        server = {
            "command": SERVER_COMMAND[0],
            "args": SERVER_COMMAND[1:],
            # Codex gives a server only the variables that are named, and a check may need any.
            "env_vars": sorted(
                {*filter(str.isidentifier, os.environ), *identity(brief), "SODA_HOME"}
            ),
            "required": True,  # Otherwise the first turn may begin without our tools.
            "startup_timeout_sec": 60,
            "default_tools_approval_mode": "approve",
        }
        argv = [self.program, "exec", "--json"]
        if brief.skip_approvals:
            argv += ["--dangerously-bypass-approvals-and-sandbox"]
        else:
            argv += ["--sandbox", "workspace-write"]
        for key, value in server.items():  # These JSON values are also valid TOML.
            argv += ["-c", f"mcp_servers.{SERVER}.{key}={json.dumps(value, ensure_ascii=False)}"]
        argv += brief.extra_args
        if brief.resume:
            argv += ["resume", brief.resume.session_id]
        return Launch((*argv, "-"), identity(brief), brief.prompt)

    def permissions(self, brief: Brief) -> str:
        if brief.skip_approvals:
            return "Codex may do whatever you may, without approval or a sandbox."
        return (
            "Codex may use soda-state's tools, and run any command in its sandbox, which by "
            "default writes only the worktree and temporary folders, and has no network."
        )

    def reader(self, brief: Brief) -> Reader:
        return _CodexReader(brief.resume.totals if brief.resume else Usage())


# Codex tells the cause of a failure only in words.
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_CAUSES: dict[Outcome, str] = {
    "quota": r"hit your usage limit|quota exceeded|out of credits|spend cap|rate limit",
    "bad_login": r"not logged in|sign in again|missing environment variable|upgrade to plus",
    "outage": r"stream disconnected|connection failed|timed out|high demand|at capacity",
}
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d\d?)[a-z]{0,2}, (\d{4}) )?(\d\d?:\d\d [AP]M)")

# With no network, Codex tries again without end, and is never silent for long.
_OFFLINE_TRIES = 3


class _CodexReader(EventReader):
    def __init__(self, earlier: Usage) -> None:
        super().__init__()
        self._earlier = earlier
        self._offline_tries = 0

    def _take(self, event: Event) -> None:
        is_offline = "waiting for network" in event.get("message", "")
        self._offline_tries = self._offline_tries + 1 if is_offline else 0
        match event:
            case {"type": "thread.started"}:
                self._identify(event["thread_id"])
                home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
                pattern = f"sessions/*/*/*/rollout-*-{self.session_id}.jsonl"
                self._log = SessionLog(home, pattern, self._take_logged)
            case {"item": {"type": "agent_message", "text": text}}:
                self._say(text)
            case {"item": {"type": "command_execution", "command": command}}:
                self._show(command)
            case {"item": {"type": "mcp_tool_call", "tool": tool}}:
                self._show(tool)
            case {"item": {"type": "file_change", "changes": changes}}:
                self._show(" ".join(f"{one['kind']} {one['path']}" for one in changes))
            case {"type": "error", "message": message}:  # A retry is reported this way too.
                self._show(message)
                if self._offline_tries >= _OFFLINE_TRIES:
                    self._stop("outage", message)
            case {"type": "turn.failed", "error": {"message": message}}:
                self._fail(_cause(message), message, _reset_time(message))
            case {"type": "turn.completed"}:
                self._is_finished = True
                self._take_totals(event["usage"])

    def _take_logged(self, event: Event) -> None:
        """Codex prints usage only when a turn succeeds, but logs it after each request."""
        match event:
            case {"payload": {"type": "token_count", "info": {"total_token_usage": totals}}}:
                self._take_totals(totals)

    def _take_totals(self, totals: Event) -> None:
        """They are the whole thread's, also after a resume."""
        self.usage = Usage(
            max(
                count(totals, "input_tokens") - self._earlier.input_tokens, self.usage.input_tokens
            ),
            max(
                count(totals, "output_tokens") - self._earlier.output_tokens,
                self.usage.output_tokens,
            ),
        )


def _cause(message: str) -> Outcome:
    if status := _STATUS.search(message):
        return outcome_of(int(status[1]))
    causes = (cause for cause, words in _CAUSES.items() if re.search(words, message, re.IGNORECASE))
    return next(causes, "crash")


def _reset_time(message: str) -> float | None:
    """Codex gives the local time, without its seconds, and with a date unless that is today's."""
    if not (found := _RESET.search(message)):
        return None
    day = datetime.strptime(f"{found[1]} {found[2]}", "%b %d %Y") if found[1] else date.today()
    return datetime.combine(day, datetime.strptime(found[3], "%I:%M %p").time()).timestamp() + 60
