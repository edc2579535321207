"""Bringing what others changed, in git or in the files, into the live tasks.

Every command and query does this first. Usually nothing has changed, which a few small reads show.
"""

import os
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from soda_state.commands.embedded import SyncClash
from soda_state.core.context import QueryContext
from soda_state.db import runs, task_export
from soda_state.errors import Failed
from soda_state.system import sqlite
from soda_state.system.git_folders import own_git_folder
from soda_state.trackers.graph import name_some
from soda_state.trackers.sudocode import differences, ids, jsonl_codec, jsonl_file, times
from soda_state.trackers.sudocode.differences import Difference, Rows
from soda_state.trackers.sudocode.entity import KINDS, Entity
from soda_state.trackers.sudocode.folder import (
    CONFIG,
    JSONL,
    META,
    RECORD_FILES,
    DiskFolder,
    Folder,
)
from soda_state.trackers.sudocode.jsonl_file import Row
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.versions import Versions

if TYPE_CHECKING:
    from soda_state.trackers.sudocode.markdown.importer import Importer
    from soda_state.trackers.sudocode.repository import CommitFolder, Repository

_MAX_WARNINGS = 20
# A hand edit is traced to its version by `updated_at`. Git's driver dates a merge 1 ms after the
# newer side, so we use another step, lest two different lines share a time.
_MERGE_STEP_MS = 50

# With no run on a branch, these commands use the main checkout's branch as their target.
_USE_THE_BRANCH = ("task.commit", "task.open_attempt")

Change = tuple[Entity | None, Entity | None]


class Intake:
    """One look at the main checkout. The caller records `changes` in the audit trail."""

    def __init__(self, ctx: QueryContext, store: Store) -> None:
        self.ctx, self.store, self.versions = ctx, store, Versions(store)
        self.disk = DiskFolder(ctx.root)
        self.run_branch = runs.current_branch(ctx.db)
        self.changes: list[Change] = []
        self.new_ids: dict[str, str] = {}
        self.clashes: list[SyncClash] = []
        self.problems: list[str] = []
        self.has_hand_edits = False
        self.has_read_files = True  # They are left unread while git is changing them.
        self.is_first_use = store.state.is_early is None

    @cached_property
    def repository(self) -> "Repository | None":
        from soda_state.git.checkout import Checkout
        from soda_state.trackers.sudocode.repository import Repository

        is_in_git = self._shared_git_folder is not None
        return Repository(Checkout(self.ctx, self.ctx.root)) if is_in_git else None

    def run(self, *, with_pages: bool = False, follows_branch: bool = False) -> None:
        """Markdown files are read `with_pages`, and always where they are the source of truth."""
        state = self.store.state
        is_target = self.ctx.envelope.kind in _USE_THE_BRANCH and not self.run_branch
        has_moved = state.refs_stamp != self._refs_stamp(state.branch)
        if (has_moved or (is_target and state.passed_over)) and self.repository:
            self._read_branches(self.repository, follows_branch, is_target)
        if state.passed_over:  # The working files are that branch's, so they are not read either.
            return
        is_unchanged = self.disk.stamp and self.disk.stamp == state.files_stamp
        if not is_unchanged:
            self._read_working_files()
        if self.is_first_use:
            self._close_landed()
            self.changes.clear()  # Nothing has changed: the tasks were there before we looked.
        self.problems += state.damage or state.repeats
        if with_pages or state.mode == "markdown":
            self.has_read_files &= not self._is_git_busy()
            if self.has_read_files:
                self._import_pages().read_disk(self.disk, self.repository)

    def warn(self) -> None:
        for problem in [*self.problems[:_MAX_WARNINGS], self.store.state.export_problem]:
            if problem and problem not in self.ctx.warnings:
                self.ctx.warn(problem)

    def is_known(self, name: str, content: bytes) -> bool:
        """Whether we have written or read this file, even after the moment that a query sees."""
        is_known = self.versions.find(name, content) is not None
        if not is_known and self.store.read_only:
            with closing(sqlite.connect(self.ctx.project.database, read_only=True)) as db:
                return Versions(Store(db)).find(name, content) is not None
        return is_known

    def merge_commits(self, last: str | None, commit: str) -> None:
        """Merge what is new in `commit`, since its merge base with the `last` one that was read."""
        repository = self.repository
        assert repository
        base = repository.merge_base(last, commit) if last else None
        steps = repository.steps(last, commit) if last and base else {}
        if last and base not in (None, last):  # What a rebase has replayed was read before.
            for id, before in repository.steps(commit, last).items():
                if id in steps:
                    steps[id].added[:] = [row for row in steps[id].added if row not in before.added]
        tip = repository.folder(commit)
        fork, earlier = (repository.folder(c) if c and base else None for c in (base, last))
        old, new = jsonl_file.read(fork), jsonl_file.read(tip)
        seen = old if earlier is fork else jsonl_file.read(earlier)
        found, taken_back = differences.of_commits(
            self.versions, old.rows, seen.rows, new.rows, steps
        )
        if taken_back and self.disk.is_used_by_sudocode and not repository.has_revert(last, commit):
            taken_back = self._without_erasures(taken_back, set(taken_back))
        # A broken file, or an old export that was committed late, takes nothing back on purpose.
        for kind in KINDS if taken_back and not (new.damage or new.repeats) else ():
            names = tip.jsonl_names(kind)
            if names and not any(self._is_late_export(tip, name) for name in names):
                found |= {
                    id: d for id, d in taken_back.items() if d.base and d.base.entity.kind == kind
                }
        for id in steps.keys() & new.rows.keys() - found.keys():
            is_left_behind = id in self.store.state.left_behind
            if id not in self.store and (
                is_left_behind or repository.was_put_back(tip, new.rows[id])
            ):
                found[id] = Difference(None, new.rows[id])
        changed = (name for name in (CONFIG, META) if _differs(name, tip, fork, earlier))
        self._read_settings(tip, fork, {n for n in changed if not self._is_late_export(tip, n)})
        self._merge(found, new.rows)
        self.versions.mark_committed(row for step in steps.values() for row in step.added)
        self._mark_committed(old.rows, new.rows)
        self.problems += new.damage
        pages = {*tip.page_names(), *(fork.page_names() if fork else ())}
        if names := sorted(name for name in pages if _differs(name, tip, fork, earlier)):
            self._import_pages().read_commit(
                fork, tip, names, differences.between(old.rows, new.rows)
            )

    def replace_with(self, folder: Folder) -> None:
        """Make the live tasks exactly those of a folder."""
        found = jsonl_file.read(folder)
        if found.damage:
            raise Failed("bad_file", f"Nothing was loaded. {found.damage[0]}")
        self._read_settings(folder, None, {CONFIG, META})
        self.versions.encode_changes()
        self._store(found.rows)
        if self.store.state.mode == "markdown":
            self._import_pages().read_whole(folder)

    def follow(self, left: str, entered: str) -> None:
        """Take one commit's tasks for another's, and keep the changes that are in neither."""
        assert self.repository
        state, before, after = self.store.state, *map(self.repository.folder, (left, entered))
        old, new = jsonl_file.read(before), jsonl_file.read(after)
        self._read_settings(after, before, {CONFIG, META})
        self._merge(differences.between(old.rows, new.rows), new.rows)
        self._mark_committed(old.rows, new.rows)
        # Merging the branch that was left is to bring its tasks back, so its files are no exports.
        self.versions.disown({name: before.read(name) or b"" for name in RECORD_FILES})
        state.left_behind = [id for id in {*state.left_behind, *old.rows} if id not in self.store]

    def reopens_unawares(self, base: Entity, theirs: Entity) -> bool:
        """Whether somebody changed the status of a landed task without having seen it closed."""
        if theirs.status == base.status or "closed" in (theirs.status, base.status):
            return False
        landed = "SELECT 1 FROM attempts WHERE task_id = ? AND ending = 'landed'"
        is_closed = theirs.id in self.store and self.store[theirs.id].status == "closed"
        return is_closed and self.ctx.db.execute(landed, (theirs.id,)).fetchone() is not None

    # Branches.

    def _read_branches(self, repository: "Repository", follows: bool, is_target: bool) -> None:
        from soda_state.trackers.sudocode.branches import Branches

        # The stamp is taken before the tips are read, so that no later move is missed.
        stamp = self._refs_stamp(repository.branch or self.store.state.branch)
        follows = follows or self.ctx.settings().tasks_follow_branch
        Branches(self, repository).read(follows_branch=follows, is_target=is_target)
        self.store.state.refs_stamp = stamp
        self.store.save_state()

    def _mark_committed(self, old: Rows, new: Rows) -> None:
        self.versions.mark_committed(row for id, row in new.items() if row != old.get(id))

    def _is_late_export(self, tip: "CommitFolder", name: str) -> bool:
        """Whether the file is an export of ours that is committed for the first time."""
        assert self.repository
        version = self.versions.find(name, tip.read(name) or b"") if tip.has(name) else None
        return bool(version and version.is_ours) and not self.repository.has_returned(tip, name)

    @cached_property
    def _shared_git_folder(self) -> str | None:
        ctx = self.ctx  # The caller's own worktree may be gone, so the main checkout is asked.
        is_gone = ctx.envelope.checkout is not None and not os.path.isdir(ctx.envelope.checkout)
        folder = (ctx.project.locate(None) if is_gone else ctx.location).git_folder
        return str(folder) if folder else None

    def _refs_stamp(self, branch: str | None) -> str:
        """Changes whenever HEAD or one of our branches moves, however git stores its refs."""
        if (shared := self._shared_git_folder) is None:
            return ""
        own, parts = own_git_folder(self.ctx.root), [branch or "", self.run_branch or ""]
        refs = (f"{shared}/refs/heads/{name}" for name in (branch, self.run_branch) if name)
        tables = (f"{folder}/reftable/tables.list" for folder in {shared: 0, str(own): 0})
        for path in (f"{own}/HEAD", *refs, *tables):
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                parts.append(file.read().decode(errors="replace"))
        with suppress(OSError):
            packed = os.stat(f"{shared}/packed-refs")
            parts.append(f"{packed.st_ino} {packed.st_ctime_ns}")
        return "\n".join(parts)

    # Working files.

    def _read_working_files(self) -> None:
        state, disk = self.store.state, self.disk
        contents = {name: data for name in RECORD_FILES if (data := disk.read(name)) is not None}
        unknown = {name for name in contents if not self.is_known(name, contents[name])}
        if unknown and self._is_git_busy() and not self.is_first_use:
            self.has_read_files = False
            return
        damage, repeats = [], []
        if unknown:
            # At first use the files count whoever wrote them, as they were the live tasks of 0.2.
            repository = None if self.is_first_use else self.repository
            edited = unknown - (repository.committed(unknown) if repository else set())
            found, head = jsonl_file.read(disk), self.repository.head if self.repository else None
            damage, repeats = found.damage + self._read_settings(disk, head, edited), found.repeats
            self._merge_edits(edited, found, jsonl_file.read(head).rows if edited else {})
            if not damage and not repeats:
                are_ours = self.is_first_use and task_export.has_exported(self.ctx.db)
                self.versions.add_files(
                    {name: contents[name] for name in edited}, are_ours=are_ours
                )
        if (state.files_stamp, state.damage, state.repeats) != (disk.stamp, damage, repeats):
            state.files_stamp, state.damage, state.repeats = disk.stamp, damage, repeats
            self.store.save_state()

    def _merge_edits(self, edited: set[str], found: jsonl_file.Contents, head: Rows) -> None:
        news: dict[str, Difference] = {}
        is_whole, is_sudocodes = not (found.damage or found.repeats), self.disk.is_used_by_sudocode
        for kind in {JSONL[name] for name in edited if name in JSONL}:
            was, now = (
                {id: row for id, row in rows.items() if row.entity.kind == kind}
                for rows in (head, found.rows)
            )
            self.versions.encode_changes()
            news |= differences.of_working_file(
                self.versions, kind, was, now, is_whole=is_whole, mixes_ages=is_sudocodes
            )
        if is_sudocodes:
            news = self._without_erasures(news, news.keys() - found.rows.keys())
        self._merge(news, found.rows)
        if news and not self.is_first_use:
            self.has_hand_edits = True
            self._date_hand_edits(news)

    def _without_erasures(
        self, news: Mapping[str, Difference], erased: set[str]
    ) -> dict[str, Difference]:
        """Sudocode erases whatever it has not imported, and that looks just like a deletion."""
        if kept := sorted(id for id in erased if id in self.store):
            self.problems.append(
                f"The files have lost {name_some(kept)}, or changes to them, as when Sudocode "
                "writes without `sudocode import` first. The live tasks keep them. To be rid of "
                "a task, close it."
            )
        return {id: difference for id, difference in news.items() if id not in erased}

    def _date_hand_edits(self, news: Mapping[str, Difference]) -> None:
        """With a new time, typing the old value back is an edit too, and not just an old file."""
        for id, (base, theirs) in news.items():
            live = self.store.get(id)
            if base and theirs and live and live.updated_at == base.entity.updated_at:
                later = times.later(times.standard(live.updated_at), _MERGE_STEP_MS)
                self.store.put(live.replace(updated_at=later))

    def _close_landed(self) -> None:
        """Under 0.2, git may have put back a task's line from before it landed."""
        landed = "SELECT task_id, ended_at FROM attempts WHERE ending = 'landed'"
        for id, at in self.ctx.db.execute(landed).fetchall():
            task, at = self.store.get(id), times.standard(at)
            if task and task.status != "closed" and times.standard(task.updated_at) < at:
                self.store.put(task.replace(status="closed", closed_at=at, updated_at=at))

    def _is_git_busy(self) -> bool:
        return bool(self.repository and self.repository.is_busy())

    def _import_pages(self) -> "Importer":
        from soda_state.trackers.sudocode.markdown.importer import Importer

        return Importer(self, times.from_seconds(self.ctx.envelope.accepted_at))

    # Merging.

    def _read_settings(self, folder: Folder, base: Folder | None, changed: set[str]) -> list[str]:
        """Take the dialect, and what changed of the mode and the counters. Gives any problems."""
        state = self.store.state
        if state.is_early is None:
            state.is_early = folder.is_early
        try:
            meta, _ = folder.settings(META), folder.settings(CONFIG)
            if META in changed and meta:
                state.meta = ids.with_counters_of(meta, state.meta)
            if CONFIG in changed and folder.has(CONFIG):
                is_markdown = _is_markdown_first(folder)
                if base is None or is_markdown != _is_markdown_first(base) or folder is self.disk:
                    state.mode = "markdown" if is_markdown else "jsonl"
        except Failed as error:
            return [error.message]
        finally:
            self.store.save_state()
        return []

    def _merge(self, news: Mapping[str, Difference], context: Rows) -> None:
        """`context` has their other lines too, so that links to a renamed entity follow it."""
        from soda_state.trackers.sudocode.merge.entities import merge_rows

        if not news:
            return
        lines = self.versions.live_lines(KINDS)
        self.versions.add_lines({id: new.line for id, (_, new) in news.items() if new})
        same = [row for id, row in context.items() if id not in news]
        base = [old for old, _ in news.values() if old]
        theirs = [self._still_landed(old, new) for old, new in news.values() if new]
        if lines:
            ours = [Row(line, self.store[id]) for id, line in lines.items()]
            merged = merge_rows([*same, *base], ours, [*same, *theirs], step_ms=_MERGE_STEP_MS)
            theirs = merged.rows
            self.new_ids |= merged.new_ids
            self.problems += merged.notes
        self._store({row.entity.id: row for row in theirs})

    def _still_landed(self, base: Row | None, theirs: Row) -> Row:
        from soda_state.trackers.sudocode.merge.entities import as_row

        if base is None or not self.reopens_unawares(base.entity, theirs.entity):
            return theirs
        return as_row({**jsonl_codec.load(theirs.line), "status": base.entity.status}, "issue")

    def _store(self, rows: Rows) -> None:
        """Make these rows the live entities."""
        from soda_state.trackers.sudocode.merge.rename_ids import with_renamed_targets

        store, lines = self.store, self.versions.live_lines(KINDS)
        ids_by_uuid = {row.entity.uuid: id for id, row in rows.items()}
        for id in [id for id in lines if id not in rows]:
            self.changes.append((store[id], None))
            store.remove(id)
        written = {}
        for id, (line, entity) in rows.items():
            if (relinked := with_renamed_targets(line, ids_by_uuid)) != line:
                line, entity = relinked, jsonl_codec.parse(relinked, entity.kind)
            if lines.get(id) != line:
                self.changes.append((store.get(id), entity))
                store.put(entity, line)
                written[id] = line
        self.versions.add_lines(written)
        if store.state.is_early:
            counters = {f"next_{k}_id": ids.next_number(store.state.meta, k, rows) for k in KINDS}
            store.state.meta = {**store.state.meta, **counters}
            store.save_state()


def _differs(name: str, tip: "CommitFolder", *others: "CommitFolder | None") -> bool:
    return all(
        tip.blobs.get(name) != (other.blobs.get(name) if other else None) for other in others
    )


def _is_markdown_first(folder: Folder) -> bool:
    return folder.settings(CONFIG).get("sourceOfTruth") == "markdown"
