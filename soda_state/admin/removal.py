"""Taking a project out of its repository and its home, after a backup.

The writer's lock is held throughout, so that no command is applied which the backup would lack.
Each step can be repeated, and the state goes last, so a removal that is cut short can be run again.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from soda_state.admin import archive, worktree_files
from soda_state.admin.backup import back_up, project_at
from soda_state.admin.restore import take_writer_lock
from soda_state.agents import setup
from soda_state.agents.clients import AGENTS
from soda_state.commands.attempts import PruneWorktrees
from soda_state.commands.base import Result
from soda_state.core.context import QueryContext
from soda_state.db.connection import Reader
from soda_state.errors import Failed, Rejected
from soda_state.git import submodules
from soda_state.git.checkout import HEADS, Checkout, fields, shown
from soda_state.git.resolve_paths import Registered, list_worktrees
from soda_state.git.status import read_status
from soda_state.landing import rows, unwanted
from soda_state.landing.handover import has_unlanded_work
from soda_state.landing.worktree import ACTORS, CHECKS
from soda_state.project.checkouts import ID_FILE, id_file
from soda_state.project.folder import Project
from soda_state.queue.message import seal
from soda_state.settings import TEAM_FILE
from soda_state.system import files
from soda_state.system.git_folders import remove_exclusions
from soda_state.trackers.graph import name_some
from soda_state.trackers.select import current_choice, read_view
from soda_state.trackers.sudocode.folder import NAME as TASKS_FOLDER
from soda_state.writer.inline import InlineWriter

_REFS = "refs/soda/"
_BUNDLE, _SET_ASIDE = "work.bundle", "removed"  # Both are in the backup.


class Removed(Result):
    project: str
    backup: str
    warnings: list[str]

    def as_text(self) -> str:
        return (
            f"Removed project {self.project}. What is committed stays.\n"
            f"`soda-state restore {self.backup}` brings its state back. "
            "That folder also has the worktrees' ignored files."
        )


def remove_project(checkout: Path, home: Path, timeout_seconds: float) -> Removed:
    project = project_at(checkout, home)
    with archive.explained("The removal"), ExitStack() as held:
        _stop_writers(project, held, timeout_seconds)
        envelope = seal(PruneWorktrees())
        envelope.checkout = str(checkout)
        ctx = QueryContext(
            project, held.enter_context(closing(Reader(project.database))).db, envelope
        )
        root, worktree_root = ctx.root, project.worktree_root()
        main = Checkout(ctx, root) if ctx.location.git_folder else None
        worktrees = worktree_files.own_worktrees(main) if main else []
        if main and (unlanded := [*_unlanded_tasks(ctx), *_unsaved(main, worktrees)]):
            raise Rejected(
                "uncommitted_work",
                f"Nothing was removed, because work has not landed: {name_some(unlanded)}. Land "
                "it. To give it up, use `soda-state task close --force`, then `soda-state worktree "
                "prune`, or `worktree remove --force` for a worktree that you added.",
            )
        backup = Path(back_up(root, home, None, timeout_seconds).path)
        if main:
            _set_files_aside(main, backup / _SET_ASIDE, worktree_root)
            for worktree in worktree_files.worked_in(main, worktrees):
                worktree_files.copy_ignored(worktree, backup)
            _remove_refs_and_worktrees(main, worktrees, backup)
        _remove_from_agents(ctx, main)
        for folder in (worktree_root / ACTORS, worktree_root / CHECKS, worktree_root):
            with suppress(OSError):  # Another project may have worktrees there too.
                folder.rmdir()
        _remove_identity_and_state(project, root, main)
        return Removed(project.id, str(backup), ctx.warnings)


def _stop_writers(project: Project, held: ExitStack, timeout_seconds: float) -> None:
    """The marker goes once we have the lock, so that a worker waits for the lock instead."""
    project.refuse_while_restoring()
    with closing(InlineWriter(project)) as inline, inline.hold_lock():
        pass  # With no worker, this migrates the database and recovers from any crash.
    lock = held.enter_context(closing(files.FileLock(project.writer_lock)))
    try:
        take_writer_lock(project, lock, timeout_seconds, "removed")
    finally:
        project.restore_marker.unlink(missing_ok=True)
    # Whoever begins, lands, checks or publishes holds one of these.
    if any(map(files.is_locked, project.runtime.glob("actors/*"))):
        raise Failed("locked", "A command is still at work, so nothing was removed. Let it end.")


def _unlanded_tasks(ctx: QueryContext) -> Iterator[str]:
    condition = f"{rows.IS_LATEST} AND coalesce(ending, '') NOT IN ('landed', 'reverted', 'closed')"
    for attempt in rows.select(ctx.db, condition):
        if attempt.ending is None:
            yield f"{attempt.task_id}, which {attempt.actor} has begun"
        elif has_unlanded_work(ctx, attempt):
            task = read_view(ctx).task(attempt.task_id)
            if task and task.status != "closed":
                yield attempt.task_id


def _unsaved(main: Checkout, worktrees: list[Registered]) -> Iterator[str]:
    for one in worktrees:
        if one.path.parent.name != CHECKS and (one.path / ".git").exists():
            worktree = main.at(one.path)
            edits = unwanted.has_edits(worktree, read_status(worktree))
            if edits or one.is_locked or submodules.have_own_commits(worktree, worktree.own_folder):
                yield shown(str(one.path))


def _set_files_aside(main: Checkout, aside: Path, worktree_root: Path) -> None:
    """Move what is ours and in no commit to the backup, since a person may have edited it."""
    paths = [TEAM_FILE]
    # Sudocode's own cache shows that the folder is that program's too.
    is_sudocodes = (main.path / TASKS_FOLDER / "cache.db").exists()
    if current_choice(main.ctx).name != "trace" and not is_sudocodes:
        paths.append(TASKS_FOLDER)
    untracked = fields(main.read("ls-files", "-z", "--others", "--", *paths))
    changed = []
    if TASKS_FOLDER in paths:
        changed = fields(main.read("ls-files", "-z", "--modified", "--", TASKS_FOLDER))
    sources = {main.path / path: aside / path for path in (*untracked, *changed)}
    sources[main.shared_folder / "soda-state-saved"] = aside / "saved"
    sources[worktree_root / "set-aside"] = aside / "set-aside"
    sources[main.ctx.project.folder / "replaced-tasks"] = aside / "replaced-tasks"
    for source, target in sources.items():
        if os.path.lexists(source):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
    if changed:
        main.read("checkout-index", "--force", "--", *set(changed))
    for folder, _, _ in (
        os.walk(main.path / TASKS_FOLDER, topdown=False) if TASKS_FOLDER in paths else ()
    ):
        with suppress(OSError):
            os.rmdir(folder)


def _remove_refs_and_worktrees(main: Checkout, worktrees: list[Registered], backup: Path) -> None:
    """Commits that nothing else holds go into a bundle first."""
    for one in worktrees:
        if one.commit and not one.branch and one.path.parent.name != CHECKS:
            main.read("update-ref", f"{_REFS}detached/{one.commit}", one.commit)
    attempts = {HEADS + attempt.branch for attempt in rows.select(main.ctx.db, "true")}
    in_use = {f"{HEADS}{one.branch}" for one in list_worktrees(main) if one not in worktrees}
    refs = main.line("for-each-ref", "--format=%(refname)", _REFS, HEADS).split()
    ours = [ref for ref in refs if ref.startswith(_REFS) or ref in attempts - in_use]
    others = [f"^{ref}" for ref in set(refs) - set(ours)]
    revisions = os.fsencode("".join(f"{name}\n" for name in (*ours, *others)))
    if ours and main.read("rev-list", "--max-count=1", "--stdin", stdin=revisions):
        main.read("bundle", "create", "--quiet", str(backup / _BUNDLE), "--stdin", stdin=revisions)
    archive.sync_tree(backup)
    for one in worktrees:
        main.read("worktree", "remove", "--force", "--force", str(one.path))
    main.read("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in ours).encode())
    if main.find("config", "--local", "merge.soda-state.driver"):
        main.read("config", "--local", "--remove-section", "merge.soda-state")


def _remove_from_agents(ctx: QueryContext, main: Checkout | None) -> None:
    """Undo `setup`, except in files whose committed version has our entries."""
    for agent in AGENTS.values():
        try:
            for draft in setup.plan(agent, ctx.root, None, ctx.project):
                committed = main and main.ask("cat-file", "blob", f"HEAD:{draft.name}").stdout
                if setup.PROGRAM.encode() not in (committed or b""):
                    draft.save()
        except Rejected as error:
            ctx.warn(f"{agent.title} may still be set up: {error.message}")


def _remove_identity_and_state(project: Project, root: Path, main: Checkout | None) -> None:
    # The folder is renamed first, so that a worker never finds half of it.
    trash = project.folder.with_name(f".{project.id}.removing")
    shutil.rmtree(trash, ignore_errors=True)
    project.folder.rename(trash)
    if not (main and main.read("ls-files", "--", ID_FILE)):
        id_file(root).unlink(missing_ok=True)
    if main:
        remove_exclusions(main.shared_folder, [ID_FILE, f"/.{ID_FILE}.*.tmp"])
        for pattern in ("soda-state-*", "worktrees/*/soda-state-*"):
            for path in main.shared_folder.glob(pattern):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.rmtree(trash)
