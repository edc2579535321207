"""How to start each coding agent without a terminal, and how to read what it prints."""

from soda_state.errors import Rejected
from soda_state.fleet.drivers.base import Driver
from soda_state.fleet.drivers.claude import Claude
from soda_state.fleet.drivers.codex import Codex
from soda_state.fleet.drivers.gemini import Gemini
from soda_state.fleet.drivers.opencode import OpenCode

DRIVERS: dict[str, Driver] = {one.name: one for one in (Claude(), Codex(), Gemini(), OpenCode())}


def named(name: str) -> Driver:
    if name not in DRIVERS:
        raise Rejected(
            "invalid",
            f"There is no driver named {name!r}. Choose from {', '.join(DRIVERS)}, "
            "or give your own command after `--`.",
        )
    return DRIVERS[name]
