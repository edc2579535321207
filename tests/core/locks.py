from contextlib import closing, contextmanager

from soda_state.system.files import FileLock
from tests.support import project_of


@contextmanager
def writer_lock_held(repo):
    """As by a writer that is busy with something slow."""
    with closing(FileLock(project_of(repo).writer_lock)) as lock, lock:
        yield
