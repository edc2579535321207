"""The tokens: where they come from, and what each may do."""

import os
import re
import secrets
from enum import Enum, auto
from pathlib import Path

from soda_state.errors import Failed, Rejected
from soda_state.system import files

FULL_VARIABLE, INPUT_VARIABLE = "SODA_WEB_TOKEN", "SODA_WEB_INPUT_TOKEN"


class Access(Enum):
    FULL = auto()
    INPUT_ONLY = auto()


class Tokens:
    """`file` is where the full token is kept, unless the environment gave it."""

    def __init__(self, home: Path) -> None:
        given = _take_from_environment(FULL_VARIABLE)
        self.file = None if given else home / "web-token"
        self.full = given or _read_or_create(home / "web-token")
        self._input_only = _take_from_environment(INPUT_VARIABLE)
        if self._input_only == self.full:
            raise Rejected(
                "invalid", f"{INPUT_VARIABLE} is the same as the full token. Choose another."
            )

    def access_of(self, authorization: str) -> Access:
        """What the sender of this `Authorization` header may do."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() == "bearer":
            for token, access in ((self.full, Access.FULL), (self._input_only, Access.INPUT_ONLY)):
                if token and secrets.compare_digest(given.strip().encode(), token.encode()):
                    return access
        raise Rejected(
            "unauthorized",
            "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`, with "
            f"the server's {FULL_VARIABLE} or the content of web-token in its SODA_HOME.",
        )


def input_only() -> Rejected:
    return Rejected(
        "forbidden", "This token can only add input and answer questions. Use the full token."
    )


def _take_from_environment(name: str) -> str | None:
    # Removed, because with no worker this process runs git, and hooks would inherit it.
    token = os.environ.pop(name, "").strip()
    return _checked(token, name) if token else None


def _read_or_create(path: Path) -> str:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.locked(path) as lock:
            os.fchmod(lock.fd, 0o600)
            token = files.decode(path.read_bytes(), "replace").strip()
            if not token:
                token = secrets.token_urlsafe(32)
                path.write_text(f"{token}\n")
                files.sync(lock.fd)
    except OSError as error:
        raise Failed(
            "io_error", f"The token cannot be kept: {error}. Fix that, or set {FULL_VARIABLE}."
        ) from error
    return _checked(token, f"{path}, a UTF-8 file,")


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise Rejected(
            "invalid", f"The token in {source} must be printable ASCII without spaces. Replace it."
        )
    return token
