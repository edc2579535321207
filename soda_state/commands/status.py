"""How a project is doing."""

from typing import Literal

from soda_state.commands.base import Query, Result
from soda_state.commands.publishing import Publication


class WorkerInfo(Result):
    """The worker that serves the project. `paused` says why it cannot write, if it cannot."""

    pid: int
    version: str
    paused: str | None = None


class Slot(Result, kw_only=True):
    """A place for one agent in a running fleet, whose process is `fleet_pid`.

    `since` is when it took its task, or became idle. `activity` is what the agent last did, or why
    none may run. While one runs, `active_at` is when it last printed anything. `tokens` and `cost`
    are those of this attempt, and `cost` is null if the agent has reported none.
    """

    fleet_pid: int
    actor: str
    state: Literal["idle", "beginning", "working", "reviewing", "landing"]
    since: str
    agent: str | None = None
    task_id: str | None = None
    title: str | None = None
    activity: str | None = None
    active_at: str | None = None
    tokens: int = 0
    cost: float | None = None

    def as_text(self) -> str:
        task = f" {self.task_id}" if self.task_id else ""
        facts = [f"{self.state}{task} since {self.since[:19]}Z"]
        if self.tokens:
            facts.append(f"{self.tokens:,} tokens")
        if self.cost is not None:
            facts.append(f"${self.cost:,.2f}")
        activity = f": {self.activity}" if self.activity else ""
        who = f"{self.actor} ({self.agent})" if self.agent else self.actor
        return " ".join(f"{who}, {', '.join(facts)}{activity}".split())


class ProjectStatus(Result):
    """`routine_refusals` counts those of `failed` whose caller lost a race or has succeeded."""

    project_id: str
    root: str | None
    state_folder: str
    worker: WorkerInfo | None
    queued: int
    oldest_queued_at: str | None
    last_seq: int
    failed: int
    run_id: str | None
    run_status: str | None
    iteration_number: int | None
    pending_inputs: int
    memory_bytes: int
    open_questions: int = 0
    routine_refusals: int = 0
    slots: list[Slot] = []
    stop_request: str | None = None
    publication: Publication | None = None

    def as_text(self) -> str:
        worker = "none; a command that waits applies the queue itself"
        if self.worker:
            paused = f", paused: {self.worker.paused}" if self.worker.paused else ""
            worker = f"pid {self.worker.pid}{paused}"
        since = f", the oldest since {self.oldest_queued_at}" if self.oldest_queued_at else ""
        iteration = f", iteration {self.iteration_number}" if self.iteration_number else ""
        asked = f", asked to {self.stop_request}" if self.stop_request else ""
        plural = "" if self.open_questions == 1 else "s"
        how = "; `soda-state message list --open` shows them" if self.open_questions else ""
        failed = self.failed - self.routine_refusals
        lines = {
            "project": self.project_id,
            "root": self.root,
            "state": self.state_folder,
            "worker": worker,
            "queue": f"{self.queued} waiting{since}",
            "journal": f"{self.last_seq} ended, {failed} rejected or failed and not retried",
            "run": f"{self.run_id}, {self.run_status}{asked}{iteration}" if self.run_id else "none",
            "input": f"{self.pending_inputs} pending",
            "asked": f"{self.open_questions} open question{plural}{how}",
            "memory": f"{self.memory_bytes} bytes",
        }
        if self.publication:
            lines["pushed"] = self.publication.as_text()
        slots = [("slot", slot.as_text()) for slot in self.slots]
        return "\n".join(f"{name:8} {value}" for name, value in [*lines.items(), *slots])


class ShowStatus(Query[ProjectStatus]):
    """Read the state of the worker, the queue, the current run and any fleet's slots."""

    kind = "project.status"
