"""Taking secrets out of what a program prints, before it is stored or shown.

A secret is the value of a variable whose name says so, or text with the shape of a well-known key.
This guards against accidents. A program that encodes a secret first is not stopped.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

MASK = b"[redacted]"
LONGEST_SECRET_BYTES = 16 << 10

_SHORTEST_VALUE = 6  # Masking shorter values, such as "true", would garble ordinary output.
_SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(KEY|TOKEN)S?(_|\d|$)"
    r"|(^|_)(AUTH|AUTHORIZATION|COOKIE|DSN|PASS|PAT|WEBHOOK)(_|$)|_PWD$|NOTIFY_URL$",
    re.IGNORECASE,
)
# These variables name a secret's place, or a setting of git's, and hold no secret themselves.
_HARMLESS_NAME = re.compile(r"_(DIR|FILE|PATH|SOCK)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *(?:"([^"]*)"|'([^']*)'|(\S+))""", re.M)
# In a pattern with a group, only the group is masked.
_SHAPES = (
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----([\w+/=\\\s]{1,16000})",
    rb"://([\w-]{20,200}+(?::[^\s/@]{0,2000})?)@",  # Forges take a token in place of a user.
    rb"://[^\s/:@]{0,200}:([^\s/@]{1,2000})@",
    rb"(?i:authorization)[\"']?: [\"']?(?i:basic|bearer|token) ([\w.~+/=-]{8,})",
    rb"\b(?:sk-|[rs]k_live_|gh[opsur]_|github_pat_|glpat-|xox[abprs]-|pypi-AgE|AIza)[\w-]{20,}",
    rb"\b(?:npm|hf)_[A-Za-z0-9]{30,}",
    rb"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    rb"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",
)


class Redactor:
    """`variables` are names with their values, as from `os.environ.items()`."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        secrets = {secret for _, secret in secrets_in(variables)}
        # The longest come first, so that a secret that starts with another is masked whole.
        values = sorted((one for one in secrets if len(one) >= _SHORTEST_VALUE), key=len)[::-1]
        patterns = [*(re.escape(os.fsencode(value)) for value in values), *_SHAPES]
        self._pattern = re.compile(b"|".join(patterns))

    @classmethod
    def for_programs_in(cls, *folders: Path) -> "Redactor":
        return cls(variables_for_programs_in(*folders))

    def redact(self, text: bytes) -> bytes:
        return self._pattern.sub(_masked, text)

    def redact_str(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def split(self, text: bytes) -> tuple[bytes, bytes]:
        """For a stream: a start that can be redacted now, and a rest that must wait for more.

        The rest is the unfinished line, since that may end in half of a secret.
        """
        cut = max(text.rfind(b"\n") + 1, len(text) - LONGEST_SECRET_BYTES)
        for found in self._pattern.finditer(text):
            if found.start() < cut <= found.end():
                cut = found.start()
        return text[:cut], text[cut:]


def secrets_in(variables: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Each secret, after the name of its variable. One of several lines is given line by line."""
    for name, value in variables:
        yield from ((name, password) for password in _URL_PASSWORD.findall(value))
        if _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name):
            yield from ((name, line.strip()) for line in value.splitlines())


def variables_for_programs_in(*folders: Path) -> list[tuple[str, str]]:
    """This process's variables, and those of the folders' `.env` files."""
    in_files = (one for folder in folders for one in variables_in_env_files(folder))
    return [*os.environ.items(), *in_files]


def variables_in_env_files(folder: Path) -> list[tuple[str, str]]:
    """What the folder's `.env` files set, since programs load those by themselves."""
    found = []
    for path in folder.glob(".env*"):
        if path.is_file() and os.access(path, os.R_OK) and not _is_example(path):
            for name, *forms in _ASSIGNMENT.findall(path.read_text("utf-8-sig", "replace")):
                found.append((name, "".join(forms)))
    return found


def _is_example(path: Path) -> bool:
    return path.suffix in (".example", ".sample", ".template")


def _masked(found: re.Match[bytes]) -> bytes:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
