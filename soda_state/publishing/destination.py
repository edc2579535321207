"""Which branch is published, to which remote, and for which base. Nothing here uses the network."""

from typing import NamedTuple

from soda_state.commands.parsing import suggest
from soda_state.commands.publishing import Publication
from soda_state.db import publications
from soda_state.db.runs import current_branch, run_id_or_current
from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout
from soda_state.landing import rows
from soda_state.publishing.remote import Branches


class Destination(NamedTuple):
    remote: str
    base: str
    branch: str
    run_id: str | None


def choose_target(repository: Checkout) -> str:
    if target := current_branch(repository.ctx.db) or repository.branch():
        return target
    raise Rejected(
        "invalid",
        f"No run names a branch, and {repository.path} has a detached HEAD, so there is nothing to "
        "publish. Check out a branch there, or start a run with one.",
    )


def merged_last(repository: Checkout, target: str) -> Publication | None:
    """The last publication, if it was merged into `target` and no work has been done since."""
    db = repository.ctx.db
    last = publications.last(db)
    if not (last and last.is_merged and last.base == target) or run_id_or_current(db, None):
        return None
    since = "target = ? AND landed_commit IS NOT NULL AND ended_at > ?"
    return None if rows.newest(db, since, target, last.published_at) else last


def choose_remote(repository: Checkout, named: str | None, target: str) -> str:
    remotes = repository.line("remote").split()
    if named is None:
        last = publications.last(repository.ctx.db, "branch = ?", target)
        usual = (last and last.remote, "origin", remotes[0] if len(remotes) == 1 else None)
        named = next((name for name in usual if name in remotes), None)
    if named is not None and named in remotes:
        return named
    # What was named is not repeated, since it may be an address with a token in it.
    way_out = f"Give one of these as remote: {', '.join(remotes)}." if remotes else ""
    raise Rejected(
        "not_found",
        f"There is no {'such ' if named else 'default ' if remotes else ''}remote. "
        f"{way_out or 'Add one with `git remote add origin URL`.'}",
    )


def choose_base(
    repository: Checkout, named: str | None, remote: str, target: str, theirs: Branches
) -> str:
    """Work goes straight to a base, or to the remote's default branch, only if that is named."""
    last = publications.last(repository.ctx.db, "remote = ? AND branch = ?", remote, target)
    base = named or (last and last.base) or theirs.default
    if target in (base, theirs.default) and named != target:
        raise Rejected(
            "invalid",
            f"The target, {target}, is the base branch of {remote}, so nothing was pushed. Start a "
            f"run on a branch of its own, or to push straight to it, give --base {target}.",
        )
    if base is None:
        raise Rejected(
            "not_found",
            f"{remote} has no default branch. Push your main branch there, or give --base.",
        )
    if base != target and base not in theirs.tips:
        hint = suggest(base, theirs.tips) or " Push it there, or give another as --base."
        raise Rejected("not_found", f"{remote} has no branch {base!r}.{hint}")
    return base
