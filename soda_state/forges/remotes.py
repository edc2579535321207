"""From a git remote to its forge: where that is, which kind it is, and which token is for it."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from soda_state.core.preparation import PreparationContext
from soda_state.errors import Failed, Rejected
from soda_state.git.checkout import Checkout
from soda_state.git.runner import CallerRunner
from soda_state.system import processes

if TYPE_CHECKING:
    from soda_state.forges.api import Api, Token
    from soda_state.forges.base import Forge

_GITHUB = "https://github.com"
_SCP_FORM = re.compile(r"((?:[^@/:]+@)?(?:\[[^]/]+\]|[^/:]+)):(?!//|:)(.+)")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


class Address(NamedTuple):
    """`server` is a forge's front page, and `name` is OWNER/REPOSITORY."""

    server: str
    name: str
    is_guess: bool = False  # The remote is reached by SSH, and may have no web server at all.


@contextmanager
def forge_of(
    repository: CallerRunner, remote: str, *, needs_token: bool
) -> "Iterator[Forge | None]":
    """None for a remote that is on no forge that we know. A path needs no extra and no network."""
    found = repository.ask("remote", "get-url", "--push", "--", remote)
    if found.status:
        raise Rejected("not_found", f"There is no remote {remote!r:.100}. See `git remote -v`.")
    url = os.fsdecode(found.stdout).strip()
    if (address := address_of(repository, url)) is None:
        yield None
        return
    from soda_state.forges.api import Api, new_client
    from soda_state.forges.gitea import Gitea
    from soda_state.forges.github import GitHub

    with new_client() as client:
        connect = partial(Api, client, partial(_wait, repository.ctx))
        if (api_url := _find_api(repository, connect, address)) is None:
            yield None
            return
        token = token_for(repository, address, url)
        if token is None and needs_token:
            variables = f"SODA_FORGE_TOKEN with SODA_FORGE_URL={address.server}"
            raise Failed(
                "unauthorized",
                f"There is no token for {address.server}. Set "
                f"{'GH_TOKEN' if address.server == _GITHUB else variables}, or store one with "
                "git's credential helper.",
            )
        kind = Gitea if api_url.endswith("/api/v1") else GitHub
        yield kind(connect(api_url, token), address.name, token)


def address_of(repository: Checkout, url: str) -> Address | None:
    if scp := _SCP_FORM.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    if (parts := _split(url)) is None:
        return None
    *prefix, owner, name = ["", "", *filter(None, parts.path.split("/"))]
    name = unquote(f"{owner}/{name.removesuffix('.git')}")
    if owner and parts.scheme in _DEFAULT_PORTS:
        return Address("/".join([_origin(parts), *filter(None, prefix)]), name)
    if not owner or parts.scheme != "ssh" or any(prefix):
        return None
    host = _real_host(repository, parts.hostname or "")
    if (named := _server_in("SODA_FORGE_URL")) and urlsplit(named).hostname == host:
        return Address(named, name)
    if host in ("github.com", "ssh.github.com"):
        return Address(_GITHUB, name)
    return Address(f"https://[{host}]" if ":" in host else f"https://{host}", name, is_guess=True)


def token_for(repository: Checkout, address: Address, remote_url: str) -> "Token | None":
    """Each variable is for one server. Git's helpers keep their own credentials by host."""
    from soda_state.forges.api import Token

    servers = {
        "SODA_FORGE_TOKEN": _server_in("SODA_FORGE_URL"),
        "GH_TOKEN": _GITHUB,
        "GITHUB_TOKEN": _server_in("GITHUB_SERVER_URL") or _GITHUB,
    }
    for variable, server in servers.items():
        if server == address.server and (secret := os.environ.get(variable, "").strip()):
            return Token(secret, variable)
    url = remote_url if remote_url.startswith("http") else f"{address.server}/{address.name}"
    env = processes.forge_tokens() | _NO_PROMPTS
    filled = repository.ask("credential", "fill", stdin=os.fsencode(f"url={url}\n"), env=env)
    lines = filled.stdout.decode(errors="replace").splitlines()
    fields = {name: value for name, _, value in (line.partition("=") for line in lines)}
    if password := fields.get("password"):
        return Token(password, "git's credentials", fields.get("username", ""))
    return None


def _find_api(
    repository: Checkout, connect: "Callable[[str], Api]", address: Address
) -> str | None:
    """A server that we do not know by its name is asked what it is, with no token."""
    server = address.server
    if server == _GITHUB or server.endswith(".ghe.com"):
        return server.replace("://", "://api.", 1)
    try:
        version = connect(server).ask("GET", "api/v1/version")
        # A Gitea that shows nothing to strangers still links to its API's documentation.
        if re.match(rb'\s*\{\s*"(version"|message".*/api/swagger")', version.content):
            return f"{server}/api/v1"
        if "x-github-enterprise-version" in connect(server).ask("GET", "api/v3/meta").headers:
            return f"{server}/api/v3"
    except Failed as error:
        if not address.is_guess:
            raise
        repository.ctx.warn(
            f"{error} Set SODA_FORGE_URL if it is elsewhere, or give --no-pull-request."
        )
    return None


def _wait(ctx: PreparationContext, seconds: float) -> None:
    """Unlike a sleep, this ends when the client is closed, or at a timeout that was named."""
    ctx.report(f"Waiting {seconds:.0f} s to try the forge again", is_delay=True)
    for _ in range(math.ceil(seconds)):
        ctx.restart_wait()
        ctx.wait_until(lambda: None, 1)


def _real_host(repository: Checkout, alias: str) -> str:
    """`ssh -G` prints its settings for a host, such as `github-work`, and connects to nothing."""
    with suppress(Failed):
        settings = processes.run(
            ["ssh", "-G", "--", alias], cwd=repository.path, timeout_seconds=10
        )
        if found := re.search(rb"^hostname ([\w.:-]+)$", settings.stdout, re.MULTILINE):
            return found[1].decode().lower()
    return alias


def _server_in(variable: str) -> str | None:
    if not (value := os.environ.get(variable, "").strip()):
        return None
    parts = _split(value if "://" in value else f"https://{value}")
    if parts is None or parts.scheme not in _DEFAULT_PORTS:
        raise Rejected("invalid", f"{variable} must be a URL, such as https://git.example.com.")
    return _origin(parts) + parts.path.rstrip("/")


def _split(url: str) -> SplitResult | None:
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname and parts.port != 0:
            return parts
    return None


def _origin(url: SplitResult) -> str:
    """Without the user and the password that a remote's URL may hold."""
    host = url.netloc.rpartition("@")[2].lower().removesuffix(f":{_DEFAULT_PORTS[url.scheme]}")
    return f"{url.scheme}://{'github.com' if host == 'www.github.com' else host}"
