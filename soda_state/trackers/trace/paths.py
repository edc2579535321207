"""Where Trace keeps a checkout's issues, and what it calls the project."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from soda_state.errors import Busy
from soda_state.system.polling import poll

FILE = ".trace/issues.jsonl"
LOCK_TIMEOUT_SECONDS = 10.0


class TracePaths:
    """`trc` starts new ids with `name`, but keeps only the issues whose ids start with `prefix`."""

    def __init__(self, root: Path, home: Path) -> None:
        self.root, self.home = root.resolve(), home
        self.file = self.root / FILE
        url = _first_url(self.root)
        hosted = re.fullmatch(r"https?://(.+)", url) or re.fullmatch(r"git@(.+)", url)
        self.project_id = str(self.root)  # It may hold a password, so it is never shown.
        if hosted:
            self.project_id = hosted[1].replace(":", "/", 1) if url[:4] == "git@" else hosted[1]
        self.name = _slug(re.split("[/:]", url)[-1] if ":" in url else self.root.name)
        self.prefix = _slug(self.project_id.rpartition("/")[2])

    def keeps(self, issue_id: str) -> bool:
        prefix, _, tail = issue_id.rpartition("-")
        return bool(prefix) and prefix == self.prefix and len(tail) == 6 and tail.isalnum()

    @contextmanager
    def locked(self, *, exclusive: bool = False) -> Iterator[None]:
        """Hold Trace's lock. With no lock file, no `trc` has run, and a reader creates none."""
        path = self.home / ".lock"
        if exclusive:
            self.home.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            yield
            return
        fd = os.open(path, os.O_RDONLY | (os.O_CREAT if exclusive else 0), 0o666)
        try:
            mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
            if not poll(lambda: _try_lock(fd, mode), LOCK_TIMEOUT_SECONDS):
                raise self.busy()
            yield
        finally:
            os.close(fd)

    def busy(self) -> Busy:
        return Busy(
            "locked",
            f"Another process holds Trace's lock, {self.home / '.lock'}. Look for a `trc` that "
            "hangs, then try again.",
        )


def _try_lock(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _first_url(root: Path) -> str:
    """`trc` takes the first URL in the git configuration, whichever section it is in."""
    try:
        found = re.search(r"url\s*=\s*(.+)", (root / ".git/config").read_text("utf-8"))
    except (OSError, UnicodeError):
        return ""
    return found[1].strip().rstrip("/").removesuffix(".git") if found else ""


def _slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))
