"""The client for asyncio. Cancelling a wait does not take the command back."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from soda_state.client.client import DEFAULT_TIMEOUT_SECONDS, Client, Ticket
from soda_state.commands.base import Command, R, Request
from soda_state.commands.receipt import Receipt
from soda_state.project.slots import SlotBoard

if TYPE_CHECKING:
    from soda_state.client.remote_clone import Clone

T = TypeVar("T")

# Threads of our own: asyncio's few could all be taken by agents that wait for input.
_MAX_THREADS = 64


class AsyncClient:
    """`Client`, with methods to await: `async with AsyncClient.open(".") as soda`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # By process id, as a fork inherits no threads, and by size.
        self._threads: dict[tuple[int, int], ThreadPoolExecutor] = {}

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

    @property
    def actor(self) -> str | None:
        return self._client.actor

    @property
    def timeout(self) -> float:
        return self._client.timeout

    async def submit(
        self, command: Command[R], *, id: str | None = None, actor: str | None = None
    ) -> "AsyncTicket[R]":
        """Submits that run side by side are queued in the order in which they began."""
        ticket = await self._run(lambda: self._client.submit(command, id=id, actor=actor), 1)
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

    def slot_board(self) -> SlotBoard:
        return self._client.slot_board()

    async def clone(self) -> "Clone | None":
        return await self._run(self._client.clone)

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)
        for size in (1, _MAX_THREADS):
            if threads := self._threads.pop((os.getpid(), size), None):
                threads.shutdown(wait=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, work: Callable[[], T], threads: int = _MAX_THREADS) -> T:
        pool = os.getpid(), threads
        if pool not in self._threads:
            self._threads[pool] = ThreadPoolExecutor(threads, "soda-state")
        return await asyncio.wrap_future(self._threads[pool].submit(work))


class AsyncTicket(Generic[R]):
    """`Ticket`, with methods to await."""

    def __init__(self, client: AsyncClient, ticket: Ticket[R]) -> None:
        self.id = ticket.id
        self._client, self._ticket = client, ticket

    async def result(self, timeout: float | None = None) -> R:
        return await self._client._run(lambda: self._ticket.result(timeout))

    async def receipt(self, timeout: float | None = None) -> Receipt:
        return await self._client._run(lambda: self._ticket.receipt(timeout))
