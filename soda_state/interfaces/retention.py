from contextlib import AbstractContextManager, nullcontext

from soda_state.project import Project
from soda_state.writer.events import Log


def prune_old_receipts(project: Project, log: Log) -> AbstractContextManager[object]:
    return nullcontext()
