"""Keeping commands away from an older writer, which would reject the kinds that it does not know.

An older writer stops once `soda.db` has the current format, so a client migrates it before it
queues anything. It cannot while an older worker holds the writer's lock.
"""

from soda_state.commands.status import WorkerInfo
from soda_state.errors import Failed
from soda_state.version import __version__


def too_old(worker: WorkerInfo | None) -> Failed | None:
    if worker is None or _release(worker.version) >= _release(__version__):
        return None
    return Failed(
        "worker_too_old",
        f"The worker with process id {worker.pid} runs soda-state {worker.version}, and this is "
        f"{__version__}. Restart it, and then try again.",
    )


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]
