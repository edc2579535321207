"""Running the server: its socket, its log, and a prompt stop."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import uvicorn

from soda_state.errors import Failed
from soda_state.log import Log
from soda_state.web.app import create_app
from soda_state.web.projects import Projects
from soda_state.web.security import SecurityMiddleware
from soda_state.web.tokens import FULL_VARIABLE, Tokens

_GRACE_SECONDS = 3  # For a caller that has stopped reading, or stopped sending.


def serve(home: Path, log: Log, *, host: str, port: int, allowed_hosts: Iterable[str]) -> None:
    """Serve until SIGTERM or SIGINT."""
    tokens, projects = Tokens(home), Projects(home)
    app = SecurityMiddleware(
        create_app(projects, tokens, log), log, host=host, allowed=allowed_hosts
    )
    logging.getLogger().addHandler(_LibraryLog(log))
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # It would show a token that somebody put in a URL.
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config, projects)
    # Uvicorn repeats a signal once it has stopped, which by default would end us with an error.
    signal.signal(signal.SIGTERM, server.handle_exit)
    signal.signal(signal.SIGINT, server.handle_exit)
    with _listen(host, port) as listener:
        url = _url_of(listener)
        _print_link(url, tokens)
        log.info("web.started", url=url, pid=os.getpid(), home=str(home))
        server.run([listener])
    log.info("web.stopped", pid=os.getpid())


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, projects: Projects) -> None:
        super().__init__(config)
        self._projects = projects

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Uvicorn waits for every response to end, so streams and waits must be ended first."""
        await self._projects.close()
        await super().shutdown(sockets)


class _LibraryLog(logging.Handler):
    """The warnings of uvicorn and asyncio, in our log's format."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.WARNING)
        self._log = log
        self.addFilter(lambda record: record.name != "soda_state")

    def emit(self, record: logging.LogRecord) -> None:
        self._log.warning("web.problem", detail=self.format(record))


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda one: one[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise Failed(
            "io_error",
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.",
        ) from error
    # Connections inherit this. Without it, each response waits 40 ms between its head and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_of(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _print_link(url: str, tokens: Tokens) -> None:
    """Only a terminal is shown the token: a pipe is somebody's log, as under compose."""
    if tokens.file and sys.stdout and sys.stdout.isatty():
        print(f"Open {url}/#token={quote(tokens.full, safe='')}", flush=True)
    else:
        print(f"Open {url}/ and give it the token in {tokens.file or FULL_VARIABLE}", flush=True)
