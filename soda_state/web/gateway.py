"""The server's clients for one project."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import msgspec

from soda_state.client.async_client import AsyncClient
from soda_state.client.client import Client
from soda_state.client.local import LocalTransport
from soda_state.client.remote_callers import RemoteCallers
from soda_state.client.transport import still_queued
from soda_state.commands.base import MAX_SECONDS, Query, R, WaitingQuery
from soda_state.commands.journal import RetryCommand, WaitForQueue
from soda_state.commands.receipt import Receipt, unwrap
from soda_state.project.folder import Project
from soda_state.queue import preparations
from soda_state.queue.message import seal
from soda_state.web.change_notifier import ChangeNotifier
from soda_state.web.requests import Submission

_RECORD_POLL_SECONDS = 0.05


class Gateway:
    """A client each for queries, submits and calls.

    With a shared one, a stalled writer would stall the page too: calls would hold all its threads,
    and every caller's queries would wait for every other's submits.
    """

    def __init__(self, project: Project) -> None:
        self.project_id, self._project = project.id, project
        self.notifier = ChangeNotifier(project)
        self._callers = RemoteCallers(project)
        self._closed, self._has_backlog = asyncio.Event(), asyncio.Event()
        self._applying: asyncio.Task[None] | None = None
        self._queries, self._submits, self._calls = (
            AsyncClient(Client(LocalTransport(project, None, remote=True))) for _ in range(3)
        )

    async def send(
        self, submission: Submission, caller_left: Callable[[], Awaitable[bool]]
    ) -> Receipt:
        request = submission.request
        if submission.wait and self._callers.takes(request.kind):
            return await self._call_in_child(submission)
        if not isinstance(request, WaitingQuery):
            receipt = await self._send(submission)
            leaves_work = receipt.status == "queued" or isinstance(request, RetryCommand)
            if submission.wait and leaves_work:
                self._has_backlog.set()
                self._applying = self._applying or asyncio.create_task(self._apply_backlog())
            return receipt
        # Polled with no wait of its own, so that waiting holds no thread.
        poll = submission._replace(request=msgspec.structs.replace(request, wait_seconds=0))
        async with aclosing(self.notifier.changes(request.wait_limit_seconds())) as changes:
            async for _ in changes:
                receipt = await self._send(poll)
                is_over = receipt.error or request.is_satisfied(unwrap(receipt, request))
                if is_over or await caller_left():
                    break
        return receipt

    async def ask(self, query: Query[R]) -> R:
        return unwrap(await self._queries.send(query), query)

    async def close(self) -> None:
        """Ends every wait. Commands that were accepted stay queued."""
        self._closed.set()
        if self._applying:
            self._applying.cancel()
        for client in (self._queries, self._submits, self._calls):
            await client.close()
        self.notifier.stop()

    async def _apply_backlog(self) -> None:
        """With no worker, a command that outlasts its request has nobody else to apply it."""
        while await self._has_backlog.wait() and not self._closed.is_set():
            self._has_backlog.clear()
            await self._submits.send(WaitForQueue(MAX_SECONDS))

    async def _call_in_child(self, submission: Submission) -> Receipt:
        envelope = seal(submission.request, submission.id, submission.actor)
        result = asyncio.wrap_future(self._callers.start(envelope))
        closed = asyncio.create_task(self._closed.wait())
        waits: list[asyncio.Future[Any]] = [result, closed]
        try:
            await asyncio.wait(
                waits, timeout=submission.timeout_seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            closed.cancel()
        # A 202 promises a receipt, so it waits until the child's record of the command is on disk.
        while not (
            result.done() or await asyncio.to_thread(preparations.sync, self._project, envelope.id)
        ):
            await asyncio.wait([result], timeout=_RECORD_POLL_SECONDS)
        # Cancelling ends only this request's wait. The child process goes on with the command.
        if result.cancel():
            error = still_queued(envelope.id, "The server is running it.")
            return Receipt.of_error(error, envelope.id, envelope.kind)
        return result.result()

    async def _send(self, submission: Submission) -> Receipt:
        request, id, actor, wait, timeout_seconds = submission
        for_commands = self._calls if wait else self._submits
        client = self._queries if isinstance(request, Query) else for_commands
        return await client.send(request, id=id, actor=actor, wait=wait, timeout=timeout_seconds)
