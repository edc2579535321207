"""What a reviewer judges a task by: its diff, and what its check printed."""

import os
from pathlib import Path

from soda_state.commands.supervision import CheckOutput, CommitPatch, ReadCheckOutput, ShowCommit
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout, fields, shown
from soda_state.landing.shell import output_folder


@handles(ShowCommit)
def show_commit(query: ShowCommit, ctx: QueryContext) -> CommitPatch:
    checkout = Checkout(ctx)
    commit = checkout.commit_of(query.commit)
    log = checkout.read(
        *("log", "-1", "-z", "--no-show-signature", "--encoding=UTF-8"),
        *("--format=%aN%x00%B", commit, "--"),
    )
    author, message = map(shown, fields(log))
    if query.base is None:
        start = checkout.find_commit(f"{commit}^")
    else:
        start = checkout.find("merge-base", checkout.commit_of(query.base), commit)
    patch = checkout.read(
        *("-c", "core.quotePath=false", "diff-tree", "--patch", "--find-renames"),
        *(start or checkout.empty_tree, commit),
    )
    text = patch[: query.max_bytes].decode(errors="replace")
    return CommitPatch(commit, author, message.rstrip(), text, len(patch) > query.max_bytes)


@handles(ReadCheckOutput)
def read_check_output(query: ReadCheckOutput, ctx: QueryContext) -> CheckOutput:
    # Only the name counts, so that no other folder can be read.
    path = output_folder(ctx.project) / Path(query.output_path).name
    if not os.path.isfile(path):
        raise Rejected(
            "not_found",
            f"No check's output is named {path.name!r:.100}. It may have been pruned. "
            "`soda-state task attempts` lists the checks.",
        )
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - query.max_bytes, 0))
        text = file.read(query.max_bytes).decode(errors="replace")
    return CheckOutput(text, size, size > query.max_bytes)
