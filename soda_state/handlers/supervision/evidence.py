"""What a reviewer judges a task by: its diff, and what its check printed."""

import os
import re
from itertools import groupby
from pathlib import Path

from msgspec.structs import asdict

from soda_state.commands.supervision import (
    CheckOutput,
    CommitPatch,
    FilePatch,
    ReadCheckOutput,
    ShowCommit,
)
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout, shown
from soda_state.handlers.git.code import changed_files
from soda_state.system.excerpts import start_and_end


@handles(ShowCommit)
def show_commit(query: ShowCommit, ctx: QueryContext) -> CommitPatch:
    checkout = Checkout(ctx)
    commit = checkout.commit_of(query.commit)
    author, message = map(shown, checkout.log("%aN%x00%B", "-1", commit))
    start = _start_of(checkout, commit, query.base) or checkout.empty_tree
    pairs = zip(
        changed_files(checkout, start, commit), _patches(checkout, start, commit), strict=True
    )
    chosen = [(file, patch) for file, patch in pairs if query.path in (None, file.path)]
    if query.path and not chosen:
        raise Rejected("not_found", f"{query.path!r:.200} is not among that diff's files.")
    share = _largest_share([len(patch) for _, patch in chosen], query.max_bytes)
    files = [
        FilePatch(
            **asdict(file), patch=patch[:share].decode(errors="replace"), is_cut=len(patch) > share
        )
        for file, patch in chosen
    ]
    result = CommitPatch(commit, author, message.rstrip(), "", any(x.is_cut for x in files), files)
    if not query.by_file:
        result.patch = "".join(file.as_text() for file in files)
        for file in files:
            file.patch = ""
    return result


def _start_of(checkout: Checkout, commit: str, base: str | None) -> str | None:
    """Once `base` holds the commit, their merge base is that commit, and would show no change."""
    if base is not None:
        tip = checkout.commit_of(base)
        if (fork := checkout.find("merge-base", tip, commit)) != commit:
            return fork
        since = checkout.line("rev-list", "--first-parent", tip, f"^{commit}", "--").split()
        if since and (fork := checkout.find_commit(f"{since[-1]}^")) != commit:
            return fork
    return checkout.find_commit(f"{commit}^")


def _patches(checkout: Checkout, start: str, commit: str) -> list[bytes]:
    """One for each file. Git gives a file whose type has changed two, under the same heading."""
    whole = checkout.read(
        *("-c", "core.quotePath=false", "diff-tree", "--patch", "--find-renames", start, commit)
    )
    parts = re.split(rb"^(?=diff --git )", whole, flags=re.MULTILINE)[1:]
    return [b"".join(same) for _, same in groupby(parts, lambda part: part.partition(b"\n")[0])]


def _largest_share(sizes: list[int], total: int) -> int:
    """The most that each may have, if those that need less leave the rest to the others."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - done)):
            return share
        total -= size
    return max(sizes, default=0)


@handles(ReadCheckOutput)
def read_check_output(query: ReadCheckOutput, ctx: QueryContext) -> CheckOutput:
    # Only the name counts, so that no other folder can be read.
    path = ctx.project.logs / Path(query.output_path).name
    if not os.path.isfile(path):
        raise Rejected(
            "not_found",
            f"No check's output is named {path.name!r:.100}. It may have been pruned. "
            "`soda-state task attempts` lists the checks.",
        )
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        text = start_and_end(file, query.max_bytes)
    return CheckOutput(text, size, size > query.max_bytes)
