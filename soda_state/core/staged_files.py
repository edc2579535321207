"""Changes to files, gathered in memory so that neighbouring commands share one rewrite."""

from pathlib import Path
from typing import NamedTuple

from soda_state.system import files


class Rewrite(NamedTuple):
    """None stands for no file. If the file is no longer `before`, it is not overwritten."""

    path: Path
    before: bytes | None
    after: bytes | None


class StagedChanges:
    """Lives for one batch. After each command that ran, the writer calls `keep` or `undo`."""

    def keep(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        """Drop the changes made since the last `keep`."""
        raise NotImplementedError

    def save(self) -> list[Rewrite]:
        """The files to replace, just before the receipts commit.

        The first one decides: until it is replaced, a crash or somebody else's edit makes the
        commands run afresh; after that, the rest are finished. A draft with a store of its own
        commits here instead, and must then know those commands if a crash brings them again.
        """
        raise NotImplementedError

    def close(self) -> None:
        """The batch is over, whether or not it was saved."""


class StagedFile(StagedChanges):
    """One file, whose `content` commands read and assign."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = self._kept = self._found = files.read(path)

    def keep(self) -> None:
        self._kept = self.content

    def undo(self) -> None:
        self.content = self._kept

    def save(self) -> list[Rewrite]:
        return (
            [] if self.content == self._found else [Rewrite(self.path, self._found, self.content)]
        )
