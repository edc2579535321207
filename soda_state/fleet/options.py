"""What a person asks of a fleet."""

from dataclasses import dataclass
from pathlib import Path

from soda_state.fleet.drivers.base import Driver


@dataclass(frozen=True)
class Agent:
    driver: Driver
    extra_args: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Options:
    agents: tuple[Agent, ...]
    slots: int = 1
    branch: str | None = None
    spec: str | None = None
    spec_path: Path | None = None
    instructions: str = ""  # A team's own addition to every prompt.
    max_cost: float | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    idle_timeout_seconds: float = 900
    task_timeout_seconds: float | None = None
    needs_check: bool = True
    skip_approvals: bool = False
    watch: bool = False
    publish: bool = False
    publish_seconds: float = 60
    remote: str | None = None
    base: str | None = None
    pull_request: bool = True
