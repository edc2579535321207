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

from soda_state.system.git_folders import own_git_folder
from soda_state.system.polling import poll

# Reading the process table is slow, so we look only this soon after git has written such a file.
RECENT_SECONDS = 3.0
_WRITTEN_BY_A_MERGE = ("FETCH_HEAD", "ORIG_HEAD", "index.lock", "index")
_START_SECONDS = 0.25  # For a pull to go from its fetch to its merge.
_OPTIONS_WITH_A_VALUE = {b"-c", b"-C", b"--config-env", b"--git-dir", b"--work-tree"}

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
    lines = list(_command_lines_in(checkout))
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


def _command_lines_in(checkout: Path) -> Iterator[bytes]:
    """Git and its hooks work from the top of the checkout, wherever git was started."""
    top = os.path.realpath(checkout)
    with suppress(OSError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):  # It has ended, or is another user's.
                if os.readlink(f"/proc/{pid}/cwd") == top:
                    yield Path(f"/proc/{pid}/cmdline").read_bytes()


def _is_merge(command_line: bytes) -> bool:
    program, *args = command_line.split(b"\0")
    return os.path.basename(program) == b"git" and _subcommand(args) == b"merge"


def _subcommand(args: list[bytes]) -> bytes | None:
    words = iter(args)
    for word in words:
        if word in _OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif not word.startswith(b"-"):
            return word
    return None


def _is_post_merge_hook(command_line: bytes) -> bool:
    """By the script's path, or by the option that pre-commit's script passes on."""
    words = command_line.split(b"\0")
    is_named = any(word.endswith((b"/post-merge", b"--hook-type=post-merge")) for word in words)
    return is_named and not _is_merge(command_line)
