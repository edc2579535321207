"""What differs: between HEAD, the index and the files, or between two trees."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from soda_state.git.checkout import Checkout, fields

NO_FILE, LINK, SUBMODULE = "000000", "120000", "160000"

# How `ls-files -v --stage -z` lists a file with assume-unchanged or skip-worktree.
_OVERLOOKED = re.compile(rb"\0[hsS] 100\d+ (\w+) 0\t([^\0]*)")


class TreeEntry(NamedTuple):
    """A path as a tree or an index has it. One that it lacks has the mode `NO_FILE`."""

    mode: str
    object: str
    path: str

    @property
    def is_file(self) -> bool:
        return self.mode not in (NO_FILE, SUBMODULE)


class Change(NamedTuple):
    old: TreeEntry
    new: TreeEntry

    @property
    def path(self) -> str:
        return self.new.path


class Status(NamedTuple):
    """A rename counts as both its paths. A repository inside this one ends in a slash."""

    branch: str | None
    head: str | None
    staged: dict[str, TreeEntry]
    unstaged: list[str]
    missing: dict[str, TreeEntry]  # Those of `unstaged` that were deleted.
    conflicted: list[str]
    untracked: list[str]
    ignored: list[str]

    @property
    def uncommitted(self) -> set[str]:
        return {*self.staged, *self.unstaged, *self.untracked}


def read_status(checkout: Checkout, *options: str, env: Mapping[str, str] | None = None) -> Status:
    output = checkout.read(
        *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        *("--untracked-files=all", *options),
        env=env,
    )
    status, headers = Status(None, None, {}, [], {}, [], [], []), {}
    for record in fields(output):
        kind, rest = record.split(" ", 1)
        if kind == "#":
            name, _, headers[name] = rest.partition(" ")
        elif kind == "1":
            flags, _, _, mode, _, _, staged_object, path = rest.split(" ", 7)
            if flags[0] != ".":
                status.staged[path] = TreeEntry(mode, staged_object, path)
            if flags[1] != ".":
                status.unstaged.append(path)
            if flags[1] == "D":
                status.missing[path] = TreeEntry(NO_FILE, staged_object, path)
        elif kind == "u":
            path = rest.split(" ", 9)[-1]
            status.conflicted.append(path)
            status.unstaged.append(path)
        else:
            (status.untracked if kind == "?" else status.ignored).append(rest)
    branch, head = headers["branch.head"], headers["branch.oid"]
    return status._replace(
        branch=checkout.branch() if branch == "(detached)" else branch,  # A legal name, too.
        head=None if head == "(initial)" else head,
    )


def hidden_edits(checkout: Checkout) -> list[str]:
    """Edits that `git status` was told to overlook, with assume-unchanged or skip-worktree."""
    listing = b"\0" + checkout.read("ls-files", "-v", "--stage", "-z")
    return [
        path
        for staged, name in _OVERLOOKED.findall(listing)
        if (checkout.path / (path := os.fsdecode(name))).is_file()
        if checkout.line("hash-object", "--", path) != staged.decode()
    ]


def changes_between(checkout: Checkout, old: str | None, new: str) -> list[Change]:
    """None stands for the time before the first commit."""
    return parse_changes(checkout.read("diff-tree", "-r", "-z", old or checkout.empty_tree, new))


def parse_changes(raw_diff: bytes) -> list[Change]:
    records, changes = iter(fields(raw_diff)), []
    for record, path in zip(records, records, strict=True):
        old_mode, new_mode, old, new, _ = record.removeprefix(":").split(" ")
        changes.append(Change(TreeEntry(old_mode, old, path), TreeEntry(new_mode, new, path)))
    return changes


def with_ancestors(path: str) -> list[str]:
    """A path and every folder that holds it, up to the top, which is the empty string."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:length]) for length in range(len(parts) + 1)]
