"""What the slots of running fleets are doing, which changes too often to go through the journal.

Each fleet keeps a folder locked, with one file in it. The kernel frees the lock when the fleet
dies, so its slots are gone at that moment, and the next fleet removes the folder.
"""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from soda_state.commands.status import Slot
from soda_state.project.folder import Project
from soda_state.system import files

_FILE = "slots.json"


class SlotBoard:
    """Where one fleet shows its slots, until it closes this or its process ends."""

    def __init__(self, project: Project) -> None:
        boards = _boards(project)
        boards.mkdir(mode=0o700, exist_ok=True)
        # Without this lock, another fleet could take our folder for dead before we have locked it.
        with files.locked(boards):
            for folder in boards.iterdir():
                if not files.is_locked(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            self._folder = boards / f"{time.time_ns()}-{os.getpid()}"
            self._folder.mkdir()
            self._lock = files.FileLock(self._folder)
            self._lock.acquire()
        self._shown = b""

    def show(self, slots: Sequence[Slot]) -> None:
        """Replace what was shown. Nothing is synced, since none of it outlives the process."""
        content = msgspec.json.encode(slots)
        if content != self._shown:
            files.replace_unsynced(self._folder / _FILE, content)
            self._shown = content

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.close()


def live_slots(project: Project) -> list[Slot]:
    """Those of the fleet that started first come first."""
    slots = []
    for path in sorted(_boards(project).glob(f"*/{_FILE}")):
        with suppress(FileNotFoundError):  # That fleet has just ended.
            if files.is_locked(path.parent):
                slots += msgspec.json.decode(path.read_bytes(), type=list[Slot])
    return slots


def _boards(project: Project) -> Path:
    return project.runtime / "slots"
