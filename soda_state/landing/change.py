"""The first step of a landing: from its caller's worktree to the change that joins the queue."""

from soda_state.commands.attempts import LandTask
from soda_state.commands.tasks import Task
from soda_state.errors import Rejected
from soda_state.git.runner import CallerRunner
from soda_state.git.status import read_status
from soda_state.landing import content, rows, upstream
from soda_state.landing.candidate import LandingChange
from soda_state.landing.commits import commit_message
from soda_state.landing.review import NeedsPerson
from soda_state.landing.rows import AttemptRow
from soda_state.landing.worktree import LastingWorktree


def change_to_land(
    worktree: LastingWorktree, command: LandTask, attempt: AttemptRow, task: Task
) -> LandingChange:
    """An author lands all that its worktree holds, and a reviewer only the author's commit."""
    ctx = worktree.ctx
    if attempt.review_of is None:
        message = commit_message(ctx.db, command.message, task, attempt)
        found = content.commit_and_judge(worktree, attempt, message, command.allow_paths)
        if found.needs_person:
            raise NeedsPerson(found.needs_person)
        # The only commit of an earlier try would otherwise land with that try's message.
        head, trailer = found.head, f"\nTask: {task.id}\n"
        is_earlier_try = not found.is_new and head.parents == [attempt.base]
        is_reworded = bool(command.message) and trailer in head.message and head.message != message
        squash = found.squash or (is_earlier_try and is_reworded)
    else:
        work = rows.by_id(ctx.db, attempt.review_of)
        message = commit_message(ctx.db, command.message or work.note, task, work, attempt.actor)
        if worktree.held_branch() == attempt.branch:
            status = read_status(worktree)
            if status.uncommitted or status.head != work.head:
                ctx.warn(
                    "Only the commit that was reviewed lands. Your changes stay in your worktree."
                )
        found = content.judge_reviewed(CallerRunner(ctx, ctx.root), work)
        squash = found.squash
    repository = CallerRunner(ctx, ctx.root)
    theirs = upstream.commit_for(repository, attempt)
    if theirs and not repository.is_ancestor(theirs, found.head.id):
        raise Rejected(
            "conflict",
            f"{task.id} is to merge {theirs[:12]}, which the work lacks. Run `git merge {theirs}` "
            "in the worktree, and resolve that.",
        )
    return LandingChange(
        attempt, found.head, message, command.allow_empty, squash, found.files, found.risk, theirs
    )
