"""Noticing a person's `git merge` or `git pull`, which holds no lock between its steps.

It first puts uncommitted work in a stash that no ref names. If the merge fails, it resets the
checkout, applies that stash and ignores any error. So whoever locks the index or changes a tracked
file in between makes git lose that work. Only the process table shows this.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from soda_state.system.git_folders import own_git_folder
from soda_state.system.polling import poll

if TYPE_CHECKING:
    import psutil

# Reading the process table is slow, so we look only this soon after git has written such a file.
RECENT_SECONDS = 3.0
_WRITTEN_BY_A_MERGE = ("FETCH_HEAD", "ORIG_HEAD", "index.lock", "index")
_START_SECONDS = 0.25  # For a pull to go from its fetch to its merge.
_OPTIONS_WITH_A_VALUE = {"-c", "-C", "--config-env", "--git-dir", "--work-tree"}

_writes_with_no_merge: dict[Path, float] = {}  # For each checkout, the time of the latest.


def is_running(checkout: Path) -> bool:
    """One that has reached its post-merge hook is over, since that hook may be our caller.

    The exception is one with an autostash, which git applies only after the hook.
    """
    git_folder = own_git_folder(checkout)
    if os.access(f"{git_folder}/MERGE_AUTOSTASH", os.F_OK):
        return any(map(_is_merge, _command_lines_in(checkout)))
    written_at = _last_write(git_folder)
    age = time.time() - written_at
    if age > RECENT_SECONDS or written_at <= _writes_with_no_merge.get(checkout, 0):
        return False
    lines = _command_lines_in(checkout)
    if any(map(_is_merge, lines)):
        return not any(map(_is_post_merge_hook, lines))
    if age > _START_SECONDS:
        _writes_with_no_merge[checkout] = written_at
    return False


def wait_for(checkout: Path) -> None:
    """Until the checkout's files can be believed, or for a few seconds at most."""
    poll(lambda: not is_running(checkout), RECENT_SECONDS)


def _last_write(git_folder: Path) -> float:
    latest = 0.0
    for name in _WRITTEN_BY_A_MERGE:
        with suppress(OSError):
            latest = max(latest, os.stat(f"{git_folder}/{name}").st_mtime)
    return latest


def processes_in(checkout: Path) -> Iterator[tuple["psutil.Process", list[str]]]:
    """Git and its hooks work from the top of the checkout, wherever git was started."""
    import psutil  # Most queries never get here, and need not pay for the import.

    top = os.path.realpath(checkout)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):  # It has ended, or is another user's.
            if (process := psutil.Process(pid)).cwd() == top:
                yield process, process.cmdline()


def git_subcommand(command_line: list[str]) -> str | None:
    words = iter(command_line)
    if os.path.basename(next(words, "")) != "git":
        return None
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return None


def _command_lines_in(checkout: Path) -> list[list[str]]:
    return [command_line for _, command_line in processes_in(checkout)]


def _is_merge(command_line: list[str]) -> bool:
    return git_subcommand(command_line) == "merge"


def _is_post_merge_hook(command_line: list[str]) -> bool:
    """The hook is known by its path, or by the option that pre-commit's script passes on."""
    names = ("/post-merge", "--hook-type=post-merge")
    return any(word.endswith(names) for word in command_line) and not _is_merge(command_line)
