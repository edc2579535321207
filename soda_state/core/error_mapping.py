"""Saying what went wrong, whatever a handler or a store raised."""

import errno
import sqlite3

from soda_state.errors import Failed, SodaError
from soda_state.project.folder import Project
from soda_state.system import sqlite

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


def explain(error: Exception, project: Project) -> SodaError:
    """A bare SQLite error is taken to be `soda.db`'s: other stores name their own."""
    if isinstance(error, SodaError):
        return error
    if isinstance(error, sqlite3.Error) and sqlite.is_store_error(error):
        return sqlite.store_error(project.database, error)
    if isinstance(error, OSError):
        if error.errno in _DISK_ERRORS and str(error.filename).startswith(str(project.folder)):
            return sqlite.store_error(project.folder, error)
        return Failed("io_error", f"{error}. Mend that, then try again.")
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return Failed(
        "internal",
        f"A fault in soda-state, which we would like to hear of: {error!r:.500} "
        f"in {place.name}, {place.filename}:{place.lineno}.",
    )
