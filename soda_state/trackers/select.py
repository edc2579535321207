"""Which tracker a project uses, and the way to it. Each is imported only where it is used."""

import os
import shutil
from pathlib import Path

from soda_state.commands.task_results import TrackerName
from soda_state.commands.tasks import TrackerChoice
from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import Rejected
from soda_state.trackers.base import TaskView, Tracker


def tracker_name(ctx: QueryContext) -> TrackerName:
    """The stored choice, else what would be chosen."""
    return current_choice(ctx).name


def open_tracker(ctx: CommandContext) -> Tracker:
    """Handlers write through `desk.open_desk`, which adds what a crash under Trace calls for."""
    if home := _settle(ctx).trace_home:
        from soda_state.trackers.trace.tracker import TraceTracker

        return TraceTracker(ctx, Path(home))
    from soda_state.trackers.sudocode import tracker

    return tracker.open_tracker(ctx)


def read_view(ctx: QueryContext) -> TaskView:
    if home := current_choice(ctx).trace_home:
        from soda_state.trackers.trace import reader

        return reader.read_view(ctx, Path(home))
    from soda_state.trackers.sudocode import tracker

    return tracker.read_view(ctx)


def require_embedded(ctx: QueryContext) -> None:
    if (_settle(ctx) if isinstance(ctx, CommandContext) else current_choice(ctx)).name == "trace":
        raise Rejected(
            "unsupported",
            f"{ctx.envelope.kind} needs the embedded tracker, and this project uses Trace. "
            "To change that, run `soda-state tracker use sudocode`.",
        )


def tracked_paths(ctx: QueryContext) -> list[str]:
    """The tracker's files that belong in git, relative to the main checkout."""
    if tracker_name(ctx) == "trace":
        from soda_state.trackers.trace.paths import FILE

        return [FILE]
    from soda_state.trackers.sudocode import folder

    return folder.tracked_paths(ctx.root)


def before_git(ctx: CommandContext) -> None:
    """Before git commits or changes the tracker's files: mend one that a killed `trc` cut short."""
    if home := current_choice(ctx).trace_home:
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, Path(home)).mend()


def after_git(ctx: CommandContext) -> None:
    """After git has changed the tracker's files: see that `trc` notices."""
    if home := current_choice(ctx).trace_home:
        from soda_state.trackers.trace.sync import Sync

        Sync(ctx, Path(home)).announce()


def current_choice(ctx: QueryContext) -> TrackerChoice:
    if row := ctx.db.execute("SELECT name, trace_home FROM tracker").fetchone():
        return TrackerChoice(row[0], True, row[1])
    surroundings = caller_environment(ctx)
    if _prefers_trace(ctx.root, surroundings):
        return TrackerChoice("trace", False, surroundings["trace_home"])
    return TrackerChoice("sudocode", False, None)


def _prefers_trace(root: Path, surroundings: dict[str, str]) -> bool:
    if wish := surroundings["tracker"].strip().lower():
        if wish not in ("trace", "sudocode"):
            raise Rejected("invalid", f"SODA_TRACKER is {wish!r:.80}. Set it to trace or sudocode.")
        return wish == "trace"
    if not (root / ".git").exists():
        return False  # Trace works only in a checkout.
    if (root / ".trace").is_dir():
        return True
    return bool(surroundings["trc"]) and not (root / ".sudocode").is_dir()


def caller_environment(ctx: QueryContext) -> dict[str, str]:
    """The caller's, if it told us. One on another machine does not, and then ours count."""
    if "trace_home" in ctx.envelope.origin and not ctx.envelope.remote:
        return {"tracker": "", "trc": "", **ctx.envelope.origin}
    return {
        "tracker": os.environ.get("SODA_TRACKER", ""),
        "trace_home": str(Path(os.environ.get("TRACE_HOME") or "~/.trace").expanduser().absolute()),
        "trc": shutil.which("trc") or "",
    }


def _settle(ctx: CommandContext) -> TrackerChoice:
    """The command that chooses says so, even if a crash makes it run again afterwards."""
    choice = current_choice(ctx)
    if not choice.stored:
        choice = store_choice(ctx, TrackerChoice(choice.name, True, choice.trace_home))
    if ctx.db.execute("SELECT 1 FROM tracker WHERE chosen_by = ?", (ctx.envelope.id,)).fetchone():
        chosen = f"Trace, in {choice.trace_home}" if choice.trace_home else "the embedded tracker"
        report = f"This project now uses {chosen}. `soda-state tracker use` changes that."
        if report not in ctx.warnings:
            ctx.warn(report)
    return choice


def store_choice(ctx: CommandContext, choice: TrackerChoice) -> TrackerChoice:
    values = (choice.name, choice.trace_home, ctx.envelope.id)
    ctx.db.execute("REPLACE INTO tracker VALUES (1, ?, ?, ?)", values)
    return choice
