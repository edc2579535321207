"""Keeping other sites out: no foreign `Host` or `Origin` gets in, and no foreign code runs."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from soda_state.errors import Rejected
from soda_state.log import Log
from soda_state.web.responses import refusal

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def host_name(address: str) -> str | None:
    """The name in `name`, `name:port`, `[::1]:port`, a bare IPv6 address or a URL."""
    if "//" not in address:
        is_bare_ipv6 = address.count(":") > 1 and "[" not in address
        address = f"//[{address}]" if is_bare_ipv6 else f"//{address}"
    with suppress(ValueError):
        return urlsplit(address).hostname
    return None


class SecurityMiddleware:
    """`allowed` are the names under which a proxy or another machine reaches us."""

    def __init__(self, app: ASGIApp, log: Log, *, host: str, allowed: Iterable[str]) -> None:
        self._app, self._log = app, log
        self._allowed = {_allowed_name(name) for name in allowed}
        self._names = {*self._allowed, *_LOOPBACK, host.lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        try:
            self._check(Headers(scope=scope), own_address=scope["server"][0])
        except Rejected as error:
            app = refusal(Request(scope), error, self._log)
        await app(scope, receive, send_with_headers)

    def _check(self, headers: Headers, own_address: str) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if host_name(host) not in {*self._names, own_address}:
            raise Rejected(
                "forbidden",
                f"This server does not answer to the host {host[:200]!r}. If it should, start it "
                "with --allow-host and that name.",
            )
        is_own = origin is None or origin.lower() in (f"http://{host}", f"https://{host}")
        if not is_own and host_name(origin or "") not in self._allowed.difference(_LOOPBACK):
            raise Rejected(
                "forbidden",
                "Pages of other sites may not use this server. Behind a proxy, start it with "
                "--allow-host and the proxy's name.",
            )


def _allowed_name(given: str) -> str:
    name = host_name(given.strip())
    if not name or not name.isascii() or any(mark in name for mark in "*, "):
        raise Rejected(
            "invalid", f"--allow-host takes one exact name, such as soda.example, not {given!r}."
        )
    return name
