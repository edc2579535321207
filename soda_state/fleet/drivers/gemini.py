"""Gemini CLI.

It has no option that adds an MCP server, and it ignores system settings that root does not own.
So a session gets a home in the scratch folder, which holds our server as an extension and our
rules as a policy, and links to everything in the person's own.
"""

import json
import os
import re
import time
from dataclasses import replace
from pathlib import Path

import tomlkit

from soda_state.fleet.drivers.base import (
    SERVER,
    SERVER_COMMAND,
    Brief,
    Driver,
    Ending,
    Launch,
    Outcome,
    Reader,
    Usage,
    check_commands,
    identity,
    may_run,
)
from soda_state.fleet.drivers.events import Event, EventReader, SessionLog, count, outcome_of

_EXTENSION = "soda-state-fleet"
_EXTENSIONS = ".gemini/extensions"
_POLICIES = ".gemini/policies"
_SESSIONS = ".gemini/tmp"

# After a failed request, the exit code is the HTTP status modulo 256.
_EXITS: dict[int, Outcome] = {
    41: "bad_login",
    **{status % 256: outcome_of(status) for status in (401, 403, 429, 500, 502, 503, 504)},
}
_CAUSES: dict[Outcome, str] = {
    "quota": r"quota|RESOURCE_EXHAUSTED|spending cap",
    "bad_login": r"API key not valid|API_KEY_INVALID",
    "outage": r"fetch failed|UNAVAILABLE|overloaded",
}
_WAIT = re.compile(
    r"(?:reset after|retry after|retry in) (?:(\d+)h)?(?:(\d+)m)?(?:([\d.]+)s)?(?!\w)"
)


class Gemini(Driver):
    name = program = "gemini"
    reports_dollars = False

    def launch(self, brief: Brief) -> Launch:
        home = brief.scratch / "gemini"
        argv = [self.program, "--output-format", "stream-json"]
        argv += ["--approval-mode", "yolo" if brief.skip_approvals else "auto_edit"]
        if brief.resume:
            argv += ["--resume", brief.resume.session_id]
        env = identity(brief) | {"GEMINI_CLI_HOME": str(home), "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        sessions = _own_home() / _SESSIONS  # They must outlast the scratch folder, to be resumed.
        files, links = _files(home, brief), _links(home) | {home / _SESSIONS: sessions}
        return Launch((*argv, *brief.extra_args), env, brief.prompt, files, links, (sessions,))

    def permissions(self, brief: Brief) -> str:
        if brief.skip_approvals:
            return "Gemini CLI may do whatever you may, without approval."
        return (
            f"Gemini CLI trusts the project's settings, and may {may_run(brief)}, "
            "and do what your own policies allow."
        )

    def reader(self, brief: Brief) -> Reader:
        return _GeminiReader()


class _GeminiReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._started = ""
        self._counted: set[str] = set()
        self._reply = ""

    def end(self, exit_code: int) -> Ending:
        ending = super().end(exit_code)
        return replace(ending, outcome=_EXITS.get(exit_code, ending.outcome))

    def _take(self, event: Event) -> None:
        match event:
            case {"type": "init"}:
                self._identify(event["session_id"])
                self._started = event["timestamp"]
                pattern = f"{_SESSIONS}/*/chats/session-*-{(self.session_id or '')[:8]}.jsonl"
                self._log = SessionLog(_own_home(), pattern, self._take_logged)
            case {"type": "message", "role": "assistant"}:  # A reply comes in pieces.
                self._reply += event["content"]
                self._say(self._reply)
            case {"type": "tool_use"}:
                self._reply = ""
                self._show_call(event["tool_name"], event["parameters"])
            case {"type": "error"}:
                self._show(event["message"])
                self._keep(event["message"])
            case {"type": "result"}:
                self._take_result(event)

    def _take_logged(self, message: Event) -> None:
        """Usage is printed only at the end, but logged with each reply, and again if it changes."""
        is_new = message["timestamp"] >= self._started and message["id"] not in self._counted
        if is_new and (tokens := message["tokens"]):
            self._counted.add(message["id"])
            self.usage += Usage(count(tokens, "input"), count(tokens, "output", "thoughts"))

    def _take_result(self, result: Event) -> None:
        self._is_finished = result["status"] == "success"
        if not self._is_finished:
            message = result.get("error", {}).get("message") or self._last_lines()
            causes = (cause for cause, words in _CAUSES.items() if re.search(words, message))
            self._fail(next(causes, "crash"), message, _reset_time(message))
        # These figures are this process's alone. Its `output_tokens` leaves out the thoughts.
        read = count(result["stats"], "input_tokens")
        self.usage = Usage(read, count(result["stats"], "total_tokens") - read)
        self._log = None


def _reset_time(message: str) -> float | None:
    if not (found := _WAIT.search(message)) or not any(found.groups()):
        return None
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return time.time() + hours * 3600 + minutes * 60 + seconds


def _own_home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute()


def _files(home: Path, brief: Brief) -> dict[Path, str]:
    """`--policy` would turn off the person's policies, and a link to one is not followed."""
    server = {"command": SERVER_COMMAND[0], "args": SERVER_COMMAND[1:], "env": identity(brief)}
    extension = {"name": _EXTENSION, "version": "1.0.0", "mcpServers": {SERVER: server}}
    policies = {
        home / _POLICIES / path.name: path.read_text(encoding="utf-8", errors="replace")
        for path in (_own_home() / _POLICIES).glob("*.toml")
        if path.is_file()
    }
    return policies | {
        home / _POLICIES / f"{_EXTENSION}.toml": _policy(brief),
        home / _EXTENSIONS / _EXTENSION / "gemini-extension.json": json.dumps(extension),
    }


def _links(home: Path) -> dict[Path, Path]:
    own = _own_home()
    patterns = (".env", ".agents", ".gemini/*", f"{_EXTENSIONS}/*")
    shared = {path for pattern in patterns for path in own.glob(pattern) if path.suffix != ".lock"}
    shared -= {own / _EXTENSIONS, own / _POLICIES}
    return {home / path.relative_to(own): path for path in shared}


def _policy(brief: Brief) -> str:
    rules: list[dict[str, object]] = [{"toolName": "*", "mcpName": SERVER, "decision": "allow"}]
    if commands := check_commands(brief):
        rules += [{"toolName": "run_shell_command", "commandPrefix": commands, "decision": "allow"}]
    # The mode that approves edits would also approve fetching any page.
    rules += [{"toolName": "web_fetch", "modes": ["autoEdit"], "decision": "deny"}]
    # With the lowest priority, each of them yields to a rule of the person's.
    return tomlkit.dumps({"rule": [rule | {"priority": 0} for rule in rules]})
