"""Making an attempt's folder on one machine like its folder on another.

An attempt that is begun from a clone has a worktree there, and the usual one on the writer's
machine. Everything that judges, lands, saves or hands over work reads the writer's, as for any
attempt. The two are kept alike through images. An image is a commit whose tree has the files, whose
parents are HEAD and any MERGE_HEAD, and whose message has the rest. Like folders have the same one.
"""

import json
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from soda_state.errors import Rejected
from soda_state.git.build_commit import own_identity
from soda_state.git.checkout import HEADS, Checkout, as_input, fields
from soda_state.git.index import copy_index, scratch_index
from soda_state.git.status import read_status
from soda_state.landing import commits, unwanted
from soda_state.landing.candidate import read_commit
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree
from soda_state.system import files

IMAGE = "SODA_IMAGE_HEAD"  # A bundle needs a ref. Like ORIG_HEAD, this one is its worktree's own.
ORIGIN = "image"  # In the origin of a clone's landing, it names the image that is meant to land.
_MARKER = "soda-mirror"
_SAME_EVERYWHERE = own_identity("@1 +0000")


class _Stage(NamedTuple):
    """One side of a conflict, as the index has it."""

    mode: str
    blob: str
    number: int
    path: str


class _Rest(msgspec.Struct):
    """What an image's tree does not say."""

    untracked: list[str]
    unmerged: list[_Stage]
    stray: dict[str, str]  # Work that no image can hold, each with words that follow its path.


class Mirrored(msgspec.Struct):
    """The mark on a worktree of the writer's whose attempt is worked on in a clone."""

    branch: str
    received: str | None = None  # None until the folder has been made like an image.
    stray: dict[str, str] = {}


def capture(
    worktree: LastingWorktree,
    stray: dict[str, str] | None = None,
    is_meant: Callable[[str], bool] = lambda _: False,
) -> str:
    """The folder's image, with no ignored files, and no caches but those that are meant.

    The folder and its index are only read, since an agent may be at work there.
    """
    status, head = read_status(worktree), worktree.commit_of("HEAD")
    caches = unwanted.caches(worktree, status.untracked, head)
    untracked = [
        path
        for path in status.untracked
        if not path.endswith("/") and (path not in caches or is_meant(path))
    ]
    with scratch_index(worktree) as scratch:
        index = copy_index(worktree, scratch.path)
        index.add([*status.unstaged, *untracked])
        tree = index.write_tree()
    unmerged = [*_unmerged(worktree)] if status.conflicted else []
    # Unlike msgspec, `json` keeps the paths that are not UTF-8.
    message = json.dumps(msgspec.structs.asdict(_Rest(untracked, unmerged, stray or {})))
    merging = ("-p", "MERGE_HEAD") if worktree.unfinished() == "merge" else ()
    commit = ("commit-tree", "-p", head, *merging, tree)
    return worktree.run(*commit, stdin=message.encode(), env=_SAME_EVERYWHERE).decode().strip()


def apply(
    worktree: LastingWorktree, branch: str, old: str, new: str, *, force: bool = False
) -> dict[str, str]:
    """Take a folder from the image `old` to `new`, and give the work that `new` could not hold.

    Without `force`, git refuses to overwrite a file that has been edited since `old`.
    """
    image = read_commit(worktree, new)
    try:
        rest = msgspec.convert(json.loads(image.message), _Rest)
        head, *merging = image.parents
    except (ValueError, RecursionError):
        raise Rejected("invalid", f"The commit {new} is not the image of a folder.") from None
    worktree.run("read-tree", "--reset", old)
    worktree.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
    worktree.run("read-tree", "-u", *(["--reset"] if force else ["-m", old]), new)
    worktree.run("update-ref", "-m", "soda-state: mirror", HEADS + branch, head)
    worktree.run("symbolic-ref", "HEAD", HEADS + branch)
    worktree.run("merge", "--quit")
    if merging:
        files.replace(worktree.own_folder / "MERGE_HEAD", f"{merging[0]}\n".encode())
    _untrack(worktree, rest.untracked)
    _mark_conflicts(worktree, rest.unmerged)
    worktree.update_submodules()
    return rest.stray


def mark_of(worktree: Checkout, attempt: AttemptRow) -> Mirrored | None:
    content = (worktree.path / ".git").is_file() and files.read(worktree.own_folder / _MARKER)
    mark = msgspec.json.decode(content, type=Mirrored) if content else None
    return mark if mark and mark.branch == attempt.branch else None


def set_mark(worktree: LastingWorktree, mark: Mirrored) -> None:
    worktree.set_marker(_MARKER, msgspec.json.encode(mark).decode())


def require_current(worktree: Checkout, attempt: AttemptRow) -> dict[str, str]:
    """Refuse unless the writer's folder is what a remote caller means. Gives its stray work."""
    envelope, mark = worktree.ctx.envelope, mark_of(worktree, attempt)
    meant = envelope.origin.get(ORIGIN)
    if envelope.remote and mark and not meant:
        raise Rejected(
            "bad_checkout",
            f"The folder of {attempt.task_id} is in a clone, and the writer may lack its latest "
            "edits. Run this in that folder. If that is lost, run `soda-state task begin` in a "
            "clone to get what was last saved.",
        )
    if meant and meant != (mark and mark.received):
        raise Rejected(
            "abandoned", "Another version of your folder has reached the writer. Run this again."
        )
    return mark.stray if mark else {}


def _untrack(worktree: LastingWorktree, paths: list[str]) -> None:
    """A file stays staged if this machine ignores it or does not check it out, lest it be lost."""
    if paths:
        listing = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        seen = set(paths).difference(fields(worktree.read(*listing)))
        commits.untrack(worktree, (one for one in seen if os.path.lexists(worktree.path / one)))


def _mark_conflicts(worktree: LastingWorktree, unmerged: list[_Stage]) -> None:
    """A side that git made up for the merge is in no commit, and so has not travelled."""
    stages = [one for one in unmerged if worktree.ask("cat-file", "-e", one.blob).status == 0]
    commits.untrack(worktree, {one.path for one in stages})
    if lines := as_input(f"{one.mode} {one.blob} {one.number}\t{one.path}" for one in stages):
        worktree.run("update-index", "-z", "--index-info", stdin=lines)


def _unmerged(worktree: LastingWorktree) -> Iterator[_Stage]:
    for entry in fields(worktree.read("ls-files", "--unmerged", "-z")):
        facts, _, path = entry.partition("\t")
        mode, blob, number = facts.split(" ")
        yield _Stage(mode, blob, int(number), path)
