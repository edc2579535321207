from contextlib import contextmanager

from soda_state.system.files import locked
from tests.support import project_of


@contextmanager
def writer_lock_held(repo):
    """As by a writer that is busy with something slow."""
    with locked(project_of(repo).writer_lock):
        yield
