"""Publishing, from top to bottom.

The caller does all that uses the network, and sends the writer the `Outcome` to record. Each step
starts from what the remote says, so a publish that was cut short is simply run again.
"""

from contextlib import closing

import msgspec

from soda_state.commands.publishing import (
    LastPublication,
    Publication,
    Published,
    PublishRun,
    ShowPublication,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.preparation import PreparationContext
from soda_state.core.registry import Effect, handles, prepares
from soda_state.db import publications
from soda_state.db.runs import run_id_or_current
from soda_state.errors import Failed
from soda_state.git.runner import CallerRunner
from soda_state.landing import holder
from soda_state.landing.target import tip_of_target
from soda_state.publishing.destination import Destination, choose_base, choose_remote, choose_target
from soda_state.publishing.remote import Remote
from soda_state.system.files import FileLock


class Outcome(msgspec.Struct):
    """What the caller did, for the writer."""

    destination: Destination
    commit: str
    is_pushed: bool = False
    url: str | None = None


@prepares(PublishRun)
def prepare_publication(command: PublishRun, ctx: PreparationContext) -> None:
    repository = CallerRunner(ctx, ctx.root)
    with closing(FileLock(ctx.project.runtime / "publish.lock")) as lock:
        if not lock.acquire(wait=False):
            ctx.report("Waiting for another publish", is_delay=True)
            ctx.wait_until(lambda: lock.acquire(wait=False) or None)
        outcome = _merge_and_push(repository, command)
        ctx.apply(outcome)


def _merge_and_push(repository: CallerRunner, command: PublishRun) -> Outcome:
    target = choose_target(repository)
    remote = Remote(repository, choose_remote(repository, command.remote, target))
    remote.wait_for_orphan()
    theirs = remote.branches()
    base = choose_base(repository, command.base, remote.name, target, theirs)
    destination = Destination(remote.name, base, target, run_id_or_current(repository.ctx.db, None))
    tip = tip_of_target(repository, target)
    if command.push and not remote.push(tip, target, theirs.tips.get(target)):
        raise Failed("push_refused", f"Others keep pushing to {target}. Publish again.")
    return Outcome(destination, tip, is_pushed=command.push)


@handles(PublishRun, Effect.TRACKER, alone=True)
def record_publication(command: PublishRun, ctx: CommandContext) -> Published:
    outcome = holder.require_prepared(ctx, Outcome)
    remote, base, branch, run_id = outcome.destination
    last = publications.last(ctx.db, "remote = ? AND branch = ?", remote, branch)
    url = outcome.url or (last.url if last and not last.is_merged else None)
    if outcome.is_pushed:
        at = last.published_at if last and last.commit == outcome.commit else ctx.now
        publications.put(ctx.db, Publication(remote, base, branch, outcome.commit, url, at, run_id))
    return Published(branch, outcome.commit, url, remote, base, outcome.is_pushed)


@handles(ShowPublication)
def show_publication(query: ShowPublication, ctx: QueryContext) -> LastPublication:
    return LastPublication(publications.of_run(ctx.db, run_id_or_current(ctx.db, query.run_id)))
