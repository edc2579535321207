"""One name for an agent in its hooks, its MCP calls and its shell.

The name comes from the session's id, which every hook is given. Only Codex tells its MCP servers
and its shell that id. So a hook also records the name under the agent's process, and the others
look for such a record among their ancestors.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from soda_state.agents.hooks.session import session_name
from soda_state.project.folder import default_home
from soda_state.system import files

if TYPE_CHECKING:
    import psutil

# For a sandboxed shell, which cannot see its ancestors. It is not SODA_ACTOR, which would also
# name any agent that this one starts.
SESSION_VARIABLE = "SODA_SESSION_ACTOR"
SHELL_VARIABLES = (SESSION_VARIABLE, "CLAUDECODE", "CODEX_SESSION_ID", "CURSOR_AGENT", "GEMINI_CLI")
_SHELLS = {"ash", "bash", "dash", "fish", "ksh", "sh", "zsh"}


def in_shell() -> str | None:
    """The name of the agent that ran this command, if one did."""
    if not any(variable in os.environ for variable in SHELL_VARIABLES):
        return None
    return of_caller(os.environ.get("CODEX_SESSION_ID")) or os.environ.get(SESSION_VARIABLE)


def of_caller(codex_session: object = None) -> str | None:
    """The nearest agent above this process. One Codex process may hold many sessions."""
    nearest = _nearest()
    if isinstance(codex_session, str) and (nearest is None or nearest.startswith("codex-")):
        return session_name("codex", codex_session)
    return nearest


def hooks_agent() -> str:
    """The key of a hook's agent, which is the first process above it that is no shell."""
    import psutil

    with suppress(psutil.Error, StopIteration):
        return _key(next(one for one in psutil.Process().parents() if one.name() not in _SHELLS))
    return ""


def record(process: str, name: str) -> None:
    if process:
        _records().mkdir(mode=0o700, exist_ok=True)
        files.replace(_records() / process, name.encode())


def recorded(process: str) -> str | None:
    name = files.read(_records() / process) if process else None
    return name.decode() if name else None


def is_running(process: str) -> bool:
    import psutil

    with suppress(psutil.Error, ValueError):
        found = psutil.Process(int(process.partition("-")[0]))
        return _key(found) == process and found.status() != psutil.STATUS_ZOMBIE
    return False


def forget_ended() -> None:
    import psutil

    for path in _records().glob("[0-9]*-*"):
        if not psutil.pid_exists(int(path.name.partition("-")[0])):
            path.unlink(missing_ok=True)


def _nearest() -> str | None:
    if not os.path.isdir(_records()):
        return None
    import psutil

    with suppress(psutil.Error, OSError):
        for process in psutil.Process().parents():
            if name := recorded(_key(process)):
                return name
    return None


def _records() -> Path:
    return default_home() / "agents" / "processes"


def _key(process: "psutil.Process") -> str:
    """Process ids are used again. Counting from boot keeps a change of the clock out of it."""
    import psutil

    return f"{process.pid}-{process.create_time() - psutil.boot_time():.2f}"
