"""Changes to files, gathered in memory so that the commands of a batch share one rewrite."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from soda_state.db.pending_files import Edit
from soda_state.system import files


class Rewrite(NamedTuple):
    """If the file is no longer `before`, where None stands for no file, it is not overwritten.

    `edits` say the same in small, so that the change can be merged into a file that somebody
    edits between the commit and the rename.
    """

    path: Path
    before: bytes | None
    after: bytes
    edits: Sequence[Edit]


class StagedChanges:
    """Lives for one batch. After each command that used it, the writer calls `keep` or `undo`."""

    def keep(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        """Drop the changes made since the last `keep`."""
        raise NotImplementedError

    def save(self) -> list[Rewrite]:
        """The files to replace. It is called just before the batch commits.

        A store with transactions of its own commits here instead, and must then recognise those
        commands if a crash brings them again.
        """
        raise NotImplementedError

    def close(self) -> None:
        """The batch is over, whether or not it was saved."""


class StagedFile(StagedChanges):
    """One file, which commands read, append to and replace. An append costs only what it adds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._found = files.read(path)
        self.buffer = bytearray(self._found or b"")  # To look at, without a copy.
        self._hash = sha256(self.buffer)
        self._edits: list[Edit] = []
        self.keep()

    @property
    def content(self) -> bytes | None:
        return bytes(self.buffer) if self._edits else self._found

    def digest(self) -> str:
        """The content's SHA-256, in hex."""
        return self._hash.hexdigest()

    def append(self, addition: bytes) -> None:
        self._edits.append(Edit(b"", addition))
        self.buffer += addition
        self._hash.update(addition)

    def replace(self, content: bytes) -> None:
        self._edits.append(Edit(bytes(self.buffer), content))
        self.buffer, self._hash = bytearray(content), sha256(content)

    def keep(self) -> None:
        self._kept = (self.buffer, len(self.buffer), self._hash.copy(), len(self._edits))

    def undo(self) -> None:
        self.buffer, size, kept_hash, count = self._kept
        self._hash = kept_hash.copy()
        del self.buffer[size:], self._edits[count:]

    def save(self) -> list[Rewrite]:
        content = self.content
        if content is None or content == self._found:
            return []
        return [Rewrite(self.path, self._found, content, self._edits)]
