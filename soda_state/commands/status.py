"""How a project is doing."""

from soda_state.commands.base import Query, Result

__all__ = ["ProjectStatus", "ShowStatus", "WriterInfo"]


class WriterInfo(Result):
    """The worker that serves the project. `paused` says why it cannot write, if it cannot."""

    pid: int
    paused: str | None = None


class ProjectStatus(Result):
    project: str
    root: str | None
    state_folder: str
    worker: WriterInfo | None
    queued: int
    oldest_queued_at: str | None
    last_seq: int
    failed: int
    run_id: str | None
    run_status: str | None
    iteration: int | None
    pending_inputs: int
    memory_bytes: int


class ShowStatus(Query[ProjectStatus]):
    """Read the state of the worker, the queue and the current run."""

    kind = "project.status"
