"""The commands that concern the tracker's files and its audit trail."""

import shlex
import sys
from functools import partial

import msgspec

from soda_state.commands.embedded import (
    ImportReport,
    ImportTasks,
    InstallMergeDriver,
    LoadedTasks,
    LoadTasks,
    MergeDriver,
    ReadTaskHistory,
    SetTrackerMode,
    SyncReport,
    SyncTracker,
    TaskEvent,
    TaskHistory,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.core.staged_files import StagedFile
from soda_state.db import task_export
from soda_state.db.task_export import Due
from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout
from soda_state.git.runner import open_runner
from soda_state.system import faults, files
from soda_state.trackers.beads_import import BeadsImport
from soda_state.trackers.select import require_embedded
from soda_state.trackers.sudocode import jsonl_file
from soda_state.trackers.sudocode.entity import KINDS
from soda_state.trackers.sudocode.export import awaits_a_pull, follows_tasks
from soda_state.trackers.sudocode.folder import ATTRIBUTES, NAME, Folder
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.markdown import sync_state
from soda_state.trackers.sudocode.repository import CommitFolder
from soda_state.trackers.sudocode.tracker import EmbeddedTracker, no_such_entity, open_tracker
from soda_state.trackers.sudocode.view import read_view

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
    tracker = EmbeddedTracker(ctx)
    if command.import_only:
        return _report(tracker.take_in())
    return _sync(tracker, ctx, Due.NOW if command.quick else Due.WHOLE)


def _sync(tracker: EmbeddedTracker, ctx: CommandContext, due: Due) -> SyncReport:
    intake = tracker.take_in(with_pages=True)
    task_export.request(ctx.db, due)
    if not intake.has_read_files:
        intake.problems.append(f"Git is at work in {ctx.root}. Sync again when it has finished.")
    elif tracker.store.state.passed_over:
        ctx.warn(
            "This branch has changes to tasks that are left out while you only look at it. They "
            "come in when you merge it, commit on it or begin a task there."
        )
    elif awaits_a_pull(intake):
        ctx.warn("The files were not written, since they would stop `git pull`. Pull, then sync.")
    elif not follows_tasks(intake) and due is Due.WHOLE:
        ctx.warn(
            "The files were not written, since they belong to the target branch, and the main "
            "checkout does not have it. `soda-state task commit` commits them on the target."
        )
    intake.warn()
    return _report(intake)


def _report(intake: Intake) -> SyncReport:
    created = [new.id for old, new in intake.changes if new and not old]
    deleted = [old.id for old, new in intake.changes if old and not new]
    updated = sorted({new.id for old, new in intake.changes if old and new} - {*created, *deleted})
    mode = intake.store.state.mode
    return SyncReport(mode, created, updated, deleted, intake.clashes, intake.problems)


@prepares(ImportTasks)
def read_forge(command: ImportTasks, ctx: PreparationContext) -> None:
    if command.label is not None and not ctx.envelope.remote:
        from soda_state.publishing.issues import read_issues

        issues = read_issues(ctx, command.label, command.remote)
        ctx.restart_wait()
        ctx.apply(issues)


@handles(ImportTasks, Effect.TRACKER, alone=True)
def import_tasks(command: ImportTasks, ctx: CommandContext) -> ImportReport:
    if command.export is None:
        from soda_state.handlers.forges import import_issues

        return import_issues(ctx)
    require_embedded(ctx)
    tracker = open_tracker(ctx)
    tracker.store.choose_dialect(ctx.project)
    return BeadsImport(tracker, ctx.now).run(command.export)


@handles(SetTrackerMode, Effect.TRACKER, alone=True)
def set_tracker_mode(command: SetTrackerMode, ctx: CommandContext) -> SyncReport:
    require_embedded(ctx)
    tracker = EmbeddedTracker(ctx)
    report = _sync(tracker, ctx, Due.WHOLE)
    if report.mode == "markdown" != command.mode:
        ctx.warn(
            "Git goes on tracking the Markdown files that it has. To stop that, run: "
            f"git rm --cached --ignore-unmatch '{NAME}/issues/*.md' '{NAME}/specs/*.md'"
        )
    if report.mode != command.mode:
        tracker.store.choose_dialect(ctx.project)
        report.mode = tracker.store.state.mode = command.mode
        tracker.store.save_state()
        sync_state.mark_outdated(tracker.store, tracker.store)  # Sudocode's pages lack some keys.
    return report


@handles(LoadTasks, Effect.TRACKER, alone=True)
def load_tasks(command: LoadTasks, ctx: CommandContext) -> LoadedTasks:
    require_embedded(ctx)
    tracker = open_tracker(ctx)
    intake = Intake(ctx, tracker.store)
    folder: Folder = intake.disk
    if command.ref is not None:
        git = Checkout(ctx, ctx.root)
        folder = CommitFolder(git, git.commit_of(command.ref))
    if folder.is_early is None:
        raise Rejected("not_found", f"There is no {folder.place('issues.jsonl')} to load.")
    saved = ctx.project.folder / "replaced-tasks" / ctx.now.replace(":", "")
    for kind in KINDS:
        file = ctx.staged(kind, partial(StagedFile, saved / f"{kind}s.jsonl"))
        file.replace(jsonl_file.join(list(intake.versions.live_lines([kind]).values()), None))
    intake.replace_with(folder)
    intake.warn()
    tracker.record(intake, is_task_change=True)
    changed = {entity.id for change in intake.changes for entity in change if entity}
    return LoadedTasks(sorted(changed), str(saved))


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
