"""How a project is doing. Every part costs the same however long its history is."""

from soda_state.commands.status import ProjectStatus, ShowStatus
from soda_state.core.context import QueryContext
from soda_state.core.registry import handles
from soda_state.db import messages, publications
from soda_state.db.failures import ROUTINE, UNRESOLVED
from soda_state.db.runs import CURRENT_ITERATION_ID, current_run
from soda_state.handlers import inputs, journal
from soda_state.project.slots import live_slots
from soda_state.queue.notifier import Notifier


@handles(ShowStatus)
def show_status(query: ShowStatus, ctx: QueryContext) -> ProjectStatus:
    project, roots, run = ctx.project, ctx.project.roots(), current_run(ctx.db)
    backlog = journal.backlog(ctx, 1)
    last_seq, failed, routine, iteration = ctx.db.execute(
        f"""
        SELECT (SELECT coalesce(max(seq), 0) FROM receipts),
            (SELECT count(*) FROM receipts WHERE {UNRESOLVED}),
            (SELECT count(*) FROM receipts WHERE {UNRESOLVED} AND {ROUTINE}),
            (SELECT number FROM iterations WHERE id = {CURRENT_ITERATION_ID})
        """
    ).fetchone()
    return ProjectStatus(
        project_id=project.id,
        root=roots.root if roots else None,
        state_folder=str(project.folder),
        worker=Notifier(project).worker(),
        queued=backlog.depth,
        oldest_queued_at=backlog.commands[0].accepted_at if backlog.commands else None,
        last_seq=last_seq,
        failed=failed,
        run_id=run.id if run else None,
        run_status=run.status if run else None,
        iteration_number=iteration,
        pending_inputs=len(inputs.pending(ctx.db, None)),
        memory_bytes=project.memory.stat().st_size if project.memory.exists() else 0,
        open_questions=messages.count_open(ctx.db),
        routine_refusals=routine,
        slots=live_slots(project),
        publication=publications.of_run(ctx.db, run.id if run else None),
        stop_request=run.stop_request if run else None,
    )
