"""Turning whatever a handler or a store raised into one of our errors."""

import errno
import sqlite3

from soda_state.errors import CannotRunHere, Failed, SodaError
from soda_state.project.folder import Project
from soda_state.system import sqlite

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_LIMITS_OF_PROCESS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOMEM, errno.EMFILE)


def explain(error: Exception, project: Project) -> SodaError:
    """A bare SQLite error is taken to be `soda.db`'s: other stores name their own."""
    if isinstance(error, SodaError):
        return error
    if isinstance(error, sqlite3.Error) and sqlite.is_store_error(error):
        return sqlite.store_error(project.database, error)
    if isinstance(error, OSError):
        if error.errno in _DISK_ERRORS and str(error.filename).startswith(str(project.folder)):
            return sqlite.store_error(project.folder, error)
        kind = CannotRunHere if error.errno in _LIMITS_OF_PROCESS else Failed
        return kind("io_error", f"{error}. Fix that, then try again.")
    if isinstance(error, MemoryError):
        return CannotRunHere("io_error", "The process ran out of memory. Free some, and try again.")
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return Failed(
        "internal",
        f"A bug in soda-state or a plugin: {error!r:.500} in {place.name}, "
        f"{place.filename}:{place.lineno}.",
    )


def traceback_of(error: BaseException) -> str:
    """For the log: the frames and the type, but not the message, which may quote users' text."""
    import traceback

    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}"


def valid_unicode(message: str) -> str:
    """Messages quote paths and programs' output, which need not be."""
    return message.encode(errors="backslashreplace").decode()
