"""The SDK's transport over standard input and output, with a limit on what one line may hold."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import msgspec
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from soda_state.client.json_lines import Overlong, read_bounded_line
from soda_state.commands.parsing import check_value_count, too_large
from soda_state.errors import Rejected

# Clients put a request's id before its `params`, or after them.
_ID = rb'"id" ?: ?(\d{1,18}|"[\w.:-]{1,100}")'
_ID_AT_START = re.compile(rb'\{(?:"\w+" ?: ?"[^"]*", ?)*' + _ID)
_ID_AT_END = re.compile(_ID + rb'(?:, ?"\w+" ?: ?"[^"]*"){0,2}\}\s*\Z')
_END_BYTES = 300


@asynccontextmanager
async def bounded_stdio() -> AsyncIterator[tuple[Any, Any]]:
    async def lines() -> AsyncIterator[str]:
        while line := await asyncio.to_thread(read_bounded_line, sys.stdin.buffer):
            if isinstance(line, Overlong):
                await outgoing.send(_refusal(line.start, line.end, too_large()))
                continue
            try:
                check_value_count(line)
            except Rejected as error:
                await outgoing.send(_refusal(line, line, error))
            else:
                yield line.decode(errors="replace")

    async with stdio_server(stdin=cast(Any, lines())) as (incoming, outgoing):
        yield incoming, outgoing


def _refusal(start: bytes, end: bytes, error: Rejected) -> SessionMessage:
    found = _ID_AT_START.match(start[:_END_BYTES]) or _ID_AT_END.search(end[-_END_BYTES:])
    id = found and (msgspec.json.decode(found[1]) if found[1][:1] == b'"' else int(found[1]))
    problem = types.ErrorData(
        code=types.INVALID_REQUEST, message=f"rejected ({error.code}): {error.message}"
    )
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=id, error=problem))
