"""Keeping the text of agents and strangers from acting on a forge, or from passing for ours."""

import re

from soda_state.system.terminal import harmless

_MAX_LINE_CHARACTERS = 200
_MAX_QUOTED_CHARACTERS = 20_000

# These are the default keywords of GitHub, Gitea and GitLab, with each way to name an issue.
_CLOSING = re.compile(
    r"(?<![a-z])((?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|(?:implement|reopen)(?:s|ed|ing)?)"
    r"([\s:]*+)((?:issues? ++)?"
    r"(?:[\w./-]{0,200}+[#!]|gh-|https?://\S{1,500}/(?:issues|pulls?|work_items)/)\d++)",
    re.IGNORECASE,
)
# An address has a word before its @, and a package's scope has a slash after it.
_MENTION = re.compile(r"(?<![a-z0-9])@(?=[a-z0-9][\w-]*+(?!/))", re.IGNORECASE)


def defused(text: str) -> str:
    """Plain text, such as a commit's message, that closes no issue and mentions nobody."""
    return _MENTION.sub("@ ", _CLOSING.sub(r"\1\2(see \3)", text))


def one_line(text: str, limit: int = _MAX_LINE_CHARACTERS) -> str:
    return defused(_shortened(harmless(" ".join(text.split())), limit))


def code_span(text: str, limit: int = _MAX_LINE_CHARACTERS) -> str:
    """Markdown that shows the text as it is. It is defused too, as a squash may commit it."""
    line = one_line(text, limit)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def quoted(text: str) -> str:
    """Every line is marked, so that the text cannot end its own quotation."""
    lines = _shortened(harmless(text).strip(), _MAX_QUOTED_CHARACTERS).splitlines()
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
