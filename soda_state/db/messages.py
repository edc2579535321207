"""The `messages` and `message_acks` tables.

A message `is_from_holder` if its sender has worked on its task. A reply to that one
`is_for_holder`: it goes to whoever holds the task when it is read, until the task is closed.
"""

from sqlite3 import Connection
from typing import Any

from soda_state.commands.messages import ALL, HUMAN, Inbox, Message

SYSTEM = "soda-state"  # The sender of the questions that we ask ourselves.

_COLUMNS = "id, sender, recipient, text, task_id, reply_to, sent_at, is_open"
# Each session is a new actor, which has no use for all that was ever broadcast.
_A_DAY_BEFORE_JOINING = """
    SELECT strftime('%Y-%m-%dT%H:%M:%fZ', coalesce(min(joined_at), :now), '-1 day')
    FROM actors WHERE name = :actor
"""
_UNREAD = f"""
    FROM messages WHERE id IN (
        SELECT id FROM messages WHERE recipient = :actor AND NOT is_delivered AND NOT is_for_holder
        UNION ALL
        SELECT id FROM messages WHERE recipient = '{ALL}' AND NOT is_delivered
            AND sender IS NOT :actor AND sent_at > ({_A_DAY_BEFORE_JOINING})
        UNION ALL
        SELECT id FROM messages WHERE is_for_holder AND NOT is_delivered AND task_id IN (
            SELECT task_id FROM claims WHERE actor = :actor AND NOT lost AND expires_at > :now
        )
    ) AND NOT EXISTS (SELECT 1 FROM message_acks WHERE message_id = id AND actor = :actor)
"""


def select(db: Connection, clauses: str, *values: object) -> list[Message]:
    return list(map(_message, db.execute(f"SELECT {_COLUMNS} FROM messages {clauses}", values)))


def inbox(db: Connection, actor: str, now: str, limit: int) -> Inbox:
    given = {"actor": actor, "now": now, "limit": limit}
    rows = db.execute(f"SELECT {_COLUMNS} {_UNREAD} ORDER BY id LIMIT :limit", given).fetchall()
    count = len(rows)
    if count == limit:
        (count,) = db.execute(f"SELECT count(*) {_UNREAD}", given).fetchone()
    return Inbox(list(map(_message, rows)), count - len(rows))


def count_open(db: Connection) -> int:
    count: int = db.execute("SELECT count(*) FROM messages WHERE is_open").fetchone()[0]
    return count


def insert(
    db: Connection,
    message: Message,
    command_id: str,
    *,
    is_from_holder: bool,
    is_for_holder: bool = False,
    is_from_person: bool = False,
) -> Message:
    """Store the message, and give it its id."""
    values = [getattr(message, name) for name in Message.__struct_fields__[1:]]
    inserted = db.execute(
        f"INSERT INTO messages ({_COLUMNS}, command_id, is_from_holder, is_for_holder, "
        "is_from_person) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*values, command_id, is_from_holder, is_for_holder, is_from_person),
    )
    return select(db, "WHERE id = ?", inserted.lastrowid)[0]


def ask_about(db: Connection, task_id: str, text: str, now: str, command_id: str) -> None:
    """Ask a person about a task that we have blocked. Asking again changes nothing."""
    if not select(db, "WHERE is_open AND sender = ? AND task_id = ?", SYSTEM, task_id):
        question = Message(0, SYSTEM, HUMAN, text, task_id, None, now, is_open=True)
        insert(db, question, command_id, is_from_holder=True)


def follow_status(db: Connection, task_id: str, status: str) -> None:
    """A task that is not blocked needs no question of ours, and a closed one has no next holder."""
    if status != "blocked":
        db.execute(
            "UPDATE messages SET is_open = 0, is_delivered = 1 "
            "WHERE task_id = ? AND is_open AND sender = ?",
            (task_id, SYSTEM),
        )
    if status == "closed":
        # Closing is the answer to an agent that stopped to wait. One that carried on still asks.
        db.execute(
            "UPDATE messages SET is_open = 0 WHERE task_id = :task AND is_from_holder AND "
            "(SELECT ending FROM attempts WHERE task_id = :task ORDER BY id DESC) = 'blocked'",
            {"task": task_id},
        )
        db.execute(
            "UPDATE messages SET is_from_holder = 0, is_for_holder = 0 WHERE task_id = ?",
            (task_id,),
        )


def _message(row: tuple[Any, ...]) -> Message:
    message = Message(*row)
    message.is_open = bool(message.is_open)
    return message
