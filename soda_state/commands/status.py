"""How a project is doing."""

from soda_state.commands.base import Query, Result


class WorkerInfo(Result):
    """The worker that serves the project. `paused` says why it cannot write, if it cannot."""

    pid: int
    version: str
    paused: str | None = None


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

    def as_text(self) -> str:
        worker = "none; a command that waits applies the queue itself"
        if self.worker:
            paused = f", paused: {self.worker.paused}" if self.worker.paused else ""
            worker = f"pid {self.worker.pid}{paused}"
        since = f", the oldest since {self.oldest_queued_at}" if self.oldest_queued_at else ""
        iteration = f", iteration {self.iteration_number}" if self.iteration_number else ""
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
            "run": f"{self.run_id}, {self.run_status}{iteration}" if self.run_id else "none",
            "input": f"{self.pending_inputs} pending",
            "asked": f"{self.open_questions} open question{plural}{how}",
            "memory": f"{self.memory_bytes} bytes",
        }
        return "\n".join(f"{name:8} {value}" for name, value in lines.items())


class ShowStatus(Query[ProjectStatus]):
    """Read the state of the worker, the queue and the current run."""

    kind = "project.status"
