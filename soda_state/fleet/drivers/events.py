"""What the readers of JSON Lines have in common."""

import json
import math
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from soda_state.fleet.drivers.base import Ending, Outcome, Reader

Event = dict[str, Any]

# These are what a line raises if it is not JSON, or not of the shape that a reader expects.
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

# An id goes into the next command line, where it must not pass for an option.
_SESSION_ID = re.compile(r"\w[\w-]{0,99}")


class EventReader(Reader):
    """A session is done only if its closing event and its exit code both say so."""

    def __init__(self) -> None:
        super().__init__()
        self._is_finished = False
        self._said = ""
        self._failure: Ending | None = None
        self._log: SessionLog | None = None

    def feed(self, line: str) -> None:
        try:
            if line.startswith("{"):
                self._take(json.loads(line))
            else:
                self._keep(line)
                self._take_text(line)
        except _UNREADABLE:
            return
        if self._log:
            self._log.catch_up()

    def end(self, exit_code: int) -> Ending:
        if self._log:
            self._log.catch_up()
        if self._is_finished and exit_code == 0 and not self.should_stop:
            return Ending("done", self._said)
        return self._failure or Ending("crash", self._said or self._last_lines())

    @abstractmethod
    def _take(self, event: Event) -> None: ...

    def _take_text(self, line: str) -> None:
        """Take a line that is no event, such as one of standard error."""

    def _identify(self, session_id: str) -> None:
        if _SESSION_ID.fullmatch(session_id):
            self.session_id = session_id

    def _say(self, words: str) -> None:
        if words.strip():
            self._said = words
            self._show(words)

    def _show_call(self, tool: str, arguments: Event) -> None:
        subjects = (arguments.get(key) for key in ("command", "file_path", "filePath", "pattern"))
        self._show(f"{tool} {next(filter(None, subjects), '')}")

    def _fail(self, outcome: Outcome, message: str, resets_at: float | None = None) -> None:
        if not self.should_stop:  # What a program says on being stopped is not the cause.
            self._show(message)
            self._failure = Ending(outcome, message, resets_at)

    def _stop(self, outcome: Outcome, message: str) -> None:
        """Have a program stopped that would go on waiting, so that another may take its work."""
        self._fail(outcome, message)
        self.should_stop = True


class SessionLog:
    """Follows the file in which a program keeps a session, for usage that it does not print."""

    def __init__(self, folder: Path, pattern: str, take: Callable[[Event], None]) -> None:
        self._folder = folder
        self._pattern = pattern
        self._take = take
        self._offsets: dict[Path, int] = {}

    def catch_up(self) -> None:
        with suppress(OSError):
            self._offsets = self._offsets or dict.fromkeys(self._folder.glob(self._pattern), 0)
            for path, offset in self._offsets.items():
                with path.open("rb") as file:
                    file.seek(offset)
                    # A line with no end is still being written, and is read the next time.
                    while (line := file.readline()).endswith(b"\n"):
                        self._offsets[path] += len(line)
                        with suppress(*_UNREADABLE):
                            self._take(json.loads(line))


def outcome_of(http_status: int) -> Outcome:
    if http_status in (402, 429):
        return "quota"
    if http_status in (401, 403):
        return "bad_login"
    return "outage" if http_status == 408 or http_status >= 500 else "crash"


def count(fields: Event, *keys: str) -> int:
    """The sum of some counts of tokens, any of which may be absent."""
    return sum(int(fields.get(key) or 0) for key in keys)


def dollars(amount: float) -> float:
    if not 0 <= amount < math.inf:
        raise ValueError(f"{amount} is no amount of dollars.")
    return amount
