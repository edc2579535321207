"""The client for asyncio. Cancelling a wait does not take the command back."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

from soda_state.client.blocking import DEFAULT_TIMEOUT_SECONDS, Client, Ticket
from soda_state.commands.base import Command, R, Request
from soda_state.commands.receipt import Receipt

T = TypeVar("T")

# Threads of our own: asyncio's few could all be taken by agents that wait for input.
_MAX_THREADS = 64


class AsyncClient:
    """`Client`, with methods to await: `async with AsyncClient.open(".") as soda`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._threads: dict[int, ThreadPoolExecutor] = {}  # By process, since a fork has none.

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] = ".",
        *,
        actor: str | None = None,
        home: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Self:
        return cls(Client.open(path, actor=actor, home=home, timeout=timeout))

    @property
    def project_id(self) -> str:
        return self._client.project_id

    async def submit(
        self, command: Command[R], *, id: str | None = None, actor: str | None = None
    ) -> "AsyncTicket[R]":
        ticket = await self._run(lambda: self._client.submit(command, id=id, actor=actor))
        return AsyncTicket(self, ticket)

    async def call(
        self,
        request: Request[R],
        *,
        id: str | None = None,
        actor: str | None = None,
        timeout: float | None = None,
    ) -> R:
        return await self._run(
            lambda: self._client.call(request, id=id, actor=actor, timeout=timeout)
        )

    async def send(
        self,
        request: Request[Any],
        *,
        id: str | None = None,
        actor: str | None = None,
        timeout: float | None = None,
        wait: bool = True,
    ) -> Receipt:
        return await self._run(
            lambda: self._client.send(request, id=id, actor=actor, timeout=timeout, wait=wait)
        )

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)
        if threads := self._threads.pop(os.getpid(), None):
            threads.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, work: Callable[[], T]) -> T:
        process = os.getpid()
        if process not in self._threads:
            self._threads[process] = ThreadPoolExecutor(_MAX_THREADS, "soda-state")
        return await asyncio.wrap_future(self._threads[process].submit(work))


class AsyncTicket(Generic[R]):
    """`Ticket`, with methods to await."""

    def __init__(self, client: AsyncClient, ticket: Ticket[R]) -> None:
        self.id = ticket.id
        self._client, self._ticket = client, ticket

    async def result(self, timeout: float | None = None) -> R:
        return await self._client._run(lambda: self._ticket.result(timeout))

    async def receipt(self, timeout: float | None = None) -> Receipt:
        return await self._client._run(lambda: self._ticket.receipt(timeout))
