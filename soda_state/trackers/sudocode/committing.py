"""Committing the tasks on a target whose files are not in the main checkout."""

import os

from soda_state.commands.git import CommitTasks, Committed
from soda_state.core.context import CommandContext, QueryContext
from soda_state.errors import Failed, Rejected
from soda_state.git.advance_branch import Advance, advance, recover
from soda_state.git.build_commit import accepted_message, check_message, commit_tree
from soda_state.git.checkout import shown
from soda_state.git.index import tree_with
from soda_state.git.runner import Plans, WriterRunner, open_runner
from soda_state.git.status import NO_FILE, TreeEntry, changes_between
from soda_state.trackers.sudocode import export, jsonl_file
from soda_state.trackers.sudocode.folder import NAME
from soda_state.trackers.sudocode.intake import Intake
from soda_state.trackers.sudocode.repository import CommitFolder
from soda_state.trackers.sudocode.store import Store
from soda_state.trackers.sudocode.tracker import open_tracker


def target_elsewhere(ctx: QueryContext) -> str | None:
    """The target, unless the main checkout has its files, or there is none."""
    if isinstance(ctx, CommandContext):
        open_tracker(ctx)  # This reads a branch that was passed over, since it is the target now.
    intake = Intake(ctx, Store(ctx.db, read_only=True))
    if intake.repository is None or export.follows_tasks(intake):
        return None
    return intake.run_branch or intake.repository.branch


def commit_on(target: str, command: CommitTasks, ctx: CommandContext) -> Committed:
    """No checkout is involved, so of the hooks only `commit-msg` runs."""
    runner, plans = open_runner(ctx).at(ctx.root), Plans(ctx, Advance)
    plan = plans.last
    if plan is None or not recover(runner, plan):
        if command.branch not in (None, target):
            raise Rejected("wrong_status", f"The tasks belong on {target}, not {command.branch}.")
        tip = runner.tip_of(target)
        commit = _build(runner, tip, check_message(f"{command.message.strip()}\n"))
        if commit is None:
            return Committed(None, shown(target), [])
        plan = Advance(target, tip, commit)
        advance(runner, plan, plans, "task.commit")
    open_tracker(ctx)  # It reads the new tip, so that no query has to.
    paths = [shown(change.path) for change in changes_between(runner, plan.old, plan.new)]
    return Committed(plan.new, shown(target), paths)


def _build(runner: WriterRunner, tip: str, message: bytes) -> str | None:
    parent, store = CommitFolder(runner, tip), open_tracker(runner.ctx).store
    if damage := jsonl_file.read(parent).damage:
        raise Failed("bad_file", f"Nothing was committed. {damage[0]}")
    parent.load(parent.page_names())
    entries = []
    for name, content in export.files_for_commit(store, parent).items():
        path = f"{NAME}/{name}"
        if content is None:
            entries.append(TreeEntry(NO_FILE, "0" * len(tip), path))
        else:
            blob = runner.run("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
            entries.append(TreeEntry("100644", os.fsdecode(blob).strip(), path))
    if not entries:
        return None
    tree = tree_with(runner, tip, entries)
    return commit_tree(runner, tree, [tip], accepted_message(runner, message))
