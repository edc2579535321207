"""What an agent is told between tool calls, as facts: models take orders for prompt injection."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from soda_state.agents.hooks.view import live_attempts
from soda_state.core.context import QueryContext
from soda_state.db import messages
from soda_state.handlers.inputs import pending as pending_inputs
from soda_state.handlers.tasks import leases
from soda_state.landing import rows
from soda_state.landing.worktree import path_of
from soda_state.system import clock

_QUOTED_BYTES = 2_000
_NAMED_PATHS, _PATH_BYTES = 8, 150


class News(NamedTuple):
    keys: list[str]  # What it tells. Once all of them have been told, it is no longer news.
    text: str


class Overlap(NamedTuple):
    """Files that the actor's attempt and another have both changed."""

    own_id: int
    other_id: int
    has_landed: bool
    paths: list[str]


def lost_claims(ctx: QueryContext) -> Iterator[News]:
    for lease in leases.of_actor(ctx):
        if not lease.is_live and leases.is_held(ctx, lease):
            yield News(
                [f"late {lease.claim_id} {lease.expires_at}"],
                f"Your claim on {lease.task_id} has expired, so another agent may take the task. "
                "Nobody has yet: task_renew keeps it, and task_land still works.",
            )
        elif not lease.is_live:
            holder = leases.on_task(ctx, lease.task_id)
            if holder and holder.is_live:
                state = f"{holder.actor} holds it now"
            else:
                state = "if it is still open, task_begin with its id takes it up again"
            how = "was ended" if lease.is_lost else "has expired"
            yield News(
                [f"claim {lease.claim_id}"],
                f"Your claim on {lease.task_id} {how}, so this attempt cannot land; {state}.",
            )


def still_held(held: list[leases.Lease]) -> Iterator[News]:
    for lease in held:
        yield News(
            [f"stop {lease.claim_id}"],
            f"You still hold {lease.task_id}, and nobody else can work on it until your lease "
            "runs out. If it is done, land it with task_land. If you are leaving it, use "
            "task_release and say where it stands. If you are only waiting for a person's answer, "
            "stop as you meant to.",
        )


def strays(ctx: QueryContext, noted: str) -> Iterator[News]:
    """Edits in a person's checkout, from the lines that `edits.note_strays` wrote."""
    own = next((one for one in live_attempts(ctx) if one.actor == ctx.actor), None)
    if own is None:
        return
    folder = path_of(ctx, own).resolve()
    for at, edited in map(json.loads, noted.splitlines()):
        # The worktree of an attempt from release 0.2 lies inside the main checkout.
        paths = [path for path in edited if not Path(path).is_relative_to(folder)]
        if paths and clock.timestamp(at) > own.started_at:
            yield News(
                [f"stray {at}"],
                f"You have edited {_some(paths)} in a person's checkout, so that edit will not "
                f"land with {own.task_id}. The task's files are in {folder}. If it was a mistake, "
                "make the edit there, and undo only your own: the person may have work in the "
                "same files.",
            )


def unread(ctx: QueryContext) -> Iterator[News]:
    """They stay in the inbox until the agent acknowledges them."""
    assert ctx.actor is not None
    for message in messages.inbox(ctx.db, ctx.actor, ctx.now, sys.maxsize).messages:
        said = quote(message.text, "soda-state message inbox")
        key = f"message {message.id} at {message.sent_at}"  # After a restore, ids are used again.
        yield News([key], f"Unacknowledged {message.heading()}{said}")


def newest_input(ctx: QueryContext) -> int:
    newest: int = ctx.db.execute("SELECT coalesce(max(id), 0) FROM human_inputs").fetchone()[0]
    return newest


def inputs(ctx: QueryContext, after: int) -> Iterator[News]:
    """Also input that another agent has consumed: a pause is meant for everybody."""
    pending = json.dumps([one.id for one in pending_inputs(ctx.db, None)])
    found = ctx.db.execute(
        "SELECT id, input_type, content, created_at, consumed_at, consumed_by FROM human_inputs "
        "WHERE (id > ?1 OR id IN (SELECT value FROM json_each(?2))) "
        "AND actor IS NOT ?3 AND consumed_by IS NOT ?3 ORDER BY id",
        (after, pending, ctx.actor),
    )
    for id, type, content, created_at, consumed_at, consumed_by in found:
        state = f"consumed by {consumed_by or 'another'}" if consumed_at else "pending"
        said = quote(content, "soda-state input list")
        key = f"input {id} at {created_at}"
        yield News([key], f"Input {id} from a person ({type}, {state}){said}")


def overlaps(ctx: QueryContext, found: list[Overlap], told: set[str]) -> Iterator[News]:
    for own_id, other_id, has_landed, paths in found:
        by_key = {f"overlap {own_id} {other_id} {has_landed} {path}": path for path in paths}
        new = [path for key, path in by_key.items() if key not in told]
        if not new or not rows.select(ctx.db, "id = ? AND ending IS NULL", own_id):
            continue
        other = rows.by_id(ctx.db, other_id)
        if has_landed:
            text = f"{other.actor} has landed {other.task_id} on {other.target}, which changes"
        else:
            text = f"{other.actor}, at work on {other.task_id}, has also changed"
        yield News([*by_key], f"{text} {_some(new)}. Your own changes there may conflict.")


def _some(paths: list[str]) -> str:
    more = len(paths) - _NAMED_PATHS
    return ", ".join(map(_short, paths[:_NAMED_PATHS])) + (f" and {more} more" if more > 0 else "")


def _short(path: str) -> str:
    """Its end, quoted. Every item of news must fit in one reply."""
    return repr(path.encode()[-_PATH_BYTES:].decode(errors="ignore"))


def quote(text: str, command: str) -> str:
    """Somebody's words, marked on every line so that they cannot pass for ours."""
    marked = "".join(f"\n> {line}" for line in text.splitlines())
    kept = marked.encode()[:_QUOTED_BYTES].decode(errors="ignore")
    rest = f"\n(`{command}` has the rest.)" if kept != marked else ""
    return f":{kept}{rest}" if text else "."
