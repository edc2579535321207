"""Changes to files, gathered in memory so that the commands of a batch share one rewrite."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from soda_state.db.pending_files import Edit
from soda_state.system import files


class Rewrite(NamedTuple):
    """None stands for no file. If the file is no longer `before`, it is not overwritten.

    `edits` say the same in small, so that the change can be merged into a file that somebody
    edits between the commit and the rename. Without them, our version is saved beside theirs.
    """

    path: Path
    before: bytes | None
    after: bytes | None
    edits: Sequence[Edit] = ()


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
    """One file, which commands read, append to and replace."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = self._found = files.read(path)
        self._edits: list[Edit] = []
        self._kept = (self.content, 0)

    def append(self, addition: bytes) -> None:
        self._edits.append(Edit(b"", addition))
        self.content = (self.content or b"") + addition

    def replace(self, content: bytes) -> None:
        self._edits.append(Edit(self.content or b"", content))
        self.content = content

    def keep(self) -> None:
        self._kept = (self.content, len(self._edits))

    def undo(self) -> None:
        self.content, count = self._kept
        del self._edits[count:]

    def save(self) -> list[Rewrite]:
        if self.content == self._found:
            return []
        return [Rewrite(self.path, self._found, self.content, self._edits)]
