"""The limit on attempts, which stops a hopeless task from being handed out for ever."""

from soda_state.core.context import CommandContext, QueryContext
from soda_state.db import messages
from soda_state.handlers.tasks.session import TrackerSession
from soda_state.trackers.base import Changes


def is_reached(ctx: QueryContext, task_id: str) -> bool:
    """Whether the task will have used up its attempts, once the latest has ended unlanded."""
    (count,) = ctx.db.execute(
        "SELECT count(*) FROM attempts "
        "WHERE task_id = ? AND is_counted AND review_of IS NULL AND base IS NOT NULL",
        (task_id,),
    ).fetchone()
    return bool(count) and bool(count >= ctx.settings().max_attempts)


def block(session: TrackerSession, task_id: str) -> None:
    """Block the task. Once the command has made its last write to the tracker, `ask_a_person`."""
    session.note(task_id, _question(task_id))
    session.tracker.update(task_id, Changes(status="blocked"))


def ask_a_person(ctx: CommandContext, task_id: str) -> None:
    messages.ask_about(ctx.db, task_id, _question(task_id), ctx.now, ctx.envelope.id)
    start_again(ctx, task_id)


def start_again(ctx: CommandContext, task_id: str) -> None:
    ctx.db.execute("UPDATE attempts SET is_counted = 0 WHERE task_id = ?", (task_id,))


def _question(task_id: str) -> str:
    return (
        f"{task_id} is blocked, because it has used up its attempts. Can a person make it clearer, "
        f"split it or close it? `soda-state task attempts {task_id}` shows what was tried, and "
        f"`soda-state task unblock {task_id}` starts the count again. A reply alone does not."
    )
