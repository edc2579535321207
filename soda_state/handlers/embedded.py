"""The commands that concern the tracker's files and its audit trail."""

import shlex
import sys

import msgspec

from soda_state.commands.embedded import (
    InstallMergeDriver,
    MergeDriver,
    ReadTaskHistory,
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
from soda_state.trackers.select import require_embedded
from soda_state.trackers.sudocode.folder import ATTRIBUTES, NAME
from soda_state.trackers.sudocode.reading import read_view
from soda_state.trackers.sudocode.tracker import EmbeddedTracker, no_such_entity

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


@handles(InstallMergeDriver, Effect.EXTERNAL)
def install_merge_driver(command: InstallMergeDriver, ctx: CommandContext) -> MergeDriver:
    """Each step changes nothing the second time, so none needs an intent."""
    require_embedded(ctx)
    root = ctx.root
    if ctx.location.git_folder is None:
        raise Rejected("bad_checkout", f"{root} is not in a git repository. Run `git init` first.")
    # By its whole path, as git may be run where PATH has no soda-state. With -P, a folder of the
    # repository cannot shadow our package.
    program = shlex.quote(sys.executable).replace("%", "%%")
    driver = f"{program} -P -m soda_state tracker merge-driver %O %A %B %P"
    editor = open_runner(ctx)
    config_lock = editor.shared_folder / "config.lock"
    editor.run("config", "--local", f"merge.{_DRIVER}.driver", driver, takes={config_lock: None})
    path = root / NAME / ATTRIBUTES
    lines = (files.read(path) or b"").splitlines()
    wanted = [f"{pattern} merge={_DRIVER}".encode() for pattern in _MERGED_BY_FIELD]
    if missing := [line for line in wanted if line not in lines]:
        faults.point("driver.before_attributes")
        path.parent.mkdir(exist_ok=True)
        files.replace(path, b"\n".join([*lines, *missing, b""]))
        faults.point("driver.attributes_written")
    return MergeDriver(driver, f"{NAME}/{ATTRIBUTES}")
