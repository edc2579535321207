"""Running `trc`, and reconciling its file and database before it writes."""

import codecs
import json
import os
import random
import shutil
import string
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from soda_state.core.context import CommandContext
from soda_state.errors import Failed, ToolMissing
from soda_state.system import faults, files
from soda_state.trackers.trace import database, git_lock, records, write_checks
from soda_state.trackers.trace.paths import TracePaths
from soda_state.trackers.trace.reader import IssuesContent, read_content, snapshot_file
from soda_state.trackers.trace.records import Record

_ID_CHARACTERS = string.digits + string.ascii_lowercase
_GET_TRC = (
    "Get it from https://github.com/dschartman/trace (the PyPI package named trc is something "
    "else), or change tracker with `soda-state tracker use sudocode`."
)


class Sync:
    def __init__(self, ctx: CommandContext, home: Path) -> None:
        self._ctx = ctx
        self.paths = TracePaths(ctx.root, home)

    def read(self) -> IssuesContent:
        return read_content(self.paths, self._ctx.project)

    def require_trc(self) -> None:
        if shutil.which("trc") is None:
            raise ToolMissing(
                "tool_missing",
                "This project uses Trace, and `trc` is not on PATH for the process that writes "
                f"(pid {os.getpid()}: the worker, if one is running). {_GET_TRC}",
            )

    def write(self, *argv: str) -> None:
        """Have `trc` import the file first, in case its database changed since `reconcile`."""
        self._touch()
        self._trc(*argv)

    def reconcile(self) -> list[str]:
        """Make the database match the file, and repair a truncated file, or else refuse.

        Trace deletes nothing, so issues that only the database has come back. Returns their ids.
        """
        write_checks.check_checkout(self.paths)
        content = self.read()
        stored = self._stored_project()
        is_known = stored and stored.checkout == str(self.paths.root) and self.paths.file.exists()
        if stored and is_known and records.encode(stored.records.values()) == content.whole:
            if content.is_truncated:
                self._rewrite(stored.records)
            return []
        write_checks.check_file(self.paths, content.whole)
        if not is_known:
            self._initialise()
        in_file = records.parse(content.whole, self.paths.file)
        if in_file and not content.is_truncated:
            self._import()
        stored = self._stored_project()
        if stored:
            write_checks.check_import(self.paths, content.whole, stored.records)
        returned = sorted(stored.records.keys() - in_file.keys()) if stored else []
        if content.is_truncated or returned or not stored:
            self._rewrite(stored.records if stored else in_file)
        return returned

    def repair(self) -> None:
        if self.read().is_truncated:
            self.reconcile()
            self.make_durable()
        snapshot_file(self._ctx.project).unlink(missing_ok=True)

    def request_import(self) -> None:
        """`trc` imports by mtime alone, so touch a file that differs from its database."""
        stored, content = self._stored_project(), files.read(self.paths.file)
        if stored and content is not None and content != records.encode(stored.records.values()):
            self._touch()

    def new_ids(self, keys: Collection[str], in_file: Iterable[str]) -> dict[str, str]:
        """Unused ids like `trc`'s own. They ascend, so that the file keeps the keys' order."""
        ids, taken = set[str](), {*in_file, *database.ids_of_other_projects(self.paths)}
        while len(ids) < len(keys):
            ids |= {f"{self.paths.name}-{''.join(random.choices(_ID_CHARACTERS, k=6))}"} - taken
        return dict(zip(keys, sorted(ids), strict=True))

    def add_issues(self, issues: list[Record]) -> None:
        """Put those in the file that it lacks, in one step, and have `trc` import them."""

        def add(content: bytes) -> bytes:
            lines = {issue.id: records.encode([issue]) for issue in issues}
            for _, line, record in records.numbered(content, self.paths.file):
                lines[record.id] = line + b"\n"
            return b"".join(lines[id] for id in sorted(lines))

        with git_lock.holding(self._ctx.project, self.paths.root):
            self._edit(add)
            try:
                self.reconcile()
            except Failed as error:
                self._ctx.warn(f"The tasks are in Trace's file, but not imported yet: {error}")

    def drop_link(self, holder: str, other: str) -> None:
        """No verb of `trc` removes a link."""

        def drop(content: bytes) -> bytes:
            for _, line, record in records.numbered(content, self.paths.file):
                if record.id == holder:
                    fields = json.loads(line)  # Unlike the record, this keeps unknown keys.
                    links = fields.get("dependencies", [])
                    fields["dependencies"] = [x for x in links if x["depends_on_id"] != other]
                    content = content.replace(line.strip(), json.dumps(fields).encode())
            return content

        self._edit(drop)

    def make_durable(self) -> None:
        """`trc` does not sync the file, and after a power cut an older one would win."""
        with suppress(FileNotFoundError), self.paths.file.open("rb") as file:
            files.sync(file.fileno())
            files.sync_folder(self.paths.file.parent)

    def _edit(self, change: Callable[[bytes], bytes]) -> None:
        """The file wins on import, so an edit of it does what no verb of `trc` can."""
        path = self.paths.file.resolve()
        with (
            git_lock.holding(self._ctx.project, self.paths.root),
            self.paths.locked(exclusive=True),
        ):
            content = change(path.read_bytes())
            faults.point("trace.before_edit")
            files.replace(path, content)
            faults.point("trace.after_edit")

    def _trc(self, verb: str, *args: str) -> None:
        """Always in the main checkout: from a worktree, even `list` damages the project.

        What it prints is never parsed, since any title can imitate it.
        """
        self.require_trc()
        self.paths.home.mkdir(parents=True, exist_ok=True)
        faults.point(f"trace.before_{verb}")
        with git_lock.holding(self._ctx.project, self.paths.root):
            done = self._ctx.run(
                ["trc", verb, *(os.fsdecode(arg.encode()) for arg in args)],
                cwd=self.paths.root,
                env={
                    "TRACE_HOME": str(self.paths.home),
                    "PYTHONUTF8": "1",
                    "PYTHONIOENCODING": "utf-8",
                    "TYPER_USE_RICH": "0",
                },
            )
        faults.point(f"trace.after_{verb}")
        if done.status == 0:
            return
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if "LockError" in last_line:
            raise self.paths.busy()
        reason = (last_line or done.error_text).replace(self.paths.project_id, self.paths.name)
        raise Failed("trc_failed", f"`trc {verb}` failed in {self.paths.root}: {reason[:1000]}")

    def _stored_project(self) -> database.StoredProject | None:
        with self.paths.locked():
            return database.stored_project(self.paths)

    def _initialise(self) -> None:
        try:
            self._trc("init")
        except Failed as error:
            if error.code != "trc_failed" or self.paths.file.exists():
                raise
            raise Failed("trc_failed", f"{error} Is that Trace? {_GET_TRC}") from None
        if not self.paths.file.exists():
            raise Failed("trc_failed", f"The `trc` on PATH is not Trace. {_GET_TRC}")

    def _import(self) -> None:
        """Verbs that take an id look it up before they import, so `list` has to go first."""
        with self.paths.locked(exclusive=True):
            content = self.paths.file.read_bytes()
            if content.startswith(codecs.BOM_UTF8):  # It would make `trc` skip the first line.
                files.replace(self.paths.file.resolve(), content.removeprefix(codecs.BOM_UTF8))
        self._touch()
        self._trc("list")

    def _touch(self) -> None:
        """Make the file newer than the last import, even one of a file from the future."""
        synced_at = database.synced_at(self.paths) or time.time()
        if self.paths.file.stat().st_mtime <= synced_at:
            later = max(time.time(), synced_at + 0.001)
            os.utime(self.paths.file, (later, later))
            if self.paths.file.stat().st_mtime <= synced_at:  # The file system rounded it down.
                os.utime(self.paths.file, (later + 2, later + 2))

    def _rewrite(self, issues: dict[str, Record]) -> None:
        """Make `trc` rewrite the file, by a no-op: unsetting a parent that is not set."""
        if orphan := next((id for id in issues if not issues[id].linked("parent")), None):
            self._trc("reparent", "--", orphan, "none")
        elif issues:
            self._trc("update", "--", min(issues))
