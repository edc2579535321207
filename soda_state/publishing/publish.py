"""Publishing, from top to bottom.

The caller does all that uses the network, and sends the writer the `Outcome` to record. Each step
starts from what the remote says, so a publish that was cut short is simply run again.
"""

from contextlib import suppress
from typing import cast

import msgspec

from soda_state.commands.git import CommitTasks
from soda_state.commands.publishing import (
    LastPublication,
    MergeUpstream,
    Publication,
    Published,
    PublishRun,
    ShowPublication,
)
from soda_state.commands.receipt import Problem
from soda_state.commands.runs import FinishRun
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db import publications
from soda_state.db.runs import run_id_or_current
from soda_state.errors import Code, Failed, Rejected, SodaError
from soda_state.forges.remotes import forge_of
from soda_state.git.checkout import HEADS, Checkout
from soda_state.git.runner import CallerRunner
from soda_state.handlers.runs.lifecycle import finish_run
from soda_state.landing import holder, rows
from soda_state.landing.candidate import has_same_code
from soda_state.landing.target import tip_of_target
from soda_state.landing.worktree import holding, lock_of
from soda_state.publishing import history, merge
from soda_state.publishing.destination import (
    Destination,
    choose_base,
    choose_remote,
    choose_target,
    merged_last,
)
from soda_state.publishing.pull_request import PullRequestOf
from soda_state.publishing.remote import Remote
from soda_state.system import faults
from soda_state.trackers.select import tracker_name

_MAX_PUSHES = 3  # Each is followed by a fetch, if a teammate's push came first.


class Outcome(msgspec.Struct):
    """What the caller did, for the writer."""

    destination: Destination
    commit: str
    is_pushed: bool = False
    url: str | None = None
    was_merged: bool = False  # The base has what was last pushed, so that pull request is over.
    is_merged: bool = False  # The base has all of the target's code.
    earlier_commits: list[str] = []
    closed_tasks: list[str] = []
    new_tasks: list[str] = []
    failure: Problem | None = None  # The forge's, which is raised once the push is recorded.
    pull_command: str | None = None


@prepares(PublishRun)
def prepare_publication(command: PublishRun, ctx: PreparationContext) -> None:
    repository = CallerRunner(ctx, ctx.root)
    with holding(ctx, lock_of(ctx, "publish.lock"), "Waiting for another publish", is_delay=True):
        faults.point("publish.locked")
        outcome = _merge_and_push(repository, command)
        _, base, branch, _ = outcome.destination
        if command.pull_request and branch != base and not outcome.is_merged:
            try:
                _update_pull_request(repository, command, outcome)
            except (Failed, Rejected) as error:
                outcome.failure = Problem.of(error)
            ctx.restart_wait()
        if outcome.is_merged:
            outcome.pull_command = history.pull_command(
                repository, outcome.destination, outcome.commit
            )
        ctx.apply(outcome)


def _update_pull_request(repository: CallerRunner, command: PublishRun, outcome: Outcome) -> None:
    with forge_of(repository, outcome.destination.remote, needs_token=True) as forge:
        # With nothing pushed the token is still tried, so that a fleet finds out before it starts.
        if forge is None or not outcome.is_pushed:
            return
        pull_request = PullRequestOf(repository, forge, outcome.destination)
        outcome.url = pull_request.update(outcome.commit)
        outcome.new_tasks = pull_request.take_feedback(outcome.commit)
        # The new tasks go out at once, so that the next publish has nothing to change.
        if outcome.new_tasks and (again := _merge_and_push(repository, command)).is_pushed:
            outcome.commit = again.commit
            outcome.closed_tasks += again.closed_tasks
            pull_request.update(outcome.commit)


def _merge_and_push(repository: CallerRunner, command: PublishRun) -> Outcome:
    ctx, target = repository.ctx, choose_target(repository)
    run_id = run_id_or_current(ctx.db, None)
    if command.run_id not in (None, run_id):
        raise Rejected("wrong_status", f"Run {command.run_id!r} is not the current one.")
    if not (command.remote or command.base) and (last := merged_last(repository, target)):
        finished = Destination(last.remote, last.base, last.branch, last.run_id)
        return Outcome(finished, last.commit, is_merged=True)
    remote = Remote(repository, choose_remote(repository, command.remote, target))
    remote.wait_for_orphan()
    theirs = remote.branches()
    base = choose_base(repository, command.base, remote.name, target, theirs)
    outcome = Outcome(Destination(remote.name, base, target, run_id), "")
    for _ in range(_MAX_PUSHES):
        tips = remote.fetch({base, target} & theirs.tips.keys())
        tip = outcome.commit = tip_of_target(repository, target)
        earlier = history.earlier_commits(repository, outcome.destination, tip)
        try:
            _merge_upstream(repository, command, outcome, tips)
        except SodaError as error:
            if "task_id" in error.details:  # They will go out once that task has landed.
                error.details["earlier_commits"] = earlier
            raise
        merge.withdraw_task(ctx, target)
        if outcome.is_merged:
            return outcome
        outcome.earlier_commits = earlier
        if command.push:
            _commit_tasks(repository, target)
        tip = outcome.commit = tip_of_target(repository, target)
        is_empty = target not in tips and base in tips and tip == tips[base]
        if is_empty or not command.push:
            return outcome
        if tip == tips.get(target) or remote.push(tip, target, tips.get(target)):
            outcome.is_pushed = True
            return outcome
        theirs = remote.branches()
    raise Failed("push_refused", f"Others keep pushing to {remote.name}/{target}. Publish again.")


def _merge_upstream(
    repository: CallerRunner, command: PublishRun, outcome: Outcome, tips: dict[str, str]
) -> None:
    """Give the target all that the remote's copy of it and the base have, unless it is merged."""
    ctx, destination = repository.ctx, outcome.destination
    remote, base, target, _ = destination
    ours, copy = outcome.commit, tips.get(target)
    last = publications.last(ctx.db, "remote = ? AND branch = ?", remote, target)
    to_merge = {name: tips[name] for name in (target, base) if name in tips}
    for pushed in history.pushed_commits(repository, destination, last) if base != target else ():
        taken_by = history.find_merge(repository, target, pushed, tips[base])
        if not taken_by and command.pull_request and last and last.url:
            taken_by = _edited_merge(repository, destination, pushed, tips[base])
        if taken_by:
            outcome.was_merged = True
            if taken_by != pushed and not repository.is_ancestor(taken_by, ours):
                to_merge[base] = history.joined(repository, destination, pushed, tips[base])
            outcome.is_merged = not any(
                history.adds_code(repository, target, commit, to_merge[base])
                for commit in {ours, copy or ours} - {pushed}
            )
            break
    if outcome.is_merged and not rows.has_unfinished(ctx.db, target):
        return
    if last and copy:
        history.refuse_rewritten_copy(repository, destination, last.commit, ours, copy)
    if base in tips:
        history.refuse_rewritten_base(repository, destination, ours)
    for name, commit in to_merge.items():
        if not repository.is_ancestor(commit, HEADS + target):
            ctx.report(f"Merging {remote}/{name}")
            merged = ctx.call(MergeUpstream(target, f"{remote}/{name}", commit))
            outcome.closed_tasks += merged.closed_tasks
            ctx.restart_wait()
            faults.point("publish.merged")


def _edited_merge(
    repository: CallerRunner, destination: Destination, pushed: str, base: str
) -> str | None:
    """Only the forge knows of a squash whose content somebody changed.

    The forge's errors stop no push, and are reported when the pull request is updated.
    """
    if repository.is_ancestor(base, pushed):
        return None
    named = None
    with (
        suppress(Failed, Rejected),
        forge_of(repository, destination.remote, needs_token=True) as forge,
    ):
        named = forge and PullRequestOf(repository, forge, destination).merge_of(pushed)
    repository.ctx.restart_wait()
    # A merge that came after the fetch is not in `base`, which would then undo our work.
    merged = repository.find_commit(named) if named else None
    return merged if merged and repository.is_ancestor(merged, base) else None


def _commit_tasks(repository: CallerRunner, target: str) -> None:
    ctx = repository.ctx
    if tracker_name(ctx) == "trace" and repository.branch() != target:
        ctx.warn(f"Trace's tasks were not committed, as the main checkout is not on {target}.")
        return
    try:
        ctx.call(CommitTasks(branch=target))
    except SodaError as error:
        if error.code != "hook_refused":
            raise
        ctx.call(CommitTasks("chore: update tasks", target))  # For Conventional Commits.
    ctx.restart_wait()
    faults.point("publish.tasks_committed")


@handles(PublishRun, Effect.TRACKER, alone=True)
def record_publication(command: PublishRun, ctx: CommandContext) -> Published:
    outcome = holder.require_prepared(ctx, Outcome)
    remote, base, branch, run_id = outcome.destination
    last = publications.last(ctx.db, "remote = ? AND branch = ?", remote, branch)
    needs_new_request = outcome.was_merged and outcome.is_pushed
    is_same_request = last and last.run_id == run_id and not needs_new_request
    url = outcome.url or (last.url if last and is_same_request else None)
    if outcome.is_pushed:
        at = last.published_at if last and last.commit == outcome.commit else ctx.now
        publications.put(ctx.db, Publication(remote, base, branch, outcome.commit, url, at, run_id))
    elif last and outcome.is_merged:
        publications.put(ctx.db, msgspec.structs.replace(last, is_merged=True))
    merge.forget_notice(ctx, branch)
    # The writer looks again, since work may have begun or landed while the caller looked.
    is_run_done = (
        outcome.is_merged
        and run_id is not None
        and run_id == run_id_or_current(ctx.db, None)
        and not rows.has_unfinished(ctx.db, branch)
        and has_same_code(Checkout(ctx, ctx.root), outcome.commit, HEADS + branch)
    )
    if is_run_done:
        finish_run(FinishRun("done", run_id), ctx)
    if failure := outcome.failure:
        ctx.commit()
        message = f"{failure.message} To leave the forge out, give --no-pull-request."
        if outcome.is_pushed:
            message = f"{branch} was pushed, but its pull request is not up to date. {message}"
        raise Failed(cast("Code", failure.code), message, failure.details)
    return Published(
        *(branch, outcome.commit, url, remote, base, outcome.is_pushed, outcome.is_merged),
        earlier_commits=outcome.earlier_commits,
        new_tasks=outcome.new_tasks,
        closed_tasks=outcome.closed_tasks,
        is_run_done=is_run_done,
        pull_command=outcome.pull_command,
    )


@handles(ShowPublication)
def show_publication(query: ShowPublication, ctx: QueryContext) -> LastPublication:
    return LastPublication(publications.of_run(ctx.db, run_id_or_current(ctx.db, query.run_id)))
