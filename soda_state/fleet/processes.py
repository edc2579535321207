"""An agent's process, which ends with all its children, however the fleet itself ends.

Agents start their tools in process groups of their own, so killing one group is not enough. Each
agent gets a mark in its environment, by which even its orphans can be found.
"""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import BinaryIO

import psutil

_MARK = "SODA_FLEET_SESSION"
_GRACE_SECONDS = 3
# The watchdog reads a pipe from the fleet: first the agent's process id, and then a line that says
# all is over. If the pipe closes before that, the fleet has died, and the watchdog runs this file.
_WATCHDOG = 'read -r leader; read -r _ || exec "$@" $leader'


class Process(asyncio.SubprocessProtocol):
    def __init__(self, on_output: Callable[[int, bytes], None]) -> None:
        self.exited, self.drained = asyncio.Event(), asyncio.Event()
        self._on_output = on_output

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._on_output(fd, data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    @property
    def exit_code(self) -> int:
        code = self.transport.get_returncode()
        return -signal.SIGKILL if code is None else code


@asynccontextmanager
async def running(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bytes,
    on_output: Callable[[int, bytes], None],
    lock: BinaryIO,
    stop_signal: signal.Signals = signal.SIGTERM,
) -> AsyncIterator[Process]:
    """After this block nothing of the program runs. Until then `lock` is held, even if we die."""
    mark = os.urandom(8).hex()
    watchdog = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG, "watchdog", sys.executable, "-P", __file__, mark),
        # With TMOUT set, bash would give up reading.
        env={name: value for name, value in os.environ.items() if name != "TMOUT"},
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )
    assert watchdog.stdin
    try:
        transport, process = await asyncio.get_running_loop().subprocess_exec(
            lambda: Process(on_output),
            *argv,
            cwd=cwd,
            env={**env, _MARK: mark},
            start_new_session=True,
        )
        watchdog.stdin.write(b"%d\n" % transport.get_pid())
        prompt = transport.get_pipe_transport(0)
        assert isinstance(prompt, asyncio.WriteTransport)
        prompt.write(stdin)
        prompt.close()
        try:
            yield process
        finally:
            await _stop(process, mark, stop_signal)
            watchdog.stdin.write(b"over\n")
    finally:
        watchdog.stdin.close()
        await watchdog.wait()


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event was set in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def _stop(process: Process, mark: str, stop_signal: signal.Signals) -> None:
    leader, family = process.transport.get_pid(), set[psutil.Process]()
    if not process.exited.is_set():
        family = await asyncio.to_thread(_family, mark, leader)
        _send(family, stop_signal)
        await wait_for(process.exited, _GRACE_SECONDS)
    await asyncio.to_thread(_kill, mark, leader, family)
    await wait_for(process.drained, _GRACE_SECONDS)
    process.transport.close()


def _kill(mark: str, leader: int | None, known: set[psutil.Process]) -> None:
    """A process may fork while it is being found, so this looks again until it finds no new one."""
    killed = set[psutil.Process]()
    while found := (known | _family(mark, leader)) - killed:
        _send(found, signal.SIGKILL)
        killed |= found


def _family(mark: str, leader: int | None) -> set[psutil.Process]:
    """The processes that have the mark or are in the leader's session, and all under them."""
    family = set[psutil.Process]()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_ours = os.getsid(pid) == leader or process.environ().get(_MARK) == mark
            if is_ours and process not in family:
                family.update([process], process.children(recursive=True))
    return family


def _send(processes: set[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


if __name__ == "__main__":
    _kill(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None, set())
