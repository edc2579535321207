"""The slots' names: `fleet-1`, `fleet-2` and so on.

A fleet holds a lock for each name that it uses. So a second fleet takes other names, a restarted
one gets its worktrees back, and a name whose lock is free belongs to a fleet that has ended.

Locks reach no further than their machine, so a fleet in a clone adds a suffix to its names, as in
`fleet-1@build7-3fa9c2`. What a lost machine held is freed by its leases.
"""

import fcntl
import itertools
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from soda_state.commands.messages import FLEET_ACTOR
from soda_state.system import files


@dataclass(frozen=True)
class Actor:
    name: str
    lock: BinaryIO

    def close(self) -> None:
        self.lock.close()


def is_of_a_fleet(name: str | None) -> bool:
    return bool(name and FLEET_ACTOR.fullmatch(name))


def suffix_of(name: str) -> str:
    return "".join(name.partition("@")[1:])


def suffix_for_clone(state_folder: Path) -> str:
    """Hosts may share a name, and containers a copied home, so it takes both to tell them apart."""
    path = runtime_folder(state_folder) / "token"
    if not path.exists():
        files.replace(path, os.urandom(3).hex().encode())
    host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0])
    return f"@{host}-{path.read_text()}"


def take(state_folder: Path, name: str) -> Actor | None:
    """None if a fleet is using that name."""
    lock = open_lock(state_folder, name)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return Actor(name, lock)


def take_first_free(state_folder: Path, count: int, suffix: str = "") -> list[Actor]:
    tried = (take(state_folder, f"fleet-{number}{suffix}") for number in itertools.count(1))
    return list(itertools.islice(filter(None, tried), count))


def open_lock(state_folder: Path, name: str) -> BinaryIO:
    path = runtime_folder(state_folder) / f"{name}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")


def runtime_folder(state_folder: Path) -> Path:
    return state_folder / "run" / "fleet"
