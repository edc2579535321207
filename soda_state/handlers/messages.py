"""Sending, reading and acknowledging messages."""

from contextlib import suppress
from typing import Any

from msgspec.structs import astuple

from soda_state.commands.messages import (
    ALL,
    FLEET_ACTOR,
    HUMAN,
    AckMessages,
    Acknowledged,
    Inbox,
    ListedMessage,
    ListMessages,
    Message,
    Messages,
    ReadInbox,
    SendMessage,
)
from soda_state.commands.parsing import suggest
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.db import messages
from soda_state.db.connection import page
from soda_state.errors import Failed, Rejected


@handles(SendMessage, Effect.DATABASE)
def send_message(command: SendMessage, ctx: CommandContext) -> Message:
    to, task_id, is_for_holder = _addressee(command.to), command.task_id, False
    is_for_person, is_persons_reply = to == HUMAN, False
    if command.answer_only:
        _require_answer(ctx, command)
    if command.reply_to is not None:
        original = _find(ctx, command.reply_to)
        to, task_id = to or _other_party(ctx, original), task_id or original.task_id
        if (to, task_id) == (original.sender, original.task_id):
            is_for_holder = bool(_column(ctx, "is_from_holder", original.id))
        was_from_person = to == original.sender and _column(ctx, "is_from_person", original.id)
        is_for_person = to == HUMAN or bool(was_from_person)
        # Whoever answers a question speaks for a person, whatever their name.
        is_answer = original.to == HUMAN and command.to is None
        is_persons_reply = is_answer or command.as_person or ctx.actor in (None, HUMAN)
        ctx.db.execute(
            "UPDATE messages SET is_open = 0, is_delivered = 1 WHERE id = ? AND is_open",
            (original.id,),
        )
    assert to is not None
    if command.to and to not in (ALL, HUMAN, ctx.actor):
        _warn_of_stranger(ctx, to)
    is_open = is_for_person and not is_persons_reply and not command.answer_only
    status = task_id and _status_of(ctx, task_id, must_exist=bool(command.task_id))
    is_closed = status == "closed"
    # A fleet unblocks the tasks of its own agents, at the latest when it next starts.
    if is_for_holder and status == "blocked" and not FLEET_ACTOR.fullmatch(to):
        ctx.warn(
            f"{task_id} is still blocked, so nobody will read this reply until you run "
            f"`soda-state task unblock {task_id}`."
        )
    return messages.insert(
        ctx.db,
        Message(0, ctx.actor, to, command.text, task_id, command.reply_to, ctx.now, is_open),
        ctx.envelope.id,
        is_from_holder=not (is_closed or command.as_person) and _has_held(ctx, task_id),
        is_for_holder=not is_closed and is_for_holder,
        is_from_person=command.as_person,
    )


@handles(ReadInbox)
def read_inbox(query: ReadInbox, ctx: QueryContext) -> Inbox:
    return messages.inbox(ctx.db, _reader(ctx), ctx.now, query.limit)


@handles(AckMessages, Effect.DATABASE)
def ack_messages(command: AckMessages, ctx: CommandContext) -> Acknowledged:
    actor, message_ids = _reader(ctx), list(dict.fromkeys(command.message_ids))
    for message in (_find(ctx, message_id) for message_id in message_ids):
        is_for_holder = _column(ctx, "is_for_holder", message.id)
        is_addressee = message.to in (actor, ALL) or actor in _readers(ctx, message.id)
        if message.is_open and message.reply_to:  # It is for any person, and may need no answer.
            ctx.db.execute("UPDATE messages SET is_open = 0 WHERE id = ?", (message.id,))
        elif not is_addressee and not (is_for_holder and _has_held(ctx, message.task_id)):
            raise Rejected(
                "invalid",
                f"Message {message.id} is for {message.to}, not {actor}. Acknowledge only those "
                "that message.inbox gives you.",
            )
        ctx.db.execute(
            "INSERT OR IGNORE INTO message_acks VALUES (?, ?, ?)", (message.id, actor, ctx.now)
        )
        # A past holder's late acknowledgement must not take a reply from the next holder.
        if message.to != ALL and (not is_for_holder or _holds(ctx, message.task_id)):
            ctx.db.execute("UPDATE messages SET is_delivered = 1 WHERE id = ?", (message.id,))
    return Acknowledged(message_ids)


@handles(ListMessages)
def list_messages(query: ListMessages, ctx: QueryContext) -> Messages:
    given = {"task_id = ?": query.task_id, "id = ?": query.message_id}
    filters = {test: value for test, value in given.items() if value is not None}
    where = " AND ".join(["WHERE is_open" if query.open else "WHERE true", *filters])
    values = list(filters.values())
    newest = f"{where} ORDER BY id DESC {page(query.limit, query.offset)}"
    (total,) = ctx.db.execute(f"SELECT count(*) FROM messages {where}", values).fetchone()
    return Messages([_listed(ctx, one) for one in messages.select(ctx.db, newest, *values)], total)


def questions_about(ctx: QueryContext, task_id: str) -> list[ListedMessage]:
    """The last 50, oldest first. An agent may name no task, and then its time and sender tell."""
    clauses = f"""
        WHERE (recipient = '{HUMAN}' OR is_open) AND (task_id = ?1 OR task_id IS NULL AND EXISTS (
            SELECT 1 FROM attempts WHERE attempts.task_id = ?1 AND actor = sender
            AND sent_at BETWEEN started_at AND coalesce(review_requested_at, ended_at, sent_at)
        ))
        ORDER BY id DESC LIMIT 50
    """
    found = messages.select(ctx.db, clauses, task_id)
    ids = {one.id for one in found}  # The answer to a question with no sender is also to `human`.
    return [_listed(ctx, one) for one in found[::-1] if one.is_open or one.reply_to not in ids]


def _listed(ctx: QueryContext, message: Message) -> ListedMessage:
    command_id = _column(ctx, "command_id", message.id)
    replies = messages.select(ctx.db, "WHERE reply_to = ? ORDER BY id", message.id)
    fields: tuple[Any, ...] = (*astuple(message), command_id, _readers(ctx, message.id), replies)
    listed = ListedMessage(*fields)
    listed.answer_goes_to = _who_gets_an_answer(ctx, message)
    return listed


def _who_gets_an_answer(ctx: QueryContext, message: Message) -> str:
    if not (message.task_id and _column(ctx, "is_from_holder", message.id)):
        if message.sender in (None, HUMAN):
            return "It has no sender, so an answer reaches no inbox, and is only listed with it."
        return f"An answer goes to {message.sender}."
    select = "SELECT actor FROM claims WHERE task_id = ? AND NOT lost AND expires_at > ?"
    if holder := ctx.db.execute(select, (message.task_id, ctx.now)).fetchone():
        return f"An answer goes to {holder[0]}, who holds {message.task_id}."
    return f"An answer goes to whoever begins {message.task_id} next."


def _addressee(to: str | None) -> str | None:
    return to.lower() if to and to.lower() in (ALL, HUMAN) else to


def _warn_of_stranger(ctx: CommandContext, name: str) -> None:
    """The message is not refused, since it may be for an agent that has yet to start."""
    if not ctx.db.execute("SELECT 1 FROM actors WHERE name = ?", (name,)).fetchall():
        newest = ctx.db.execute("SELECT name FROM actors ORDER BY joined_at DESC LIMIT 200")
        hint = suggest(name, [HUMAN, ALL, *(known for (known,) in newest)])
        ctx.warn(
            f"Nobody named {name!r} has sent a command here, so this waits for an actor that may "
            f"never come.{hint}"
        )


def _other_party(ctx: QueryContext, original: Message) -> str:
    """As in email, a reply to one's own message goes where that went."""
    is_follow_up = original.sender == ctx.actor and original.to != HUMAN
    return original.to if is_follow_up else original.sender or HUMAN


def _require_answer(ctx: QueryContext, command: SendMessage) -> None:
    for question in messages.select(ctx.db, "WHERE id = ? AND is_open", command.reply_to):
        if command.to in (None, question.sender) and command.task_id in (None, question.task_id):
            return
    raise Rejected(
        "forbidden",
        "Only a reply to an open question, for its asker, may be sent this way. The question may "
        "have been answered already.",
    )


def _status_of(ctx: QueryContext, task_id: str, *, must_exist: bool) -> str | None:
    from soda_state.trackers import graph, select

    with suppress(Failed):  # A broken tracker is a good reason to ask a person.
        view = select.read_view(ctx)
        task = graph.find_task(view, task_id) if must_exist else view.task(task_id)
        return task.status if task else "closed"
    return None


def _holds(ctx: QueryContext, task_id: str | None) -> bool:
    select = "SELECT 1 FROM claims WHERE task_id = ? AND actor = ? AND NOT lost AND expires_at > ?"
    return bool(ctx.db.execute(select, (task_id, ctx.actor, ctx.now)).fetchall())


def _has_held(ctx: QueryContext, task_id: str | None) -> bool:
    select = (
        "SELECT 1 FROM claims WHERE task_id = :task AND actor = :actor "
        "UNION SELECT 1 FROM attempts WHERE task_id = :task AND actor = :actor"
    )
    return bool(ctx.db.execute(select, {"task": task_id, "actor": ctx.actor}).fetchall())


def _reader(ctx: QueryContext) -> str:
    if ctx.actor is None:
        raise Rejected(
            "invalid",
            "An inbox needs an actor. Give --actor, or set SODA_ACTOR. "
            "`soda-state message list` shows everybody's messages.",
        )
    return ctx.actor


def _readers(ctx: QueryContext, message_id: int) -> list[str]:
    select = "SELECT actor FROM message_acks WHERE message_id = ? ORDER BY rowid"
    return [actor for (actor,) in ctx.db.execute(select, (message_id,))]


def _column(ctx: QueryContext, column: str, message_id: int) -> Any:
    select = f"SELECT {column} FROM messages WHERE id = ?"
    return ctx.db.execute(select, (message_id,)).fetchone()[0]


def _find(ctx: QueryContext, message_id: int) -> Message:
    if found := messages.select(ctx.db, "WHERE id = ?", message_id):
        return found[0]
    raise Rejected(
        "not_found", f"There is no message {message_id}. `soda-state message list` shows them."
    )
