"""A caller that ends an attempt saves its work at once. Otherwise the next to need it does."""

from soda_state.commands.tasks import BlockTask, HandBackTask, ReleaseTask
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import prepares
from soda_state.landing import rows


@prepares(BlockTask)
@prepares(HandBackTask)
@prepares(ReleaseTask)
def save_afterwards(
    command: BlockTask | HandBackTask | ReleaseTask, ctx: PreparationContext
) -> None:
    under_way = "task_id = ? AND ending IS NULL AND base IS NOT NULL"
    attempt = rows.newest(ctx.db, under_way, command.task_id)
    receipt = ctx.apply()
    if attempt and receipt and receipt.status == "applied":
        from soda_state.landing import handover

        handover.save(ctx, attempt)
