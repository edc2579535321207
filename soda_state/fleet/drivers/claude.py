"""Claude Code."""

import json
import signal

from soda_state.fleet.drivers.base import (
    SERVER,
    SERVER_COMMAND,
    Brief,
    Driver,
    Launch,
    Outcome,
    Reader,
    Usage,
    check_commands,
    identity,
    may_run,
)
from soda_state.fleet.drivers.events import Event, EventReader, count, dollars, outcome_of


class Claude(Driver):
    name = program = "claude"
    reports_dollars = True
    stop_signal = signal.SIGINT  # After this it still reports its dollars, and after SIGTERM not.

    def launch(self, brief: Brief) -> Launch:
        server = {"command": SERVER_COMMAND[0], "args": SERVER_COMMAND[1:], "alwaysLoad": True}
        allowed = [f"mcp__{SERVER}", *(f"Bash({command} *)" for command in check_commands(brief))]
        argv = [
            *(self.program, "--print", "--output-format", "stream-json", "--verbose"),
            *("--mcp-config", json.dumps({"mcpServers": {SERVER: server}})),
            *("--allowedTools", *allowed),
            *("--permission-mode", "bypassPermissions" if brief.skip_approvals else "acceptEdits"),
        ]
        if brief.resume:
            argv += ["--resume", brief.resume.session_id]
        if brief.dollars_left is not None:
            # Rounding up means that the budget is really reached when Claude Code says so.
            argv += ["--max-budget-usd", f"{brief.dollars_left + 0.00005:.4f}"]
        # Otherwise an `@path` in a task's text would send that file to the model.
        env = identity(brief) | {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}
        return Launch((*argv, *brief.extra_args), env, brief.prompt)

    def permissions(self, brief: Brief) -> str:
        if brief.skip_approvals:
            return "Claude Code may do whatever you may, without approval."
        return f"Claude Code may {may_run(brief)}, and do what your own settings allow."

    def reader(self, brief: Brief) -> Reader:
        return _ClaudeReader()


# An `assistant` event names the cause of a failed request.
_CAUSES: dict[str, Outcome] = {
    "authentication_failed": "bad_login",
    "billing_error": "quota",
    "rate_limit": "quota",
    "server_error": "outage",
}

# A retry may renew a token, but Claude Code would go on with a wrong key for minutes.
_LOGIN_TRIES = 3


class _ClaudeReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._counted: set[str] = set()
        self._reported = Usage(dollars=0)
        self._cause: Outcome | None = None
        self._resets_at: float | None = None

    def _take(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self._identify(event["session_id"])
            case {"type": "system", "subtype": "api_retry"}:
                self._show(f"Retrying after {event['error']}")
                if event["error"] == "authentication_failed" and event["attempt"] >= _LOGIN_TRIES:
                    self._stop("bad_login", "Claude Code's login or API key was refused.")
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                is_reached = limit["status"] == "rejected"
                self._resets_at = float(limit["resetsAt"]) if is_reached else None
            case {"type": "assistant"}:
                self._cause = _CAUSES.get(event.get("error", ""))
                self._take_message(event["message"])
            case {"type": "result"}:
                self._take_result(event)

    def _take_message(self, message: Event) -> None:
        for block in message["content"]:
            if block["type"] == "text":
                self._say(block["text"])
            elif block["type"] == "tool_use":
                self._show_call(block["name"], block["input"])
        # Each block of a message repeats its usage. The count of output is only the stream's
        # opening figure, which the result corrects.
        if message["id"] not in self._counted:
            self._counted.add(message["id"])
            usage = message["usage"]
            cached = count(usage, "cache_read_input_tokens", "cache_creation_input_tokens")
            self.usage += Usage(
                count(usage, "input_tokens") + cached, count(usage, "output_tokens")
            )

    def _take_result(self, result: Event) -> None:
        # A failed request has the subtype `success` too.
        self._is_finished = result["subtype"] == "success" and not result["is_error"]
        if not self._is_finished:
            outcome = self._cause or outcome_of(result.get("api_error_status") or 0)
            words = result.get("result") or "\n".join(result.get("errors", [])) or result["subtype"]
            self._fail(outcome, words, self._resets_at if outcome == "quota" else None)
        # `total_cost_usd` and `modelUsage` are the whole session's, also after a resume. They are
        # used only if this process's share is not given, since too much is safer than too little.
        share = "model_usage_since_last_result"
        models = result[share if share in result else "modelUsage"]
        self._reported = self.usage = sum(map(_usage_of, models.values()), self._reported)


def _usage_of(model: Event) -> Usage:
    read = count(model, "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    return Usage(read, count(model, "outputTokens"), dollars(model["costUSD"]))
