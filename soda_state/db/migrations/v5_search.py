"""A short log of the outputs and input that were edited or deleted, for the search index to follow.

Inserts are not logged: they are the busy path, and the index finds new rows by their ids.
"""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE search_edits (
            seq INTEGER PRIMARY KEY,
            source TEXT,
            id INTEGER,
            edited_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
        );
        CREATE TRIGGER search_edits_trimmed AFTER INSERT ON search_edits BEGIN
            DELETE FROM search_edits WHERE seq <= new.seq - 10000;
        END;
        """
    )
    # An index knows its place by the last entry that it read, so there must always be one.
    db.execute("INSERT INTO search_edits DEFAULT VALUES")
    for source, table, searched in (
        ("output", "agent_outputs", "agent_type, summary, raw_output_path, content"),
        ("input", "human_inputs", "input_type, content"),
    ):
        for name, event in (("edited", f"UPDATE OF {searched}"), ("deleted", "DELETE")):
            db.execute(
                f"""
                CREATE TRIGGER {source}_{name} AFTER {event} ON {table} BEGIN
                    INSERT INTO search_edits (source, id) VALUES ('{source}', old.id);
                END
                """
            )
