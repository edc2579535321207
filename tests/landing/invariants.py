"""What must hold of a target after any crash, read from git itself."""

from functools import cache
from typing import NamedTuple

from tests.support import git

_TRAILERS = ("Task", "Reverts-task", "Actor")


class Tip(NamedTuple):
    commit: str
    landed: str
    reverted: str
    actor: str


def recording(check, log):
    """A check command that notes each commit that passes."""
    return f"{check} && git rev-parse HEAD >> {log}"


def tips(repo, branch="main"):
    """The commits that landings and reverts gave the branch, oldest first."""
    fields = "".join(f"%x00%(trailers:key={key},valueonly,separator=%x2C)" for key in _TRAILERS)
    log = git(repo, "log", "--first-parent", "--reverse", f"--format=%H{fields}", branch)
    found = (Tip(*line.split("\0")) for line in log.splitlines())
    return [tip for tip in found if tip.landed or tip.reverted]


def moves(repo, branch="main"):
    """The commits to which landings and reverts moved the branch, one for each batch."""
    kinds = ("task.land", "task.revert", "task.approve", "run.merge_upstream")
    ours = [f"--grep-reflog={kind}" for kind in kinds]
    return git(repo, "log", "--walk-reflogs", "--format=%H", *ours, branch).split()


def unchecked(repo, log, branch="main"):
    """The tips that we gave the branch, and whose files, the tracker's aside, no check passed."""
    moved_to = moves(repo, branch)  # They are read first, as landings may be under way.
    passed = set(log.read_text().split()) if log.exists() else set()
    others = [commit for commit in moved_to if commit not in passed]
    passed_files = {_files(repo, commit) for commit in passed} if others else set()
    return [commit for commit in others if _files(repo, commit) not in passed_files]


@cache  # The soak asks about every commit again after each kill.
def _files(repo, commit):
    entries = git(repo, "ls-tree", commit).splitlines()
    return tuple(entry for entry in entries if not entry.endswith(("\t.sudocode", "\t.trace")))
