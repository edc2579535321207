"""Serving the tools over standard input and output."""

import os
from typing import Any

import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from soda_state.client.async_client import AsyncClient
from soda_state.client.client import Client
from soda_state.client.transport import open_transport
from soda_state.commands.base import Request
from soda_state.commands.parsing import check_label, parse, suggest
from soda_state.commands.receipt import Receipt
from soda_state.commands.snapshot import ReadSnapshot, Snapshot
from soda_state.errors import Rejected, SodaError
from soda_state.mcp.tools import extra_arguments, offered, tool_for
from soda_state.version import __version__

_INSTRUCTIONS = """\
State that you share with other agents on this repository. You are {actor}. Begin with \
project_snapshot. Claim a task before you work on it, renew the claim before it expires, and \
commit, merge and close when you are done. Act on pending input, then consume it. If you work in a \
worktree, name it in `worktree`. Subagents that share this server must each give an `actor` of \
their own in every call that takes one, or they are handed the same task."""


class Session:
    """One agent's connection. With no actor given, it gets a unique one."""

    def __init__(self, actor: str | None, timeout: float, everything: bool) -> None:
        self._actor = actor or os.environ.get("SODA_ACTOR") or f"mcp-{os.urandom(4).hex()}"
        check_label("actor", self._actor)
        self._timeout = timeout
        self._requests = offered(everything)
        self._client: AsyncClient | None = None

    async def serve(self) -> None:
        server: Server[Any] = Server(
            "soda-state",
            version=__version__,
            instructions=_INSTRUCTIONS.format(actor=self._actor),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        try:
            async with stdio_server() as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            if self._client is not None:
                await self._client.close()

    async def _list_tools(self, ctx: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool_for(*named) for named in self._requests.items()])

    async def _call_tool(
        self, ctx: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        args = dict(params.arguments or {})
        try:
            request = self._request_of(params.name)
            extra = {name: args.pop(name, None) for name in extra_arguments(request)}
            if not isinstance(extra.get("json"), bool | None):
                raise Rejected("invalid", "The argument 'json' must be true or false.")
            receipt = await self._send(
                parse(request.kind, args), extra.get("id"), extra.get("actor")
            )
        except SodaError as error:
            return _answer(Receipt.of_error(error, None, None), as_markdown=False)
        return _answer(receipt, as_markdown=request is ReadSnapshot and not extra["json"])

    def _request_of(self, tool: str) -> type[Request[Any]]:
        if tool in self._requests:
            return self._requests[tool]
        is_hidden = tool in offered(everything=True)
        hint = " `soda-state mcp --all` offers it." if is_hidden else suggest(tool, self._requests)
        raise Rejected("unknown_kind", f"There is no tool {tool[:80]!r}.{hint}")

    async def _send(self, request: Request[Any], id: str | None, actor: str | None) -> Receipt:
        warnings: list[str] = []
        # Not before: a server that is set up for every folder must not make a project of each.
        if self._client is None:
            transport, warnings = open_transport(".", None)
            self._client = AsyncClient(Client(transport, self._actor, self._timeout))
        receipt = await self._client.send(request, id=id, actor=actor)
        receipt.warnings = warnings + receipt.warnings
        return receipt


def _answer(receipt: Receipt, *, as_markdown: bool) -> types.CallToolResult:
    structured = None
    if error := receipt.error:
        text = f"{receipt.status} ({error.code}): {error.message}"
        text += f"\n{_json(error.details)}" if error.details else ""
    elif as_markdown:  # With nothing structured, which some agents would be shown instead.
        text = msgspec.convert(receipt.result, Snapshot).as_text()
    else:
        text, structured = _json(receipt.result), receipt.result
    texts = [text, *(f"warning: {warning}" for warning in receipt.warnings)]
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text) for text in texts],
        structured_content=structured,
        is_error=error is not None,
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
