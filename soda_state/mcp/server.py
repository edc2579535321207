"""Serving the tools over standard input and output."""

import asyncio
import os
import threading
from typing import Any

from mcp import types
from mcp.server import Server
from msgspec.structs import replace

from soda_state.agents import names
from soda_state.client.client import Client
from soda_state.client.transport import open_transport
from soda_state.commands.base import Request
from soda_state.commands.lenient import as_meant
from soda_state.commands.parsing import check_label, convert, suggest
from soda_state.commands.receipt import Receipt
from soda_state.commands.snapshot import ReadSnapshot
from soda_state.errors import Rejected, SodaError
from soda_state.mcp.ambiguity import refuse_ambiguous_commit
from soda_state.mcp.answers import Answers, ReadMore
from soda_state.mcp.arguments import read_arguments, without_clients_own
from soda_state.mcp.calls import Calls, ToolCall
from soda_state.mcp.reviews import refuse_review_for_a_person
from soda_state.mcp.stdio import bounded_stdio
from soda_state.mcp.tools import READ_MORE, offered, tool_for
from soda_state.project.checkouts import actor_at
from soda_state.version import __version__

# Codex shows a model only the first 250 characters or so, which must therefore be enough.
_INSTRUCTIONS = """\
Tasks and memory shared with other agents. Read project_snapshot, call task_begin, edit only in \
the `path` that it gives, then call task_land, which commits, checks, merges and closes. After \
`conflict` or `check_failed`, fix the files and land again. You are {actor}, unless a hook has \
named you. Give later snapshots `changes`. Use task_renew before the claim expires, \
task_request_review if a review is required, and task_release or task_block if you cannot finish. \
Act on pending input and messages, then consume or ack them. Subagents that share this server must \
each give an `actor` of their own in every call that takes one, or they are handed the same task."""

_WAITING_SHARE = 0.8  # Of the time for an answer. The rest is for what follows the wait.


class AgentServer:
    """One agent's connection. With no actor given, it has its hooks' name, or a unique one."""

    def __init__(
        self, actor: str | None, timeout: float, everything: bool, answer_seconds: float
    ) -> None:
        self._given_actor = actor or os.environ.get("SODA_ACTOR") or actor_at(".")
        self._actor = self._given_actor or f"mcp-{os.urandom(4).hex()}"
        check_label("actor", self._actor)
        self._timeout = timeout
        self._longest_wait = answer_seconds * _WAITING_SHARE
        self._requests, self._offers_everything = offered(everything), everything
        self._calls = Calls(self._send, answer_seconds)
        self._answers = Answers()
        self._client: Client | None = None
        self._opening = threading.Lock()

    async def serve(self) -> None:
        server: Server[Any] = Server(
            "soda-state",
            version=__version__,
            instructions=_INSTRUCTIONS.format(actor=self._actor),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        try:
            async with bounded_stdio() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            self._calls.close()
            if self._client is not None:
                await asyncio.to_thread(self._client.close)

    async def _list_tools(self, ctx: object, params: object) -> types.ListToolsResult:
        tools = [tool_for(*named) for named in self._requests.items()]
        return types.ListToolsResult(tools=[*tools, tool_for(READ_MORE, ReadMore)])

    async def _call_tool(
        self, ctx: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        args = without_clients_own(params.arguments or {})
        try:
            if params.name == READ_MORE:
                args.pop("actor", None)
                wanted = convert(as_meant(args, ReadMore), ReadMore, "argument")
                return self._answers.read_more(wanted)
            request, options = read_arguments(self._request_of(params.name), args)
            request, warnings = self._with_shorter_wait(request)
            if isinstance(request, ReadSnapshot) and not options.json:
                request = request.as_markdown()
            actor = options.actor or self._actor_of(params)
            receipt = await self._calls.receipt(ToolCall(request, options.id, actor))
        except SodaError as error:
            return self._answers.of_receipt(Receipt.of_error(error, None, None))
        receipt.warnings = receipt.warnings + warnings
        as_markdown = isinstance(request, ReadSnapshot) and not options.json
        return self._answers.of_receipt(receipt, as_markdown=as_markdown)

    def _actor_of(self, params: types.CallToolRequestParams) -> str:
        """Asked on each call: the server may start before a session does, and outlive it."""
        codex_session = (params.meta or {}).get("sessionId")
        return self._given_actor or names.of_caller(codex_session) or self._actor

    def _request_of(self, tool: str) -> type[Request[Any]]:
        if tool in self._requests:
            return self._requests[tool]
        is_hidden = tool in offered(everything=True)
        hint = " `soda-state mcp --all` offers it." if is_hidden else suggest(tool, self._requests)
        raise Rejected("unknown_kind", f"There is no tool {tool[:80]!r}.{hint}")

    def _with_shorter_wait(self, request: Request[Any]) -> tuple[Request[Any], list[str]]:
        """A wait must not outlast its answer: `task_begin` would claim a task with nobody told."""
        if (getattr(request, "wait_seconds", None) or 0) <= self._longest_wait:
            return request, []
        warning = f"One call waits {self._longest_wait:g} s at most. To wait longer, call again."
        return replace(request, wait_seconds=self._longest_wait), [warning]

    def _send(self, call: ToolCall) -> Receipt:
        warnings: list[str] = []
        try:
            # Not before: a server that is set up for every folder must not make a project of each.
            with self._opening:
                if self._client is None:
                    transport, warnings = open_transport(".", None)
                    self._client = Client(transport, self._actor, self._timeout)
            refuse_ambiguous_commit(self._client, call.request, call.actor)
            if not self._offers_everything:
                refuse_review_for_a_person(self._client, call.request)
        except SodaError as error:
            return Receipt.of_error(error, call.id, call.request.kind)
        receipt = self._client.send(call.request, id=call.id, actor=call.actor)
        receipt.warnings = warnings + receipt.warnings
        return receipt
