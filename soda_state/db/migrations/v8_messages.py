"""Messages, and who has acknowledged each."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE messages (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            sender TEXT,
            recipient TEXT NOT NULL,
            text TEXT NOT NULL,
            task_id TEXT,
            reply_to INTEGER,
            sent_at TEXT NOT NULL,
            command_id TEXT NOT NULL,
            is_open INTEGER NOT NULL,
            is_from_holder INTEGER NOT NULL,
            is_for_holder INTEGER NOT NULL,
            is_delivered INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX messages_open ON messages (is_open) WHERE is_open;
        CREATE INDEX messages_undelivered ON messages (recipient) WHERE NOT is_delivered;
        CREATE INDEX messages_by_task ON messages (task_id) WHERE task_id IS NOT NULL;
        CREATE INDEX messages_by_reply ON messages (reply_to) WHERE reply_to IS NOT NULL;
        CREATE TABLE message_acks (
            message_id INTEGER NOT NULL,
            actor TEXT NOT NULL,
            acked_at TEXT NOT NULL,
            PRIMARY KEY (message_id, actor)
        );
        """
    )
