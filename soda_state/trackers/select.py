"""Which tracker a project uses. Each is imported only when it is used."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from soda_state.commands.task_results import TrackerName
from soda_state.commands.tasks import TrackerChoice
from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import Rejected, SodaError
from soda_state.trackers.base import Backend, TaskView, Tracker


def tracker_name(ctx: QueryContext) -> TrackerName:
    """The stored choice, which costs one row's read, else what would be chosen."""
    return current_choice(ctx).name


def backend(ctx: QueryContext) -> Backend:
    return _backend_for(current_choice(ctx))


def read_view(ctx: QueryContext) -> TaskView:
    return backend(ctx).read_view(ctx)


def open_tracker(ctx: CommandContext) -> Tracker:
    """Stores the choice. Handlers call `open_session`, which adds crash recovery under Trace."""
    return _backend_for(_ensure_stored(ctx)).open(ctx)


def require_embedded(ctx: QueryContext) -> None:
    choice = _ensure_stored(ctx) if isinstance(ctx, CommandContext) else current_choice(ctx)
    if choice.name == "trace":
        raise Rejected(
            "unsupported",
            f"{ctx.envelope.kind} needs the embedded tracker, and this project uses Trace. "
            "To change that, run `soda-state tracker use sudocode`.",
        )


def _backend_for(choice: TrackerChoice) -> Backend:
    if choice.trace_home:
        from soda_state.trackers.trace.backend import TraceBackend

        return TraceBackend(Path(choice.trace_home))
    from soda_state.trackers.sudocode.backend import SudocodeBackend

    return SudocodeBackend()


def current_choice(ctx: QueryContext) -> TrackerChoice:
    if row := ctx.db.execute("SELECT name, trace_home FROM tracker").fetchone():
        return TrackerChoice(row[0], True, row[1])
    environment = caller_environment(ctx)
    if _prefers_trace(ctx.root, environment):
        return TrackerChoice("trace", False, environment["trace_home"])
    return TrackerChoice("sudocode", False, None)


def _prefers_trace(root: Path, environment: dict[str, str]) -> bool:
    if requested := environment["tracker"].strip().lower():
        if requested not in ("trace", "sudocode"):
            raise Rejected(
                "invalid", f"SODA_TRACKER is {requested!r:.80}. Set it to trace or sudocode."
            )
        return requested == "trace"
    if not (root / ".git").exists():
        return False  # Trace works only in a checkout.
    if (root / ".trace").is_dir():
        return True
    return bool(environment["trc"]) and not (root / ".sudocode").is_dir()


def caller_environment(ctx: QueryContext) -> dict[str, str]:
    """The caller's, from the envelope. For a remote caller, this process's own."""
    if "trace_home" in ctx.envelope.origin and not ctx.envelope.remote:
        return {"tracker": "", "trc": "", **ctx.envelope.origin}
    import shutil  # Slow to import, and a query seldom needs it.

    return {
        "tracker": os.environ.get("SODA_TRACKER", ""),
        "trace_home": str(Path(os.environ.get("TRACE_HOME") or "~/.trace").expanduser().absolute()),
        "trc": shutil.which("trc") or "",
    }


def _ensure_stored(ctx: CommandContext) -> TrackerChoice:
    """The command that stores the choice warns of it, also when it is rerun after a crash."""
    if row := ctx.db.execute("SELECT name, trace_home, chosen_by FROM tracker").fetchone():
        choice, chosen_by = TrackerChoice(row[0], True, row[1]), row[2]
    else:
        choice, chosen_by = current_choice(ctx), ctx.envelope.id
        choice = store_choice(ctx, TrackerChoice(choice.name, True, choice.trace_home))
    if chosen_by == ctx.envelope.id:
        chosen = f"Trace, in {choice.trace_home}" if choice.trace_home else "the embedded tracker"
        report = f"This project now uses {chosen}. `soda-state tracker use` changes that."
        if report not in ctx.warnings:
            ctx.warn(report)
    return choice


def store_choice(ctx: CommandContext, choice: TrackerChoice) -> TrackerChoice:
    values = (choice.name, choice.trace_home, ctx.envelope.id)
    ctx.db.execute("REPLACE INTO tracker VALUES (1, ?, ?, ?)", values)
    return choice


def titles_of(ctx: QueryContext, task_ids: Iterable[str | None]) -> dict[str | None, str]:
    """For a list that is worth showing without them, if the tracker is broken."""
    if wanted := {id for id in task_ids if id}:
        with suppress(SodaError):
            view = read_view(ctx)
            return {id: task.title for id in wanted if (task := view.task(id))}
    return {}
