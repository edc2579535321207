"""What the supervisor needs to know of an agent's program.

A driver itself starts no process and writes no file. It says how to start a session, and reads
what the session prints.
"""

import re
import signal
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Outcome = Literal["done", "crash", "quota", "outage", "bad_login"]

SERVER = "soda-state"
# Without -P, a `soda_state` folder in the agent's worktree would be imported in place of ours.
SERVER_COMMAND = (sys.executable, "-P", "-m", "soda_state", "mcp")

_PLAIN_COMMAND = re.compile(r"[\w./:=@+ -]+")
_ACTIVITY_CHARS = 200
_TAIL_LINES = 20
_TAIL_LINE_CHARS = 1000


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # Those read from a cache are included.
    output_tokens: int = 0  # Those spent on reasoning are included.
    dollars: float | None = None  # None means that the program has not said.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        known = [one for one in (self.dollars, other.dollars) if one is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(known) if known else None,
        )


@dataclass(frozen=True)
class Resume:
    session_id: str
    totals: Usage = Usage()  # The sum of `Reader.usage` over the session's earlier processes.


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What one process of an agent is to do."""

    prompt: str
    actor: str
    task_id: str
    worktree: Path
    scratch: Path  # A private folder outside the worktree, which lasts as long as the process.
    check: str | None = None  # The shell command that a landing must pass.
    resume: Resume | None = None
    dollars_left: float | None = None
    skip_approvals: bool = False
    extra_args: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    """The supervisor calls `write_files`, then runs `argv` in the worktree.

    It adds `env` to its own environment, and closes standard input after writing `stdin`.
    """

    argv: tuple[str, ...]
    env: Mapping[str, str]
    stdin: str
    files: Mapping[Path, str] = field(default_factory=dict)  # All are in the scratch folder.
    links: Mapping[Path, Path] = field(default_factory=dict)  # From there, to a file or a folder.
    folders: tuple[Path, ...] = ()  # These are made if they are missing.

    def write_files(self) -> None:
        for folder in (*self.folders, *(path.parent for path in (*self.files, *self.links))):
            folder.mkdir(parents=True, exist_ok=True)
        for path, text in self.files.items():
            path.write_text(text, encoding="utf-8")
        for path, target in self.links.items():
            path.symlink_to(target)


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    last_words: str  # The agent's closing message, or else the error.
    resets_at: float | None = None  # When a quota is lifted, in seconds since the epoch.


class Reader(ABC):
    """Follows one process. Its attributes are current after each line."""

    def __init__(self) -> None:
        self.session_id: str | None = None  # With none, the session cannot be resumed.
        self.activity = ""  # One line of the agent's own text, which is not yet safe to print.
        self.usage = Usage()  # This process's share alone.
        # A program may sleep through a quota without exiting. Once this is true, the supervisor
        # kills the process and calls `end`.
        self.should_stop = False
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)

    @abstractmethod
    def feed(self, line: str) -> None:
        """Take a line of standard output or standard error. No line makes this raise."""

    @abstractmethod
    def end(self, exit_code: int) -> Ending:
        """Judge the process after its last line. A signal gives a negative `exit_code`."""

    def _show(self, activity: str) -> None:
        self.activity = " ".join(activity[:_ACTIVITY_CHARS].split()) or self.activity

    def _keep(self, line: str) -> None:
        if line.strip():
            self._tail.append(line.rstrip()[:_TAIL_LINE_CHARS])

    def _last_lines(self) -> str:
        return "\n".join(self._tail)


class Driver(ABC):
    name: str  # A quota pauses every slot whose driver has this name.
    program: str  # What must be installed.
    reports_dollars: bool
    reports_tokens: bool = True
    stop_signal = signal.SIGTERM  # It is sent a few seconds before SIGKILL.

    @abstractmethod
    def launch(self, brief: Brief) -> Launch: ...

    @abstractmethod
    def permissions(self, brief: Brief) -> str:
        """One sentence on what the agent may do."""

    @abstractmethod
    def reader(self, brief: Brief) -> Reader: ...


def identity(brief: Brief) -> dict[str, str]:
    """The variables by which our commands and our MCP server know who is calling."""
    return {"SODA_ACTOR": brief.actor, "SODA_TASK_ID": brief.task_id}


def check_commands(brief: Brief) -> list[str]:
    """The check's commands that an agent may run in its own shell, with any further arguments.

    Quotes, wildcards and the like mean other things in each agent's rules, and could allow too
    much. A check that has any is left to our `project_check` tool.
    """
    commands = [command.strip() for command in (brief.check or "").split("&&")]
    return commands if all(map(_PLAIN_COMMAND.fullmatch, commands)) else []


def may_run(brief: Brief) -> str:
    """The words for `permissions`, where the agent's shell is held to `check_commands`."""
    commands = " and ".join(f"`{command}`" for command in check_commands(brief))
    return f"edit its worktree, use soda-state's tools and run {commands or 'the check with them'}"
