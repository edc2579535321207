"""All that commands can change, as text that two runs can be compared by."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

_TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)?|(?<![\w-])[12]\d{9}(\d{9}|\.\d+)?\b"
    r'|(?<=_ms":)[\d.e-]+'
)
_ID = re.compile(
    r"""(?<![0-9a-z])(
        [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}                 # a UUID
        | [0-9a-f]{64} | [0-9a-f]{40} | [0-9a-f]{32}              # a digest or a git object
        | [0-9a-f]{26} | [0-9a-f]{12} | [0-9a-f]{8}               # a command, claim or run
        | [is]-[0-9a-z]{4,8} | demo-[0-9a-z]{6}                   # a task or spec
    )(?![0-9a-z])""",
    re.VERBOSE,
)
_TIMINGS = {"wait_ms", "duration_ms"}
# The last two hold inodes and times.
_NOT_STATE_IN_SQLITE = {"sqlite_schema", "pending_files", "tracker_state"}
# Git's own logs and scratch notes. Objects are read through the refs that reach them.
_NOT_STATE_IN_GIT = {
    "objects",
    "hooks",
    "logs",
    "ORIG_HEAD",
    "COMMIT_EDITMSG",
    "AUTO_MERGE",
    "soda-state-moves",
}


class World:
    """Some folders as they are now, which can be put back at the same paths."""

    def __init__(self, folders, spare):
        self._copies = {folder: spare / folder.name for folder in folders}
        for folder, copy in self._copies.items():
            _copy(folder, copy)
        self._old_ids = {found[0] for found in _ID.finditer("\n".join(_flat(self._read())))}

    def reset(self):
        for folder, copy in self._copies.items():
            shutil.rmtree(folder)
            _copy(copy, folder)

    def describe(self):
        """Lines without times, in which each new random id is a number that keeps its identity."""
        numbers = {}

        def numbered(found):
            if found[0] in self._old_ids:
                return found[0]
            return f"<id {numbers.setdefault(found[0], len(numbers) + 1)}>"

        def masked(text):
            return _ID.sub(lambda found: found[0] * (found[0] in self._old_ids), text)

        parts = {
            name: sorted((_TIME.sub("<time>", line) for line in lines), key=masked)
            for name, lines in self._read().items()
        }
        in_order = {name: parts[name] for name in sorted(parts, key=masked)}
        return [_ID.sub(numbered, line) for line in _flat(in_order)]

    def _read(self):
        return {
            name: lines for folder in self._copies for name, lines in _read(folder, folder.name)
        }


def _copy(folder, target):
    def sockets(parent, names):
        return [name for name in names if Path(parent, name).is_socket()]

    shutil.copytree(folder, target, symlinks=True, ignore=sockets)


def _flat(parts):
    return [f"{name}: {line}" for name, lines in parts.items() for line in lines]


def _read(path, name, in_git=False):
    """Pairs of a name and its lines. A line holds its own position, where that matters."""
    if path.is_symlink():
        yield name, [f"link to {path.readlink()}"]
    elif path.is_dir():
        yield from _read_folder(path, name, in_git)
    elif in_git and path.name == "index":
        yield name, _git(path.parent, "ls-files", "--stage", "-v").splitlines()
    elif (content := path.read_bytes()).startswith(b"SQLite format 3\0"):
        yield from _read_database(path, name)
    else:
        lines = content.decode(errors="backslashreplace").split("\n")
        # Trackers sort their records by id, and ids are random.
        is_sorted = path.suffix == ".jsonl"
        lines = lines if is_sorted else [f"{n:4} {line}" for n, line in enumerate(lines)]
        yield name, [f"mode {path.stat().st_mode:o}", *lines]


def _read_folder(folder, name, in_git):
    if folder.name == ".git":
        log = _git(folder, "log", "--all", "-z", "--patch", "--full-index", "-m", "--format=raw")
        yield f"{name} history", log.split("\0")
    in_git |= folder.name == ".git"
    skipped = _NOT_STATE_IN_GIT if in_git else {"__pycache__"}
    if (folder / "queue.db").exists():
        skipped = {"run"}
    for child in os.listdir(folder):
        if child not in skipped and not child.endswith(("-wal", "-shm")):
            yield from _read(folder / child, f"{name}/{child}", in_git)


def _read_database(path, name):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        if path.name == "queue.db":
            yield name, [_row(row) for row in db.execute("SELECT data FROM task WHERE data != x''")]
            return
        for table in db.execute("PRAGMA main.table_list").fetchall():
            if table["type"] == "table" and table["name"] not in _NOT_STATE_IN_SQLITE:
                rows = db.execute(f'SELECT * FROM "{table["name"]}"')
                yield f"{name} {table['name']}", [_row(row) for row in rows]


def _row(row):
    def shown(value):
        # One character for each byte, so that the ids inside a blob stand apart.
        return value.decode("cp437") if isinstance(value, bytes) else value

    kept = {column: shown(value) for column, value in dict(row).items() if column not in _TIMINGS}
    return " ".join(f"{column}={value}" for column, value in kept.items())


def _git(git_folder, *args):
    argv = ["git", f"--git-dir={git_folder}", *args]
    return subprocess.check_output(argv, cwd=git_folder, errors="backslashreplace")
