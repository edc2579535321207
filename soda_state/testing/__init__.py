"""Test your own agents against the real handlers, with no worker and no real state.

With pytest, just ask for the `soda` fixture.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from soda_state.client.client import Client

__all__ = ["immediate_client"]


@contextmanager
def immediate_client(
    path: str | os.PathLike[str] | None = None,
    *,
    actor: str | None = "test",
    home: str | os.PathLike[str] | None = None,
) -> Iterator[Client]:
    """A client whose commands are applied before `submit` returns, by the real writer.

    The project's folder and the home are temporary unless given. Trace's home is inside that home.
    """
    from soda_state.project.identity import open_project
    from soda_state.testing.immediate import ImmediateTransport

    with tempfile.TemporaryDirectory(prefix="soda-") as scratch:
        folder = Path(scratch, "project")
        folder.mkdir()
        opened = open_project(path or folder, Path(home or Path(scratch, "home")).absolute())
        with Client(ImmediateTransport(opened.project, opened.checkout), actor) as client:
            yield client
