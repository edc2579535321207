"""OpenCode."""

import json
import os
import re

from soda_state.errors import Rejected
from soda_state.fleet.drivers.base import (
    SERVER,
    SERVER_COMMAND,
    Brief,
    Driver,
    Launch,
    Reader,
    Usage,
    check_commands,
    identity,
    may_run,
)
from soda_state.fleet.drivers.events import Event, EventReader, count, dollars, outcome_of


class OpenCode(Driver):
    name = program = "opencode"
    reports_dollars = True

    def launch(self, brief: Brief) -> Launch:
        # Only the log tells of a quota, as OpenCode sleeps through one without any event.
        argv = [self.program, "run", "--format", "json", "--print-logs", "--log-level", "ERROR"]
        argv += ["--dir", str(brief.worktree)]  # It would otherwise go by an inherited PWD.
        if brief.resume:
            argv += ["--session", brief.resume.session_id]
        else:
            argv += [f"--title={brief.task_id}"]  # With none, it pays a model to make one up.
        if brief.skip_approvals:
            argv += ["--auto"]
        path = brief.scratch / "opencode.json"
        config = json.dumps(_config(brief))
        variable = _free_variable()
        env = identity(brief) | {variable: str(path) if variable == "OPENCODE_CONFIG" else config}
        return Launch((*argv, *brief.extra_args), env, brief.prompt, {path: config})

    def permissions(self, brief: Brief) -> str:
        _free_variable()  # The fleet asks this before it starts, which is the time to refuse.
        if brief.skip_approvals:
            return "OpenCode may do whatever your own settings do not deny, without approval."
        return f"OpenCode may {may_run(brief)}, and use the other tools that its settings allow."

    def reader(self, brief: Brief) -> Reader:
        return _OpenCodeReader()


# A "small" request is for a title or the like, and the session goes on without it.
_FAILED_REQUEST = ('message="stream error" ', " small=false ")
_ERROR = re.compile(r' error[\w.]*+="(.*)')
_QUOTA = re.compile(
    r"(rate|usage).limit|limit (reached|exceeded)|quota|too many requests|credit balance|exhausted",
    re.IGNORECASE,
)


class _OpenCodeReader(EventReader):
    def _take_text(self, line: str) -> None:
        if all(words in line for words in _FAILED_REQUEST) and (found := _ERROR.search(line)):
            error = found[1].rpartition('"')[0]
            self._show(error)
            if _QUOTA.search(error):
                self._stop("quota", error)

    def _take(self, event: Event) -> None:
        self._identify(event["sessionID"])
        match event:
            case {"type": "text", "part": part}:
                self._say(part["text"])
            case {"type": "tool_use", "part": part}:
                self._show_call(part["tool"], part["state"]["input"])
            case {"type": "step_finish", "part": part}:
                self._is_finished = part["reason"] != "tool-calls"
                tokens = part["tokens"]
                self.usage += Usage(
                    count(tokens, "input") + count(tokens["cache"], "read", "write"),
                    count(tokens, "output", "reasoning"),
                    dollars(part["cost"]) or None,  # A model whose price it lacks costs 0.
                )
            case {"type": "error", "error": error}:
                self._is_finished = False
                data = error.get("data", {})
                # A request that reached no server has no status, and may be tried again.
                outcome = outcome_of(data.get("statusCode", 503 if data.get("isRetryable") else 0))
                is_login = error["name"] == "ProviderAuthError"
                self._fail("bad_login" if is_login else outcome, data.get("message", error["name"]))


def _free_variable() -> str:
    """Either adds settings to the person's, who may be using one of them already."""
    names = ("OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG")
    for name in names:
        if not os.environ.get(name):
            return name
    raise Rejected("invalid", f"The fleet needs one of {' and '.join(names)}, but both are set.")


def _config(brief: Brief) -> dict[str, object]:
    permission: dict[str, object] = {f"{SERVER}_*": "allow"}
    if not brief.skip_approvals:
        # By default it runs any command, with no sandbox. What it must ask about is refused.
        allowed = {f"{command} *": "allow" for command in check_commands(brief)}
        permission["bash"] = {"*": "ask", **allowed}
    return {
        "mcp": {SERVER: {"type": "local", "command": SERVER_COMMAND, "timeout": 60_000}},
        "permission": permission,
        # Otherwise one refusal ends the session, as if the work were done.
        "experimental": {"continue_loop_on_deny": True},
    }
