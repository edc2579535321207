"""The embedded tracker for a query. The Markdown modules are imported only if pages come first."""

from typing import TYPE_CHECKING

from soda_state.core.context import QueryContext
from soda_state.trackers.sudocode import jsonl_cache, times
from soda_state.trackers.sudocode.folder import Folder
from soda_state.trackers.sudocode.view import SudocodeView
from soda_state.trackers.sudocode.workspace import Workspace

if TYPE_CHECKING:
    from soda_state.trackers.sudocode.markdown.importer import Importer

_MAX_WARNINGS = 20


def read_view(ctx: QueryContext) -> SudocodeView:
    folder = Folder(ctx.root)
    found = jsonl_cache.read(folder, ctx)
    for problem in found.damage or found.repeats:
        ctx.warn(problem)
    if not folder.is_markdown_first:
        return SudocodeView(found.graph)
    space = Workspace(folder, found)
    import_pages(ctx, space)
    return SudocodeView(space.graph)


def import_pages(ctx: QueryContext, space: Workspace) -> "Importer":
    from soda_state.trackers.sudocode.markdown.importer import Importer

    importer = Importer(space, ctx.db, times.from_seconds(ctx.envelope.accepted_at))
    importer.run()
    for problem in list(importer.problems.values())[:_MAX_WARNINGS]:
        ctx.warn(problem)
    return importer
