"""Commands that their callers are preparing, and that have yet to join the queue.

Each has a record, which its caller keeps locked. So a repeat can join it, and a record that nobody
holds belongs to a caller that died. They are not synced: a caller that returns has queued its own.
"""

import os
from contextlib import closing, suppress
from hashlib import blake2b
from pathlib import Path

from msgspec.structs import replace

from soda_state.errors import Failed
from soda_state.project.folder import Project
from soda_state.queue.message import UNREADABLE, Envelope, Preparation, pack, unpack
from soda_state.queue.storage import QueueFile
from soda_state.system import files, sqlite


class PreparationRecord:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, files.FileLock(path)

    @classmethod
    def acquire(cls, project: Project, envelope: Envelope) -> "PreparationRecord | None":
        """None if another process is preparing a command with this id."""
        try:
            folder_of(project).mkdir(mode=0o700, exist_ok=True)
            record = cls(_path(project, envelope.id))
        except OSError as error:
            raise sqlite.store_error(project.folder, error) from error
        if not record._try_lock():
            record.close()
            return None
        try:
            if _read(record._path) is None:
                record._path.write_bytes(pack(envelope))
        except OSError as error:
            record.close()
            raise sqlite.store_error(project.folder, error) from error
        return record

    def hand_over(self, queue: QueueFile) -> int:
        """Queue the command as one that nobody waits for. Gives its position."""
        position = 0
        if envelope := _read(self._path):
            position = queue.put(pack(replace(envelope, preparation=Preparation(), reply_to=None)))
            queue.sync()
        self.remove()
        return position

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def close(self) -> None:
        self._lock.close()

    def _try_lock(self) -> bool:
        return self._lock.acquire(wait=False) and not self._lock.is_stale()


def find(project: Project, command_id: str) -> Envelope | None:
    return _read(_path(project, command_id))


def sync(project: Project, command_id: str) -> bool:
    """Make a record survive a power cut. False if its caller has just finished with it."""
    try:
        with _path(project, command_id).open("rb") as file:
            files.sync(file.fileno())
        for folder in (folder_of(project), project.runtime):
            files.sync_folder(folder)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise sqlite.store_error(project.folder, error) from error
    return True


def is_awaited(project: Project, envelope: Envelope) -> bool:
    """Whether the caller that prepared this command is alive, and has not given up."""
    return files.is_locked(_path(project, envelope.id))


def hand_over_abandoned(project: Project, queue: QueueFile) -> int:
    """Queue the commands of callers that died. Gives how many records are left.

    One that cannot be read, or that the backlog has no room for, waits for a later call. Raising
    would stop the writer, which alone can make room.
    """
    left = 0
    with suppress(FileNotFoundError):
        for name in os.listdir(folder_of(project)):
            left += 1
            with (
                suppress(Failed, OSError),
                closing(PreparationRecord(folder_of(project) / name)) as record,
            ):
                if record._try_lock():
                    record.hand_over(queue)
                    left -= 1
    return left


def folder_of(project: Project) -> Path:
    return project.runtime / "preparing"


def _path(project: Project, command_id: str) -> Path:
    return folder_of(project) / blake2b(command_id.encode(), digest_size=16).hexdigest()


def _read(path: Path) -> Envelope | None:
    envelope = unpack(files.read(path) or b"")
    return None if envelope.kind == UNREADABLE else envelope
