"""Writing the live tasks to the files, which belong to the target branch.

An export takes no lock of git's, and may be lost without harm: the tasks are in `soda.db`. What it
is about to write is committed first, so that after a crash we know those files for our own.
"""

import os
import sqlite3
from bisect import insort
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from soda_state.core.context import CommandContext
from soda_state.db import publications, task_export
from soda_state.db.task_export import Due
from soda_state.git import hooks, plain_merge
from soda_state.git.runner import HOOK_RECORD
from soda_state.git.status import read_status
from soda_state.system import faults, files
from soda_state.trackers.sudocode import gitignore, ids, jsonl_codec, jsonl_file
from soda_state.trackers.sudocode.entity import KINDS, Kind
from soda_state.trackers.sudocode.folder import (
    CACHE,
    CONFIG,
    IGNORE,
    META,
    NAME,
    DiskFolder,
    Folder,
    dump_settings,
    is_page,
    is_tracker_file,
)
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.markdown import sync_state
from soda_state.trackers.sudocode.markdown.exporter import PageExporter, PageWrite
from soda_state.trackers.sudocode.repository import Repository
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.tracker import EmbeddedTracker
from soda_state.trackers.sudocode.versions import Versions

Files = dict[str, bytes | None]  # By name. None stands for a file to delete.

_COPIED_VIEWS = ("issues", "specs", "relationships", "tags", "feedback")


def export(ctx: CommandContext) -> str | None:
    """Make the main checkout's files follow the tasks, or say why they do not.

    It stays due if it has only to wait for git or for an editor.
    """
    tracker = EmbeddedTracker(ctx)
    intake, state = tracker.take_in(), tracker.store.state
    may_wait = task_export.due(ctx.db) is Due.SOON and _is_committing(intake.repository)
    if may_wait or not intake.has_read_files or _must_wait(intake.repository):
        return f"Git is at work in {ctx.root}, so the tasks' files were not written. Try again."
    has_put_off_pages = False
    try:
        if follows_tasks(intake):
            has_put_off_pages = _write_files(ctx, intake)
        elif intake.repository and _must_withdraw(intake):
            _withdraw(intake.store, intake.disk, intake.repository)
            task_export.set_exported(ctx.db, False)
        state.export_problem = None
    except _Overtaken as overtaken:
        return f"{overtaken} changed while we wrote it. Try again."
    except OSError as error:
        state.export_problem = f"The tasks are safe, but their files could not be written: {error}."
    tracker.store.save_state()
    if not has_put_off_pages:
        task_export.finish(ctx.db)
    return state.export_problem or next(iter(state.damage), None)


def _must_wait(repository: Repository | None) -> bool:
    """A merge that fails holds no lock while it puts uncommitted work back, so it is looked for."""
    return bool(
        repository and (repository.is_busy() or plain_merge.is_running(repository.git.path))
    )


def _is_committing(repository: Repository | None) -> bool:
    """A hook such as pre-commit refuses a commit if a tracked file changes while it runs."""
    if repository is None or not hooks.may_have_any(repository.git):
        return False
    if (repository.git.own_folder / HOOK_RECORD).exists():
        return True
    lines = (line for _, line in plain_merge.processes_in(repository.git.path))
    return "commit" in map(plain_merge.git_subcommand, lines)


class _Overtaken(Exception):
    """Somebody has changed a file since we read it."""


def _write_files(ctx: CommandContext, intake: Intake) -> bool:
    """True if some generated pages are left for later, since commands are waiting."""
    store, disk, due = intake.store, intake.disk, task_export.due(ctx.db)
    if store.state.is_early is None:  # There are neither tasks nor files.
        return False
    is_whole, in_a_hurry = due is Due.WHOLE, due is Due.SOON and bool(ctx.queue.span())
    needs_all_pages = is_whole or store.state.mode == "markdown"
    pages = PageExporter(store, disk, is_whole=needs_all_pages, in_a_hurry=in_a_hurry)
    page_writes = list(pages.writes())
    wanted, template = Files(), _templates(intake)
    if not store.state.damage:
        adds_generated = is_whole or not all(disk.has(write.name) for write in page_writes)
        others = {name: template.read(name) for name in (CONFIG, IGNORE) if template.has(name)}
        wanted = others | record_files(store, template, adds_generated=adds_generated)
    wanted |= {write.name: write.content for write in page_writes}
    wanted = remember(store, disk, wanted)
    if is_whole and (copy := _sqlite_copy(ctx.db)) != disk.read(CACHE):
        wanted[CACHE] = copy
    task_export.set_exported(ctx.db, True)
    ctx.commit()
    _write(disk, wanted, intake.repository)
    record_pages(store, page_writes)
    sync_state.clear_outdated(store)
    sync_state.mark_outdated(store, pages.put_off)
    return bool(pages.put_off)


def follows_tasks(intake: Intake) -> bool:
    """Whether the main checkout is on the target, has the folder, and awaits no pull."""
    repository = intake.repository
    if repository is None:
        return True
    is_on_target = repository.branch and intake.run_branch in (None, repository.branch)
    if not is_on_target or intake.store.state.passed_over or awaits_a_pull(intake):
        return False
    is_left_out = not intake.disk.path.exists() and repository.git.is_sparse
    return not (is_left_out and repository.head and repository.head.blobs)


def awaits_a_pull(intake: Intake) -> bool:
    """Whether the checkout is on a base that was published to, and lacks that base's newer tasks.

    Git does not pull over uncommitted files, so an export would keep the merged work out.
    """
    repository = intake.repository
    if repository is None or intake.run_branch:
        return False
    last = publications.last(intake.ctx.db, "base = ? AND branch != base", repository.branch)
    return bool(last and repository.lacks_tasks_of(f"refs/remotes/{last.remote}/{last.base}"))


def _must_withdraw(intake: Intake) -> bool:
    return task_export.has_exported(intake.ctx.db) and bool(
        intake.run_branch or awaits_a_pull(intake)
    )


def files_for_commit(store: Store, parent: Folder) -> Files:
    """What a commit on top of `parent` has to change, to hold the live tasks."""
    if store.state.is_early is None:
        return {}
    is_markdown_first = store.state.mode == "markdown"
    page_writes = list(
        PageExporter(store, parent, is_whole=True).writes() if is_markdown_first else ()
    )
    wanted = record_files(store, parent) | {write.name: write.content for write in page_writes}
    record_pages(store, page_writes)
    return remember(store, parent, wanted)


def record_files(store: Store, found: Folder, *, adds_generated: bool = False) -> Files:
    """All but the pages, keeping whatever else the files that are `found` hold."""
    state, wanted, config = store.state, Files(), found.settings(CONFIG)
    is_new = found.is_early is None
    if has_new_mode := config.get("sourceOfTruth", "jsonl") != state.mode:
        wanted[CONFIG] = dump_settings(config | {"sourceOfTruth": state.mode})
    elif is_new and not state.is_early:
        wanted[CONFIG] = dump_settings({})
    if has_new_mode or is_new or adds_generated:
        is_markdown_first = state.mode == "markdown"
        wanted[IGNORE] = gitignore.for_mode(found.read(IGNORE), is_markdown_first=is_markdown_first)
    if state.is_early:
        meta = found.settings(META)
        counted = ids.with_counters_of(meta or ids.FIRST_META | state.meta, state.meta)
        wanted[META] = found.read(META) if counted == meta else dump_settings(counted)
    for kind in KINDS:
        wanted |= _jsonl_files(store, found, kind)
    return wanted


def remember(store: Store, found: Folder, wanted: Files) -> Files:
    """Those of the files that differ from what is `found`. They are known as ours from now on."""
    changed = {name: content for name, content in wanted.items() if content != found.read(name)}
    written = {name: content for name, content in changed.items() if content is not None}
    Versions(store).add_files(written, are_ours=True)
    return changed


def record_pages(store: Store, page_writes: list[PageWrite]) -> None:
    for name, content, entity, is_hand_made in page_writes:
        if entity and content is not None:
            sync_state.record(store, entity, name, content, is_hand_made)


def _templates(intake: Intake) -> Folder:
    """The files to keep the unknown lines and keys of. HEAD has them if they have been deleted."""
    disk, repository = intake.disk, intake.repository
    if disk.is_early is None and repository and repository.head and repository.head.blobs:
        return repository.head
    return disk


def _jsonl_files(store: Store, found: Folder, kind: Kind) -> Files:
    """Each entity's line stays where it is, and new ones go in the first file, by their age."""
    live = Versions(store).live_lines([kind])
    names = found.jsonl_names(kind) or [f"{kind}s.jsonl"]
    contents = {name: found.read(name) for name in names}
    before = {name: jsonl_file.split(content) for name, content in contents.items()}
    lines = {name: list(_updated(store, kind, before[name], live)) for name in names}
    first = lines[names[0]]
    if live and not any(map(bytes.strip, first)):
        first[:] = live.values()
    else:
        for line in live.values():
            insort(first, line, key=_created_at)
    return {
        name: content
        if content is not None and lines[name] == before[name]
        else jsonl_file.join(lines[name], content)
        for name, content in contents.items()
    }


def _updated(
    store: Store, kind: Kind, lines: list[bytes], live: dict[str, bytes]
) -> Iterator[bytes]:
    """The lines of a file, each brought up to date. Those that it has are taken out of `live`."""
    ids_by_line = {line: id for id, line in live.items()}
    for line in lines:
        id = ids_by_line.get(line) or (jsonl_codec.parse(line, kind).id if line.strip() else "")
        if id in live:
            yield live.pop(id)
        elif id in store or not Versions(store).find(id, line):
            yield line  # It is blank, repeats an id, or is of an entity that we never had.


def _created_at(line: bytes) -> str:
    return str(jsonl_codec.load(line).get("created_at") or "") if line.strip() else ""


def _sqlite_copy(db: sqlite3.Connection) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        for view in _COPIED_VIEWS:
            rows = db.execute(f"SELECT * FROM {view}")
            columns = [column[0] for column in rows.description]
            copy.execute(f"CREATE TABLE {view} ({', '.join(columns)})")
            copy.executemany(f"INSERT INTO {view} VALUES ({', '.join('?' * len(columns))})", rows)
        return copy.serialize()


def _write(disk: DiskFolder, wanted: Files, repository: Repository | None) -> None:
    for name, content in wanted.items():
        path = disk.path / name
        if content is not None:
            path = Path(os.path.realpath(path))  # A link is followed, so that it stays a link.
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = _staging_folder(path, repository) / ".export.soda-new"
            files.write_synced(staged, content, mode_from=path)
        faults.point("export.before_file")
        is_untouched = files.version(path) == disk.versions[name]
        if not is_untouched or (repository and repository.is_busy()):
            if content is not None:
                staged.unlink()
            raise _Overtaken(path)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            staged.replace(path)
    faults.point("export.written")


def _staging_folder(path: Path, repository: Repository | None) -> Path:
    """Git's own folder if it is on the same disk, so that `git add` never sees the file."""
    if repository and repository.git.own_folder.stat().st_dev == path.parent.stat().st_dev:
        return repository.git.own_folder
    return path.parent


def _withdraw(store: Store, disk: DiskFolder, repository: Repository) -> None:
    """Put back as the index has it every file that only an export of ours has changed."""
    git = repository.git
    hand_made = {
        record.name for record in sync_state.records(store).values() if record.is_hand_made
    }
    # Once our `.gitignore` has gone, git shows the pages that it hid, so there is a second round.
    for _ in range(2):
        status, wanted = read_status(git), Files()
        for path in (*status.unstaged, *status.untracked):
            name, is_tracked = path.removeprefix(f"{NAME}/"), path not in status.untracked
            if name != path and is_tracker_file(name) and _is_ours(store, name, disk.read(name)):
                if is_tracked:
                    wanted[name] = git.content_of(path, f":{path}")
                elif name not in hand_made:
                    wanted[name] = None
        _write(disk, wanted, repository)
        disk = DiskFolder(disk.path.parent)
    for folder in (disk.path / "issues", disk.path / "specs", disk.path):
        with suppress(OSError):
            folder.rmdir()


def _is_ours(store: Store, name: str, content: bytes | None) -> bool:
    if content is None:
        return is_page(name)  # An export deletes a page when it renames it.
    fresh = gitignore.for_mode(None, is_markdown_first=store.state.mode == "markdown")
    version = Versions(store).find(name, content)
    return name == CACHE or (name, content) == (IGNORE, fresh) or bool(version and version.is_ours)
