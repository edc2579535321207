"""The slots' names: `fleet-1`, `fleet-2` and so on.

A fleet holds a lock for each name that it uses. So a second fleet takes other names, a restarted
one gets its worktrees back, and a name whose lock is free belongs to a fleet that has ended.
"""

import fcntl
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_NAME = re.compile(r"fleet-[0-9]+")


@dataclass(frozen=True)
class Actor:
    name: str
    lock: BinaryIO

    def close(self) -> None:
        self.lock.close()


def is_of_a_fleet(name: str | None) -> bool:
    return bool(name and _NAME.fullmatch(name))


def take(state_folder: Path, name: str) -> Actor | None:
    """None if a fleet is using that name."""
    lock = open_lock(state_folder, name)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return Actor(name, lock)


def take_first_free(state_folder: Path, count: int) -> list[Actor]:
    tried = (take(state_folder, f"fleet-{number}") for number in itertools.count(1))
    return list(itertools.islice(filter(None, tried), count))


def open_lock(state_folder: Path, name: str) -> BinaryIO:
    path = runtime_folder(state_folder) / f"{name}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")


def runtime_folder(state_folder: Path) -> Path:
    return state_folder / "run" / "fleet"
