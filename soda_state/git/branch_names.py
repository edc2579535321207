"""Which names a new branch can have."""

import os
import re

from soda_state.errors import Rejected
from soda_state.git.checkout import HEADS, Checkout

_LONGEST_PART_BYTES = 240  # A file's name, less room for a number and `.lock`.
_PLAIN_NAME = re.compile(r"[\w-]+(/[\w-]+)*")  # Valid without asking git.


class BranchNames:
    """The names that are taken, as a branch or as a folder of branches."""

    def __init__(self, checkout: Checkout) -> None:
        self._folder = checkout.shared_folder / HEADS
        self._branches: set[str] = set()
        self._folders: set[str] = set()
        self._numbers: dict[str, int] = {}  # Below this, each suffix of the name is taken.
        for name in checkout.branches():
            self.take(name)

    def take(self, name: str) -> None:
        self._branches.add(name)
        self._folders.update(_parents(name))

    def free(self, name: str) -> str:
        """The name itself, or else the first of `name-2`, `name-3` and so on that is free."""
        if parent := next((p for p in _parents(name) if p in self._branches), None):
            raise Rejected(
                "conflict",
                f"Git cannot have both the branch {parent!r} and {name!r}. Choose another name.",
            )
        number = self._numbers.get(name, 1)
        while self._is_taken(candidate := name if number == 1 else f"{name}-{number}"):
            number += 1
        self._numbers[name] = number
        return candidate

    def _is_taken(self, name: str) -> bool:
        # On a case-insensitive disk, the file reveals a name that differs only in case.
        return name in self._branches or name in self._folders or (self._folder / name).is_file()


def check_name(checkout: Checkout, name: str) -> None:
    if (
        name.startswith("-")
        or name in ("HEAD", "@")
        or "\0" in name
        or max(map(len, os.fsencode(name).split(b"/"))) > _LONGEST_PART_BYTES
        or not (_PLAIN_NAME.fullmatch(name) or _is_valid(checkout, name))
    ):
        raise Rejected(
            "invalid",
            f"{name!r} cannot be the name of a branch. Use a short one such as feature/login, "
            "with no spaces, no leading - and none of ~^:?*[\\.",
        )


def _is_valid(checkout: Checkout, name: str) -> bool:
    return checkout.ask("check-ref-format", HEADS + name).status == 0


def _parents(name: str) -> list[str]:
    return [name[:end] for end, character in enumerate(name) if character == "/"]
