"""What the writer makes of a failed check: a count for its attempt, or a task for its target."""

from pathlib import Path

from soda_state.commands.tasks import ReleaseTask
from soda_state.core.context import CommandContext, QueryContext
from soda_state.db import notices
from soda_state.errors import Busy, Failed, Rejected, SodaError, StoreError
from soda_state.handlers.tasks.claims import release_task
from soda_state.handlers.tasks.queries import root_or_default
from soda_state.handlers.tasks.session import open_session
from soda_state.landing import rows
from soda_state.landing.rows import AttemptRow
from soda_state.landing.shell import code_block
from soda_state.trackers.base import Changes, NewTask

_TARGET_FAILING = "target_failing"


def record(ctx: CommandContext, target: str, attempt: AttemptRow | None, error: SodaError) -> None:
    """Act on the error's cause, and add to the error what was done. A revert has no attempt."""
    if (cause := error.details.get("cause")) is None:
        return
    # The task to fix the target is the one that a failing target does not excuse.
    is_the_fix = attempt is not None and attempt.task_id == task_to_fix(ctx, target)
    try:
        if cause != "target":
            note_that_target_passes(ctx, target)
        elif not is_the_fix:
            error.details["task_id"] = task_id = _ask_for_a_fix(ctx, target, error)
            error.message = f"{task_id} is the task to fix {target}. {error.message}"
    except (Busy, StoreError):
        raise
    except (Failed, Rejected) as refusal:
        error.message = f"No task could be made to fix {target}: {refusal} {error.message}"
    if attempt is None or cause == "clash":
        return
    if cause == "change" or is_the_fix:
        _count(ctx, attempt, error)
    else:
        ctx.db.execute(
            "UPDATE attempts SET is_counted = 0 WHERE id = ? AND NOT failures", (attempt.id,)
        )


def note_that_target_passes(ctx: CommandContext, target: str) -> None:
    """Withdraw the notice, and the task to fix the target unless somebody has taken that."""
    if (task_id := task_to_fix(ctx, target)) is None:
        return
    try:
        with open_session(ctx) as session:
            if (task := session.tracker.view().task(task_id)) and task.status == "open":
                session.tracker.update(task_id, Changes(status="closed"))
    except (Busy, StoreError):
        raise
    except (Failed, Rejected) as error:
        ctx.warn(f"{target} passes again, but {task_id} could not be closed. {error}")
    notices.remove(ctx.db, _TARGET_FAILING, target)


def note_flaky(ctx: CommandContext, commits_by_tree: dict[str, str], task_id: str | None) -> None:
    for tree, commit in commits_by_tree.items():
        text = f"The check failed and then passed on the same files, those of {commit[:12]}."
        notices.add(ctx.db, "flaky", tree, text, ctx.now, task_id)


def task_to_fix(ctx: QueryContext, target: str) -> str | None:
    select = "SELECT task_id FROM notices WHERE reason = ? AND subject = ?"
    row = ctx.db.execute(select, (_TARGET_FAILING, target)).fetchone()
    return row[0] if row else None


def _ask_for_a_fix(ctx: CommandContext, target: str, error: SodaError) -> str:
    """One task stands for the failure, however many landings meet it."""
    with open_session(ctx) as session:
        view, task_id = session.tracker.view(), task_to_fix(ctx, target)
        if task_id and (task := view.task(task_id)) and task.status != "closed":
            return task_id
        path = error.details["target_output_path"]
        description = (
            f"The check fails on {target} by itself, so nothing else can land there. Make it pass, "
            f"and land that. All of its output is in {path}:\n{code_block(Path(path))}"
        )
        title, root = f"Fix the failing check on {target}", root_or_default(ctx, view, None)
        task_id = session.tracker.create(NewTask(title, description, parent=root, priority=0))
    text = f"The check fails on {target} by itself, so only a fix can land there."
    notices.add(ctx.db, _TARGET_FAILING, target, text, ctx.now, task_id)
    return task_id


def _count(ctx: CommandContext, attempt: AttemptRow, error: SodaError) -> None:
    def add_one() -> int:
        (count,) = ctx.db.execute("SELECT failures + 1 FROM attempts WHERE id = ?", (attempt.id,))
        rows.update(ctx.db, attempt.id, failures=count[0], is_counted=True)
        return int(count[0])

    failures = ctx.intend("landing.failures", int, add_one)
    if failures >= ctx.gate_settings(attempt.target).max_landing_failures:
        reason = f"Its landing failed the check {failures} times."
        release_task(ReleaseTask(attempt.task_id, reason, claim_id=attempt.claim_id), ctx)
        error.details["ending"] = "released"
        error.message = (
            f"This attempt has failed {failures} times, and so has ended. Its work is handed to "
            f"whoever begins the task next. {error.message}"
        )
