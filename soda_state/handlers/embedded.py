"""The commands that concern the tracker's files and its audit trail."""

import shlex
import sys
from collections import defaultdict

import msgspec

from soda_state.commands.embedded import (
    ImportReport,
    ImportTasks,
    InstallMergeDriver,
    MergeDriver,
    ReadTaskHistory,
    Recovered,
    RecoverTasks,
    SetTrackerMode,
    SyncReport,
    SyncTracker,
    TaskEvent,
    TaskHistory,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Rejected
from soda_state.git.runner import open_runner
from soda_state.system import faults, files
from soda_state.trackers import lost_tasks
from soda_state.trackers.beads_import import BeadsImport
from soda_state.trackers.select import require_embedded
from soda_state.trackers.sudocode import audit, ids, lost_changes
from soda_state.trackers.sudocode.entity import Entity
from soda_state.trackers.sudocode.folder import ATTRIBUTES, NAME
from soda_state.trackers.sudocode.lost_changes import RecordedChange
from soda_state.trackers.sudocode.markdown import sync_state
from soda_state.trackers.sudocode.reading import read_view
from soda_state.trackers.sudocode.tracker import EmbeddedTracker, no_such_entity, open_tracker

_DRIVER = "soda-state"
_MERGED_BY_FIELD = ("*.jsonl", "meta.json", "issues/*.md", "specs/*.md")


@handles(ReadTaskHistory)
def read_task_history(query: ReadTaskHistory, ctx: QueryContext) -> TaskHistory:
    require_embedded(ctx)
    rows = ctx.db.execute(
        "SELECT action, old, new, actor, command_id, created_at FROM tracker_events "
        "WHERE entity_id = ? ORDER BY id",
        (query.task_id,),
    ).fetchall()
    if not rows and query.task_id not in read_view(ctx).graph.entities:
        raise no_such_entity(query.task_id)
    decode = msgspec.json.decode
    return TaskHistory(
        [
            TaskEvent(action, decode(old), decode(new), *rest)
            for action, old, new, *rest in rows[query.offset :][: query.limit]
        ]
    )


@handles(SyncTracker, Effect.TRACKER, alone=True)
def sync_tracker(command: SyncTracker, ctx: CommandContext) -> SyncReport:
    require_embedded(ctx)
    return EmbeddedTracker(ctx).sync(quick=command.quick)


@handles(ImportTasks, Effect.TRACKER, alone=True)
def import_tasks(command: ImportTasks, ctx: CommandContext) -> ImportReport:
    require_embedded(ctx)
    return BeadsImport(open_tracker(ctx), ctx.now).run(command.export)


@handles(SetTrackerMode, Effect.TRACKER, alone=True)
def set_tracker_mode(command: SetTrackerMode, ctx: CommandContext) -> SyncReport:
    require_embedded(ctx)
    tracker = EmbeddedTracker(ctx)
    report = tracker.sync()
    if report.mode == "markdown" != command.mode:
        ctx.warn(
            "Git goes on tracking the Markdown files that it has. To stop that, run: "
            f"git rm --cached --ignore-unmatch '{NAME}/issues/*.md' '{NAME}/specs/*.md'"
        )
    if report.mode != command.mode:
        tracker.staged.switch_mode(command.mode)
    report.mode = command.mode
    return report


@handles(RecoverTasks, Effect.TRACKER, alone=True)
def recover_tasks(command: RecoverTasks, ctx: CommandContext) -> Recovered:
    require_embedded(ctx)
    tracker, by_entity = open_tracker(ctx), defaultdict(list)
    for change in lost_tasks.find(ctx):
        by_entity[change.entity_id].append(change)
    for entity_id, changes in by_entity.items():
        entity = tracker.graph.entities.get(entity_id) or _as_last_written(ctx, entity_id, changes)
        if command.discard:
            audit.record(ctx, entity_id, lost_changes.DISCARDED, {}, {})
        else:
            tracker.put_back(lost_changes.with_changes(entity, changes))
    return Recovered(sorted(by_entity))


def _as_last_written(ctx: CommandContext, entity_id: str, changes: list[RecordedChange]) -> Entity:
    """Its Markdown file's record has what the audit trail leaves out, such as the UUID."""
    if entry := sync_state.entry(ctx.db, entity_id):
        return entry.entity
    is_spec = entity_id.lower().startswith("s") or any(c.field == "content" for c in changes)
    return Entity(entity_id, "spec" if is_spec else "issue", ids.uuid_from(entity_id))


@handles(InstallMergeDriver, Effect.EXTERNAL)
def install_merge_driver(command: InstallMergeDriver, ctx: CommandContext) -> MergeDriver:
    """Each step changes nothing the second time, so none needs an intent."""
    require_embedded(ctx)
    root = ctx.root
    if ctx.location.git_folder is None:
        raise Rejected("bad_checkout", f"{root} is not in a git repository. Run `git init` first.")
    # The soda-state on PATH, else this one (with -P, no folder of the repository can shadow it),
    # else git's own merge, which leaves markers where a driver that is missing would leave none.
    python = shlex.quote(sys.executable).replace("%", "%%")
    arguments = "tracker merge-driver %O %A %B %P"
    driver = (
        f"if command -v soda-state >/dev/null; then soda-state {arguments}; "
        f"elif test -x {python}; then {python} -P -m soda_state {arguments}; "
        "else git merge-file %A %O %B; fi"
    )
    runner = open_runner(ctx)
    config_lock = runner.shared_folder / "config.lock"
    runner.run("config", "--local", f"merge.{_DRIVER}.driver", driver, takes={config_lock: None})
    path = root / NAME / ATTRIBUTES
    lines = (files.read(path) or b"").splitlines()
    wanted = [f"{pattern} merge={_DRIVER}".encode() for pattern in _MERGED_BY_FIELD]
    if missing := [line for line in wanted if line not in lines]:
        faults.point("driver.before_attributes")
        path.parent.mkdir(exist_ok=True)
        files.replace(path, b"\n".join([*lines, *missing, b""]))
        faults.point("driver.attributes_written")
    return MergeDriver(driver, f"{NAME}/{ATTRIBUTES}")
