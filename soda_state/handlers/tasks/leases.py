"""The `claims` table, and who may act on a claimed task.

A claim that its holder ends is deleted. One that is taken away stays, marked `lost`, so that its
holder is refused later. An expired one is the task's claim until somebody else acts on the task,
and if it is for an attempt, its holder may go on until then.

Time in the queue counts against nobody. A lease runs from when it is granted or renewed, and each
command finds it live or expired as of when that command was accepted. Nor does it run out
while its holder is in the landing queue.
"""

import os
import time
from typing import NamedTuple

from msgspec.structs import replace

from soda_state.commands.attempt_results import Ending
from soda_state.commands.tasks import Task
from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import Rejected
from soda_state.landing import rows
from soda_state.system import clock

WORKABLE = ("open", "in_progress")


class Lease(NamedTuple):
    task_id: str
    actor: str
    claim_id: str
    seconds: float
    expires_at: str
    is_live: bool
    is_lost: bool


class Caller(NamedTuple):
    """A caller is known by its claim's id if it gives one, else by its actor."""

    actor: str | None
    claim_id: str | None = None
    force: bool = False

    def owns(self, lease: Lease) -> bool:
        return lease.claim_id == self.claim_id if self.claim_id else lease.actor == self.actor


def on_task(ctx: QueryContext, task_id: str) -> Lease | None:
    return next(iter(_select(ctx, "task_id = ? AND NOT lost", task_id)), None)


def by_task(ctx: QueryContext) -> dict[str, Lease]:
    return {lease.task_id: lease for lease in _select(ctx, "NOT lost")}


def of_actor(ctx: QueryContext) -> list[Lease]:
    """The caller's leases, lost ones included."""
    return _select(ctx, "actor = ?", ctx.actor)


def is_held(ctx: QueryContext, lease: Lease) -> bool:
    """Whether its holder may still act: it is live, or is for an attempt that nobody has taken."""
    if lease.is_live or lease.is_lost:
        return lease.is_live
    under_way = "task_id = ? AND claim_id = ? AND ending IS NULL"
    return rows.newest(ctx.db, under_way, lease.task_id, lease.claim_id) is not None


def shown_on(task: Task, lease: Lease | None) -> Task:
    """The task with its claim fields filled in."""
    if lease and lease.is_live and task.status != "closed":
        return replace(task, claimed_by=lease.actor, claim_expires_at=lease.expires_at)
    return task


def check_caller(ctx: QueryContext, task: Task, caller: Caller) -> None:
    """Reject a caller whose claim on the task has lapsed, or if another caller holds it."""
    if caller.force:
        return
    leases = _select(ctx, "task_id = ?", task.id)
    own = next(filter(caller.owns, leases), None)
    if own and is_held(ctx, own):
        return
    if own or (caller.claim_id and task.status != "closed"):
        raise Rejected(
            "lease_expired",
            f"Your claim on {task.id} has expired or was ended, and the task may have gone to "
            "someone else. Claim it again, or use force.",
        )
    if task.status != "closed" and (other := next((x for x in leases if x.is_live), None)):
        raise held_by_another(other, "Leave it to them, or use force.")


def require_claim(ctx: QueryContext, task: Task, claim_id: str | None, refused: str) -> None:
    """Reject a command that was meant for another claim. An empty `claim_id` stands for none."""
    if claim_id is None:
        return
    lease = on_task(ctx, task.id)
    if claim_id != (lease.claim_id if lease else ""):
        now = f"{lease.actor} has claimed it" if lease else "that claim has ended"
        raise Rejected("conflict", f"{task.id} was not {refused}, because {now} meanwhile.")


def held_by_another(lease: Lease, way_out: str) -> Rejected:
    return Rejected(
        "conflict",
        f"{lease.task_id} is claimed by {lease.actor} until {lease.expires_at}. {way_out}",
        {"claimed_by": lease.actor, "expires_at": lease.expires_at},
    )


def grant(ctx: CommandContext, task_id: str, actor: str, seconds: float | None) -> None:
    """Give the actor the task's claim. One that it still holds is kept."""
    if (lease := on_task(ctx, task_id)) and lease.actor == actor and is_held(ctx, lease):
        resume(ctx, lease, seconds)
        return
    end(ctx, task_id, Caller(actor))
    seconds = seconds or ctx.settings().lease_seconds
    ctx.db.execute(
        "INSERT INTO claims (task_id, actor, claim_id, lease_seconds, expires_at, granted_at) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (task_id, actor, os.urandom(6).hex(), seconds, _expiry(seconds), _expiry(0)),
    )


def extend(ctx: CommandContext, task_id: str, seconds: float) -> None:
    ctx.db.execute(
        "UPDATE claims SET lease_seconds = ?, expires_at = ? WHERE task_id = ? AND NOT lost",
        (seconds, _expiry(seconds), task_id),
    )


def resume(ctx: CommandContext, lease: Lease, seconds: float | None) -> None:
    """Give a holder its claim again. It is renewed if asked, or if it ran out during the wait."""
    if seconds or lease.expires_at <= _expiry(0):
        extend(ctx, lease.task_id, seconds or lease.seconds)


def end(
    ctx: CommandContext,
    task_id: str,
    caller: Caller,
    ending: Ending = "released",
    note: str | None = None,
) -> None:
    """End the task's claim, whoever holds it, and with it the attempt that it was for."""
    if ending == "closed":
        rows.withdraw(ctx.db, task_id)
    for lease in _select(ctx, "task_id = ?", task_id):
        if lease.is_live or (not lease.is_lost and (caller.owns(lease) or ending == "closed")):
            rows.end(ctx.db, task_id, ending, ctx.now, note)
        elif not lease.is_lost:
            rows.end(ctx.db, task_id, "expired", lease.expires_at)
        if caller.owns(lease):
            ctx.db.execute("DELETE FROM claims WHERE task_id = ? AND actor = ?", lease[:2])
        elif not lease.is_lost:
            ctx.db.execute("UPDATE claims SET lost = 1 WHERE task_id = ? AND actor = ?", lease[:2])


def _expiry(seconds: float) -> str:
    return clock.timestamp(time.time() + seconds)


def _select(ctx: QueryContext, condition: str, *values: object) -> list[Lease]:
    found = ctx.db.execute(
        "SELECT task_id, actor, claim_id, lease_seconds, expires_at, "
        f"NOT lost AND expires_at > ?, lost FROM claims WHERE {condition} ORDER BY rowid",
        (ctx.now, *values),
    )
    leases = [Lease(*row) for row in found]
    if all(lease.is_live or lease.is_lost for lease in leases):
        return leases
    from soda_state.landing import landing_queue

    landing = {entry.claim_id for entry in landing_queue.entries(ctx.project)}
    return [x._replace(is_live=not x.is_lost) if x.claim_id in landing else x for x in leases]
