"""Git takes no lock to add or remove a worktree, so another git can find half of its record.

That git gives up before it has changed anything, and can be run again.
"""

import time
from collections.abc import Callable

from soda_state.system.processes import Finished

_FATAL = 128
_COMPLAINTS = (b"could not create directory of", b"failed to read", b"Invalid path")
_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.25, 1.0)  # A record that stays partial is a killed git's.


def retrying(run_git: Callable[[], Finished]) -> Finished:
    for seconds in _RETRY_DELAYS_SECONDS:
        git = run_git()
        if not _met_partial_record(git):
            return git
        time.sleep(seconds)
    return run_git()


def _met_partial_record(git: Finished) -> bool:
    is_about_a_record = git.status == _FATAL and b"/worktrees" in git.stderr
    return is_about_a_record and any(words in git.stderr for words in _COMPLAINTS)
