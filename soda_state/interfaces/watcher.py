from contextlib import AbstractContextManager, nullcontext

from soda_state.project import Project
from soda_state.writer.events import Log


def watch_tracker_files(project: Project, log: Log) -> AbstractContextManager[object]:
    return nullcontext()
