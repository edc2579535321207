"""All that a writer keeps open."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from soda_state.db.connection import open_for_writing
from soda_state.project.folder import Project
from soda_state.queue.storage import QueueFile
from soda_state.system import files
from soda_state.system.pool import Resource
from soda_state.writer.file_commit import FileCommit

S = TypeVar("S", bound=Resource)


class Stores:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._resources: dict[Hashable, Any] = {}
        with ExitStack() as stack:
            self.queue = stack.enter_context(closing(QueueFile(project)))
            self.db = stack.enter_context(closing(open_for_writing(project.database)))
            self._opened = stack.pop_all()
        self.files = FileCommit(self.db, project.runtime)
        self._database = str(project.database)
        self._inode = files.inode(self._database)

    def resource(self, name: Hashable, create: Callable[[], S]) -> S:
        if name in self._resources and self._resources[name].is_stale():
            self._resources.pop(name).close()
        if name not in self._resources:
            self._resources[name] = create()
        resource: S = self._resources[name]
        return resource

    def is_stale(self) -> bool:
        return self.queue.is_stale() or files.inode(self._database) != self._inode

    def close(self) -> None:
        with self._opened:
            while self._resources:
                self._resources.popitem()[1].close()
