"""An agent moves to its worktree, but its server stays in the checkout where it was started."""

from pathlib import Path
from typing import Any

from soda_state.client.client import Client
from soda_state.commands.attempts import ListAttempts
from soda_state.commands.base import Request
from soda_state.commands.git import AddWorktree, CommitFiles, ListWorktrees
from soda_state.commands.journal import ListJournal, ShowReceipt
from soda_state.errors import Rejected


def refuse_ambiguous_commit(client: Client, request: Request[Any], actor: str) -> None:
    """Committing everything in the server's checkout would take other people's unfinished files."""
    if not isinstance(request, CommitFiles) or request.worktree is not None:
        return
    if not (request.all or any(Path(path) == Path() for path in request.paths)):
        return
    branches, paths = _worktrees_given_to(client, actor)
    worktrees = client.call(ListWorktrees()).worktrees
    around = (tree for tree in worktrees if Path.cwd().is_relative_to(tree.path))
    here = max(around, key=lambda tree: len(tree.path), default=worktrees[0])
    for tree in worktrees:
        if tree != here and (tree.branch in branches or tree.path in paths):
            raise Rejected(
                "invalid",
                f"This is ambiguous: you have the worktree {tree.path}, but this server runs in "
                f"{here.path}, which may hold other people's work. Give one of them as `worktree`.",
            )


def _worktrees_given_to(client: Client, actor: str) -> tuple[set[str], set[str]]:
    """The branches of its attempts, and the paths that it added, whichever way it asked."""
    attempts = client.call(ListAttempts(by_actor=actor)).attempts
    added = client.call(ListJournal(of_kind=AddWorktree.kind, by_actor=actor)).entries
    receipts = (client.call(ShowReceipt(entry.id)) for entry in added if entry.error is None)
    return {attempt.branch for attempt in attempts}, {each.result["path"] for each in receipts}
