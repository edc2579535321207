"""Checks that change nothing, need no writer, and say what to do about whatever they find."""

import os
import platform
import shlex
import shutil
import sqlite3
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from soda_state.admin import archive, databases
from soda_state.admin.databases import CHECKPOINTS, FORMATS, QUEUE, STATE
from soda_state.agents.checks import check_agents
from soda_state.client import caller_context
from soda_state.client.queries import Queries
from soda_state.client.upgrading import too_old
from soda_state.commands import plugins
from soda_state.commands.base import Query, R, Result
from soda_state.commands.tasks import ListTasks, ShowTracker
from soda_state.contrib.langgraph.store.database import checkpoints_path
from soda_state.core.context import QueryContext
from soda_state.db.failures import ROUTINE, UNRESOLVED
from soda_state.db.receipts import has_receipt
from soda_state.db.runs import current_branch
from soda_state.errors import SodaError
from soda_state.git import index_lock
from soda_state.handlers.tasks import trace_rollback
from soda_state.project.checkouts import locate, read_id
from soda_state.project.folder import Project, projects_in
from soda_state.queue.message import seal
from soda_state.queue.notifier import Notifier
from soda_state.queue.storage import IS_WAITING, QueueFile
from soda_state.settings import load as load_settings
from soda_state.system import clock, files
from soda_state.system.pool import Pool
from soda_state.trackers.graph import name_some
from soda_state.version import __version__
from soda_state.writer.inline import InlineWriter

Status = Literal["ok", "warning", "problem"]

LOW_DISK_MEGABYTES = 100
STALLED_SECONDS = 15  # Longer than a command is ever retried in place.
_EXTRAS = {
    "redis": "dramatiq",
    "langgraph": "langgraph",
    "chat": "openai",
    "mcp": "mcp",
    "web": "uvicorn",
    "notify": "apprise",
    "forge": "httpx",
}


class Finding(Result):
    check: str
    status: Status
    message: str


class Diagnosis(Result):
    """`healthy` means that there is no problem. There may be warnings."""

    healthy: bool
    findings: list[Finding]

    def as_text(self) -> str:
        return "\n".join(f"{f.status:<8} {f.check:<13} {f.message}" for f in self.findings)


class _Target(NamedTuple):
    project: Project
    checkout: Path


Notes = Iterator[tuple[Status, str]]


def diagnose(folder: Path, home: Path) -> Diagnosis:
    findings = _run("installation", _installation())
    try:
        location = locate(folder)
        project_id = read_id(location.root)
    except (SodaError, OSError) as error:
        findings.append(Finding("project", "problem", str(error)))
    else:
        if project_id is None:
            findings += _run("project", _no_project(location.root, home))
        else:
            target = _Target(Project(home, project_id), location.checkout)
            target.project.team_settings.is_read_only = True  # The doctor changes nothing.
            findings += _run("project", _project(target, location.root))
            for name, check in _CHECKS.items() if os.path.isdir(target.project.folder) else ():
                findings += _run(name, check(target))
    return Diagnosis(all(finding.status != "problem" for finding in findings), findings)


def _run(name: str, notes: Notes) -> list[Finding]:
    findings = []
    try:
        for status, message in notes:
            findings.append(Finding(name, status, message))
    except SodaError as error:
        findings.append(Finding(name, "problem", error.message))
    except OSError as error:
        findings.append(Finding(name, "problem", f"{error}. Check that path's permissions."))
    return findings


def _installation() -> Notes:
    extras = ", ".join(extra for extra, module in _EXTRAS.items() if find_spec(module)) or "none"
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    yield "ok", f"soda-state {__version__}, {versions}. Extras: {extras}."
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript("CREATE VIRTUAL TABLE t USING fts5(c); SELECT json('1')")
    except sqlite3.Error as error:
        yield "problem", f"This SQLite lacks FTS5 or JSON ({error}). Use another build of Python."
    if shutil.which("git") is None:
        yield "problem", "`git` is not on PATH. Install it."
    plugins.load()
    for name in plugins.installed():
        if name in plugins.broken:
            yield "problem", f"The plugin {name} cannot be imported: {plugins.broken[name]}"
        else:
            yield "ok", f"The plugin {name} is installed."


def _no_project(root: Path, home: Path) -> Notes:
    former = [one for one in projects_in(home) if (k := one.roots()) and k.root == str(root)]
    for project in former:
        yield "problem", f"{root} has lost its .soda-id. Run: soda-state project adopt {project.id}"
    if not former:
        yield "ok", f"{root} is not a project yet. The first command makes it one."
        yield from _place_for_state(next(path for path in (home, *home.parents) if path.exists()))


def _project(target: _Target, root: Path) -> Notes:
    project = target.project
    if not project.folder.exists():
        yield (
            "problem",
            f"{project.folder} is gone, and the next command would start afresh. Check SODA_HOME. "
            f"{_how_to_restore(project)}",
        )
        return
    yield "ok", f"{project.id}, with its state in {project.folder}."
    yield from _place_for_state(project.folder)
    if project.folder.stat().st_mode & 0o077:
        yield "warning", f"Other users can open the state. Run: chmod 700 {project.folder}"
    if problem := project.why_a_copy(locate(root)):
        yield "problem", problem
    project.refuse_while_restoring()


def _place_for_state(folder: Path) -> Notes:
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        yield "problem", f"{folder} is no folder that you can write to. Fix it, or set SODA_HOME."
    elif (free := shutil.disk_usage(folder).free >> 20) < LOW_DISK_MEGABYTES:
        status: Status = "warning" if free else "problem"
        yield status, f"The disk of {folder} has {free} MB free. Make room."


def _settings(target: _Target) -> Notes:
    project, branch = target.project, None
    with suppress(SodaError), databases.reading(project.database) as db:  # It has its own check.
        branch = current_branch(db)
    team = project.team_settings.read(locate(target.checkout), branch, {})
    if team.problem:
        yield "problem", team.problem
        return
    settings = load_settings(project.settings_file, team.values)
    check = "Landings are not checked; `soda-state init` proposes a check."
    if settings.check_command:
        check = f"Each landing must pass: {settings.check_command}"
    yield "ok", f"Receipts are kept for {settings.retention_days:g} days. {check}"


def _database(target: _Target) -> Notes:
    project = target.project
    if not project.database.exists() and _has_applied_commands(project):
        yield "problem", f"{project.database} is gone. {_how_to_restore(project)}"
    elif (yield from _store(project.database, STATE, _how_to_restore(project))):
        yield from _journal(project)


def _has_applied_commands(project: Project) -> bool:
    """The queue keeps a marker for the last one."""
    with suppress(SodaError), databases.reading(project.queue) as db:
        return bool(db.execute(f"SELECT 1 FROM task WHERE NOT {IS_WAITING}").fetchone())
    return False


def _journal(project: Project) -> Notes:
    with databases.reading(project.database) as db:
        failed, newest = db.execute(
            f"""
            SELECT (
                    SELECT count(*) FROM receipts
                    WHERE {UNRESOLVED} AND status = 'failed' AND NOT {ROUTINE}
                ),
                (SELECT finished_at FROM receipts ORDER BY seq DESC LIMIT 1)
            """
        ).fetchone()
    if failed:
        how = "See `soda-state queue failed --no-routine`, and retry or dismiss them."
        yield "warning", f"Failed and not retried: {failed}. {how}"
    if newest and newest > clock.timestamp(time.time() + 60):
        yield "warning", f"The last receipt is dated {newest}, in the future. Check the clock."


def _queue(target: _Target) -> Notes:
    way_out = "Move it away to start an empty queue. Commands that wait in it will not be applied."
    if (yield from _store(target.project.queue, QUEUE, way_out)):
        with databases.reading(target.project.queue) as db:
            (used,) = db.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
        limit = target.project.settings().max_backlog_megabytes
        if used > 0.8 * (limit << 20):
            yield "warning", f"It is near its limit of {limit} MB. Run `soda-state queue wait`."


def _checkpoints(target: _Target) -> Notes:
    way_out = f"Move it away to start with no threads. {_how_to_restore(target.project)}"
    yield from _store(checkpoints_path(target.project), CHECKPOINTS, way_out)


def _store(path: Path, name: str, way_out: str) -> Generator[tuple[Status, str], None, bool]:
    """The generator returns whether the file is sound enough for further checks."""
    if not path.exists():
        yield "ok", f"{path.name} will be made when it is needed."
        return False
    try:
        is_current = databases.verify(path, name) == FORMATS[name]
    except SodaError as error:
        if error.code != "store_damaged":
            raise
        yield "problem", error.message.replace("Run `soda-state doctor`.", way_out)
        return False
    if not os.access(path, os.W_OK):
        yield "problem", f"{path} cannot be written. Check its owner and permissions."
    elif is_current:
        yield "ok", f"{path.name} is sound, and takes {path.stat().st_size / 1e6:.1f} MB."
    else:
        yield "ok", f"{path.name} has an older format, which the next command brings up to date."
    return is_current


def _memory(target: _Target) -> Notes:
    content = files.read(target.project.memory) or b""
    try:
        yield "ok", f"memory.md has {len(files.decode(content))} characters."
    except UnicodeError:
        yield "warning", f"{target.project.memory} is not all UTF-8. Save it as UTF-8."


def _worker(target: _Target) -> Notes:
    worker = Notifier(target.project).worker()
    if error := too_old(worker):
        yield "problem", error.message
    elif worker and worker.paused:
        yield "problem", f"Process {worker.pid} is paused: {worker.paused}"
    elif worker:
        yield "ok", f"Process {worker.pid} serves this project."
    elif depth := _depth(target.project):
        yield (
            "warning",
            f"None is running, and commands wait: {depth}. "
            "Start `soda-state worker`, or run `soda-state queue wait`.",
        )
    else:
        yield "ok", "None is running, so each command that waits is its own writer."


def _progress(target: _Target) -> Notes:
    """A queue that does not move, though a writer is running or has tried."""
    project, head, last_ended = target.project, None, ""
    with suppress(SodaError), databases.reading(project.database) as db:  # It has its own check.
        waiting = databases.waiting_in(project.queue)
        head = next((one for one in waiting if not has_receipt(db, one.id)), None)
        select = "SELECT finished_at FROM receipts ORDER BY seq DESC LIMIT 1"
        (last_ended,) = db.execute(select).fetchone() or ("",)
    if head is None:
        return
    way_out = f"To give it up, run: soda-state queue drop {shlex.quote(head.id)}"
    since = max(clock.timestamp(head.accepted_at), last_ended)
    is_written = Notifier(project).worker() is not None or not _is_lock_free(project)
    if head.plugin and not is_written and (reason := plugins.why_missing(head.plugin)):
        yield "problem", f"The next command needs the plugin {head.plugin}; {reason}. {way_out}"
    elif since >= clock.timestamp(time.time() - STALLED_SECONDS):
        return
    elif project.child_record.exists() and is_written:
        yield "warning", f"{head.kind} {head.id} has been running a program since about {since}."
    else:
        cause = "The writer may be suspended or stuck." if is_written else "Nobody is writing."
        yield (
            "problem" if is_written else "warning",
            f"The queue has not moved since {since}, and {head.kind} is next. {cause} {way_out}",
        )


def _is_lock_free(project: Project) -> bool:
    with suppress(SodaError), closing(InlineWriter(project)) as inline:
        return inline.is_free()
    return True


def _depth(project: Project) -> int:
    with suppress(SodaError):  # The queue has a check of its own.
        return sum(1 for _ in databases.waiting_in(project.queue))
    return 0


def _tracker(target: _Target) -> Notes:
    queues = Pool(lambda: QueueFile(target.project))
    with closing(queues), closing(Queries(target.project, queues)) as queries:

        def ask(query: Query[R]) -> tuple[R, list[str]]:
            envelope = seal(query)
            envelope.checkout = str(target.checkout)
            envelope.origin = caller_context.capture(query.origin, target.checkout)
            receipt = queries.answer(query, envelope)
            return receipt.result, receipt.warnings

        try:
            is_migrated = queries.is_migrated()
        except SodaError:
            yield "warning", "It cannot be checked until soda.db is repaired."
            return
        if not is_migrated:
            yield "ok", "It is checked once a command has made or migrated soda.db."
            return
        choice, _ = ask(ShowTracker())
        if choice.name == "trace" and shutil.which("trc") is None:
            yield (
                "problem",
                "Trace is the tracker, but `trc` is not on PATH. Install it, or run "
                "`soda-state tracker use sudocode`.",
            )
        _, warnings = ask(ListTasks(limit=1))
        yield "ok", f"{choice.name} is {'in use' if choice.stored else 'what would be chosen'}."
        yield from (("warning", warning) for warning in warnings)
        with queries.connection() as db:
            envelope = seal(ShowTracker())
            envelope.checkout = str(target.checkout)
            if choice.stored and choice.name == "trace":
                yield from _trace_rollback(QueryContext(target.project, db, envelope))


def _trace_rollback(ctx: QueryContext) -> Notes:
    if notice := trace_rollback.vanished_notice(ctx):
        yield "problem", f"{notice}."
    if undone := trace_rollback.undone_landings(ctx):
        yield (
            "warning",
            f"Git has taken back the closing of {name_some(undone)} in .trace/. They have landed, "
            "so they count as closed, and the next `soda-state task begin` closes them again.",
        )


def _worktrees(target: _Target) -> Notes:
    root = target.project.worktree_root()
    nearest = next(path for path in (root, *root.parents) if path.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield "ok", f"They go in {root}."
    else:
        yield (
            "problem",
            f"{nearest} is no folder that you can write to. Fix it, or set worktree_root.",
        )


def _git(target: _Target) -> Notes:
    """Locks that outlive whoever took them stop plain git, and changes to tasks."""
    project, location = target.project, locate(target.checkout)
    if (shared := location.git_folder) is None:
        return
    of_all_refs = shared / "reftable" / "tables.list.lock"
    for lock in (shared / "index.lock", *shared.glob("worktrees/*/index.lock"), of_all_refs):
        if index_lock.is_signed(lock, project):
            if _is_lock_free(project) and lock.exists():
                yield "problem", f"A writer died holding {lock}. Run `soda-state queue wait`."
        elif (
            found := files.version(lock)
        ) and time.time() - found.changed_ns / 1e9 > STALLED_SECONDS:
            yield "warning", index_lock.held(lock).message


def _how_to_restore(project: Project) -> str:
    backups = sorted(archive.backups_of(project).glob(f"*Z/{archive.MANIFEST}"))
    if backups:
        return f"To go back to the latest backup, run: soda-state restore {backups[-1].parent}"
    return "If you have a backup, run `soda-state restore` on it."


_CHECKS: dict[str, Callable[[_Target], Notes]] = {
    "settings": _settings,
    "database": _database,
    "queue": _queue,
    "checkpoints": _checkpoints,
    "memory": _memory,
    "worker": _worker,
    "progress": _progress,
    "tracker": _tracker,
    "worktrees": _worktrees,
    "git": _git,
    "agents": lambda target: check_agents(target.project, target.checkout),
}
