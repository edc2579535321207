"""Gathering what needs a person, from messages, attempts and notices."""

import shlex
from collections.abc import Iterator
from typing import get_args

from soda_state.commands.attention import (
    Attention,
    AttentionItem,
    AttentionReason,
    DismissAttention,
    Dismissed,
    ListAttention,
)
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db import messages, notices
from soda_state.db.runs import current_run
from soda_state.errors import Rejected
from soda_state.handlers.limits import budget_of
from soda_state.handlers.tasks import leases
from soda_state.landing import landed, rows
from soda_state.trackers.graph import find_task, unclosed_under
from soda_state.trackers.select import read_view, titles_of

_MAX_TEXT_CHARACTERS = 2000
_DISMISS = "`soda-state project dismiss {reason}`"
_ACTIONS: dict[AttentionReason, str] = {
    "target_failing": "Run `soda-state check` to see it fail, and land a fix.",
    "checkout_in_the_way": "Commit or stash the work there, or start a run on another branch.",
    "upstream": "Land the task that merges upstream, and publish again.",
    "risky_change": f"Read it with `soda-state task show {{task}}`, then run {_DISMISS}.",
    "flaky": f"Find out why the check is unsteady, then run {_DISMISS}.",
}
# These end only when somebody acts on them, so they cannot be dismissed.
_WAYS_TO_END = {
    "question": "Reply to it",
    "out_of_attempts": "Unblock or close the task",
    "review": "Land the task, or send it back",
    "paused": "Resume the run, or finish it",
    "budget": "Raise the limit, or finish the run",
    "quota": "Wait for the provider's reset, or use another provider",
}


@handles(ListAttention)
def list_attention(query: ListAttention, ctx: QueryContext) -> Attention:
    items = [*_questions(ctx), *_reviews(ctx), *_lost_landings(ctx), *_notices(ctx)]
    items += [*_pause(ctx), *_budget(ctx), *_quotas(ctx)]
    items.sort(key=lambda item: (get_args(AttentionReason).index(item.reason), item.since))
    listed = items[: query.limit]
    titles = titles_of(ctx, (item.task_id for item in listed))
    for item in listed:
        item.title = titles.get(item.task_id)
    return Attention(listed, len(items))


@handles(DismissAttention, Effect.DATABASE)
def dismiss_attention(command: DismissAttention, ctx: CommandContext) -> Dismissed:
    if way := _WAYS_TO_END.get(command.reason):
        raise Rejected("invalid", f"A {command.reason} item cannot be dismissed. {way}.")
    if command.reason == "left_target":
        items = [item for item in _lost_landings(ctx) if command.task_id in (None, item.task_id)]
        for item in items:
            notices.add(ctx.db, notices.DISMISSED, item.key, item.text, ctx.now, item.task_id)
        return Dismissed(len(items))
    return Dismissed(notices.dismiss(ctx.db, command.reason, command.task_id))


def _questions(ctx: QueryContext) -> Iterator[AttentionItem]:
    for asked in messages.select(ctx.db, "WHERE is_open ORDER BY id"):
        key, task = f"message {asked.id}", shlex.quote(asked.task_id or "")
        reason: AttentionReason = "question"
        if asked.sender == messages.SYSTEM:
            reason = "out_of_attempts"
            text = "It is blocked, because it has used up its attempts."
            action = (
                f"See `soda-state task attempts {task}`. Make the task clearer and run "
                f"`soda-state task unblock {task}`, or close it."
            )
        else:
            verb = "replies" if asked.reply_to else "asks"
            text = f"{asked.sender or 'Somebody'} {verb}: {asked.text[:_MAX_TEXT_CHARACTERS]}"
            action = f"Answer with `soda-state message send ANSWER --reply-to {asked.id}`."
            if asked.reply_to:
                action += (
                    f" If it needs none, run `soda-state message ack {asked.id} --actor human`."
                )
        yield AttentionItem(
            reason, asked.task_id, text, action, asked.sent_at, key, message_id=asked.id
        )


def _reviews(ctx: QueryContext) -> Iterator[AttentionItem]:
    being_read = {lease.task_id for lease in leases.by_task(ctx).values() if lease.is_live}
    for work in rows.select(ctx.db, "ending = 'review_requested'"):
        if work.task_id not in being_read:
            task = shlex.quote(work.task_id)
            text = f"The work of {work.actor} awaits review."
            if work.needs_person:
                text += f" Only a person may approve it, as it {work.needs_person}."
            last = rows.newest(ctx.db, "task_id = ? AND review_of = ?", work.task_id, work.id)
            if last and last.note:
                text += f" {last.actor} left its review: {last.note[:_MAX_TEXT_CHARACTERS]}"
            action = (
                f"Put your name in SODA_ACTOR, and read it with "
                f"`soda-state task begin {task} --review`. Then run "
                f"`soda-state task approve {task}` or "
                f"`soda-state task request-changes {task} REASON`."
            )
            since = work.ended_at or work.started_at
            yield AttentionItem("review", work.task_id, text, action, since, f"attempt {work.id}")


def _lost_landings(ctx: QueryContext) -> Iterator[AttentionItem]:
    """These are found afresh each time, so a dismissal is what gets recorded."""
    for landing in landed.left_target(ctx):
        key, task = f"landing {landing.id}", read_view(ctx).task(landing.task_id)
        if task and task.status == "closed" and not notices.is_dismissed(ctx.db, key):
            commit, id = str(landing.landed_commit)[:12], shlex.quote(task.id)
            text = f"It is closed, but {landing.target} no longer holds its commit, {commit}."
            action = (
                f"Run `soda-state task reopen {id}` to have it done again, or "
                f"`soda-state project dismiss left_target {id}`."
            )
            since = landing.ended_at or landing.started_at
            yield AttentionItem("left_target", task.id, text, action, since, key)


def _pause(ctx: QueryContext) -> Iterator[AttentionItem]:
    if (run := current_run(ctx.db)) and (run.status == "paused" or run.stop_request):
        text = "No task begins, because somebody has asked the run to stop."
        action = "Run `soda-state run resume` to go on."
        yield AttentionItem("paused", None, text, action, run.started_at, f"paused {run.id}")


def _budget(ctx: QueryContext) -> Iterator[AttentionItem]:
    """A limit needs a person only while it keeps work from being done."""
    if (run := current_run(ctx.db)) and (budget := budget_of(ctx, run.id)).reached:
        view = read_view(ctx)
        if any(not find_task(view, id).archived for id in unclosed_under(view, run.root_task)):
            action = "Start the fleet with a higher limit, or run `soda-state run limit --clear`."
            key = f"budget {run.id} {budget.max_cost} {budget.max_tokens} {budget.ends_at}"
            yield AttentionItem("budget", None, budget.reached, action, run.started_at, key)


def _quotas(ctx: QueryContext) -> Iterator[AttentionItem]:
    select = "SELECT provider, text, since FROM quotas WHERE expires_at > ?"
    for provider, text, since in ctx.db.execute(select, (ctx.now,)).fetchall():
        action = f"{_WAYS_TO_END['quota']}."
        yield AttentionItem("quota", None, text, action, since, f"quota {provider} {since}")


def _notices(ctx: QueryContext) -> Iterator[AttentionItem]:
    for reason, subject, task_id, text, since in notices.select(ctx.db):
        task = shlex.quote(task_id or "")
        dismissal = f"{reason} {task}".strip()
        action = _ACTIONS[reason].format(task=task, reason=dismissal)
        yield AttentionItem(reason, task_id, text, action, since, f"{reason} {subject}")
