"""Finding landings on their targets, also after a person has rebased, reworded or squashed them."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from soda_state.core.context import QueryContext
from soda_state.git.checkout import HEADS, Checkout
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.system import clock

# A squash indents its commits' messages, or leaves their trailers in the middle of its own.
_TRAILER = re.compile(r"^[ \t]*+(Task|Actor): (.*)", re.MULTILINE)


class _Commit(NamedTuple):
    id: str
    authorship: str  # Its author's time and its subject, which a rebase keeps.
    trailers: set[tuple[str, str]]


def left_target(ctx: QueryContext) -> list[AttemptRow]:
    """The landings, other than reverted ones, that their target no longer holds in any form.

    Only each task's latest attempt counts, and only on a target that still exists.
    """
    if not (landings := rows.select(ctx.db, f"ending = 'landed' AND {rows.IS_LATEST}")):
        return []
    commits = present_commits(Checkout(ctx, ctx.root), landings)
    return [landing for landing in landings if commits[landing.id] is None]


def present_commits(repository: Checkout, landings: Sequence[AttemptRow]) -> dict[int, str | None]:
    """By attempt, the commit that now holds its landing, or None if the target has lost it.

    Where the target has been deleted, it is the commit that landed.
    """
    commits = {landing.id: landing.landed_commit for landing in landings}
    for target in {landing.target for landing in landings}:
        own = [landing for landing in landings if landing.target == target]
        if moved := _not_on(repository, target, own):
            commits |= _find_again(repository, target, moved)
    return commits


def _not_on(repository: Checkout, target: str, landings: list[AttemptRow]) -> list[AttemptRow]:
    if (tip := repository.find_commit(HEADS + target)) is None:
        return []
    ids = "".join(f"{landing.landed_commit}\n" for landing in landings).encode()

    def listed(*args: str) -> set[str]:
        output = repository.read("rev-list", "--ignore-missing", *args, "--stdin", stdin=ids)
        return set(output.decode().split())

    present = listed("--no-walk") - listed(f"^{tip}")
    return [landing for landing in landings if landing.landed_commit not in present]


def _find_again(
    repository: Checkout, target: str, landings: list[AttemptRow]
) -> dict[int, str | None]:
    began = min(datetime.fromisoformat(landing.started_at) for landing in landings)
    since = f"--max-age={began.timestamp() - clock.DAY_SECONDS:.0f}"
    history = _log(repository, since, "--topo-order", HEADS + target)
    by_authorship = {commit.authorship: commit for commit in history}
    by_task: dict[str, list[_Commit]] = {}
    for commit in history:
        for task_id in (value for name, value in commit.trailers if name == "Task"):
            by_task.setdefault(task_id, []).append(commit)

    found: dict[int, str | None] = {}
    for landing in landings:
        own = [
            x for x in by_task.get(landing.task_id, []) if ("Actor", landing.actor) in x.trailers
        ]
        landed_too = rows.select(
            repository.ctx.db, "task_id = ? AND landed_commit IS NOT NULL", landing.task_id
        )
        # Trailers do not tell apart two landings of one task, and a rebase drops a merge with its
        # trailers. The last commit of the work itself is then known by its authorship.
        if len(landed_too) > 1 or not own:
            originals = (f"{landing.landed_commit}", f"{landing.landed_commit}^2")
            last = [x for name in originals for x in _last_of(repository, name)]
            own = [by_authorship[x.authorship] for x in last if x.authorship in by_authorship]
        found[landing.id] = own[0].id if own else None
    return found


def _last_of(repository: Checkout, name: str) -> list[_Commit]:
    """The commit, or for a merge's second parent, its last commit that is no merge."""
    if repository.find_commit(name) is None:
        return []
    how = ("--first-parent", "--no-merges") if name.endswith("^2") else ()
    return _log(repository, "-1", *how, name)


def _log(repository: Checkout, *args: str) -> list[_Commit]:
    entries = (text.split("\n", 2) for text in repository.log("%H%n%at %s%n%B", *args))
    return [_Commit(id, authorship, _trailers(body)) for id, authorship, body in entries]


def _trailers(message: str) -> set[tuple[str, str]]:
    return {(name, value.strip()) for name, value in _TRAILER.findall(message)}
