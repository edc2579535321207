"""What a running fleet knows, in plain objects that a display may read at any time.

All times are in seconds since the epoch.
"""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from soda_state import AsyncClient
from soda_state.commands import Budget, Run, Task
from soda_state.fleet.actors import Actor
from soda_state.fleet.drivers.base import Usage
from soda_state.fleet.options import Agent, Options
from soda_state.log import Log

Phase = Literal["idle", "beginning", "working", "reviewing", "landing"]

_FIRST_BACKOFF_SECONDS = 10
_LONGEST_BACKOFF_SECONDS = 1800
_SMALLEST_SHARE_DOLLARS = 0.01


@dataclass
class Provider:
    """An agent's program, and whether it can take work."""

    agent: Agent
    paused_until: float = 0
    backoff_seconds: float = 0  # It is 0 while the provider works.
    fault: str | None = None  # A bad login or a missing program, which waiting does not cure.

    @property
    def name(self) -> str:
        return self.agent.driver.name

    @property
    def is_available(self) -> bool:
        return self.fault is None and self.paused_until <= time.time()

    def pause(self, resets_at: float | None) -> None:
        """Slots that meet the same outage together double the backoff only once."""
        now = time.time()
        if self.paused_until <= now:
            doubled = 2 * self.backoff_seconds or _FIRST_BACKOFF_SECONDS
            self.backoff_seconds = min(doubled, _LONGEST_BACKOFF_SECONDS)
            self.paused_until = now + self.backoff_seconds
        if resets_at and resets_at > now:
            self.paused_until = resets_at


@dataclass
class Slot:
    """A place for one agent at a time. `task` and `provider` are None while it is idle."""

    actor: Actor
    phase: Phase = "idle"
    task: Task | None = None
    provider: Provider | None = None
    since: float = field(default_factory=time.time)  # When it took its task, or became idle.
    activity: str = ""  # The agent's last line, without secrets, but not yet safe to print.
    active_at: float = field(default_factory=time.time)
    usage: Usage = field(default_factory=Usage)  # What its sessions have spent on this task.
    dollars_reserved: float = 0  # The part of the budget that its running session may spend.

    @property
    def name(self) -> str:
        return self.actor.name

    def assign(self, task: Task | None, provider: Provider | None) -> None:
        self.phase = "beginning" if task else "idle"
        self.task, self.provider = task, provider
        self.since = self.active_at = time.time()
        self.activity, self.usage, self.dollars_reserved = "", Usage(), 0


class Postponement(NamedTuple):
    """The last error that a task met, and when it may be tried again."""

    reason: str
    retry_at: float


@dataclass(kw_only=True)
class Fleet:
    soda: AsyncClient
    options: Options
    log: Log
    run: Run
    root: Path  # The main checkout.
    state_folder: Path  # For a fleet in a clone, both of these are its own.
    is_remote: bool = False
    settings: dict[str, Any]
    slots: list[Slot]
    providers: list[Provider]
    landed: list[Task] = field(default_factory=list)
    halt: str | None = None  # Why no agent may run now, as a sentence.
    is_interrupted: bool = False
    # `max_attempts` counts neither reviews, nor fixes that were closed while the target still
    # failed, so the fleet does. Reviews go by the task's id and the number of its attempt.
    reviews_tried: Counter[tuple[str, int | None]] = field(default_factory=Counter)
    fixes_tried: set[str] = field(default_factory=set)
    postponed: dict[str, Postponement] = field(default_factory=dict)  # By the task's id.
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # It wakes the supervisor.

    def share_of(self, budget: Budget) -> float | None:
        """The dollars for one more session.

        An agent may report its cost only as it ends. If each were given all that is left, they
        could together spend that many times over.
        """
        if budget.max_cost is None:
            return None
        reserved = [slot.dollars_reserved for slot in self.slots]
        free = budget.max_cost - budget.cost - sum(reserved)
        return max(free / reserved.count(0), _SMALLEST_SHARE_DOLLARS)

    def interrupt(self) -> None:
        self.is_interrupted, self.halt = True, "The fleet was interrupted."
        self.changed.set()
