"""The `publications` table: what was last pushed of each branch, to each remote."""

from sqlite3 import Connection

from msgspec.structs import astuple

from soda_state.commands.publishing import Publication


def last(db: Connection, condition: str = "true", *values: object) -> Publication | None:
    select = f"SELECT * FROM publications WHERE {condition} ORDER BY rowid DESC LIMIT 1"
    if (row := db.execute(select, values).fetchone()) is None:
        return None
    publication = Publication(*row)
    publication.is_merged = bool(publication.is_merged)
    return publication


def of_run(db: Connection, run_id: str | None) -> Publication | None:
    """For None, the last of any run's."""
    return last(db, "run_id = ?", run_id) if run_id else last(db)


def put(db: Connection, publication: Publication) -> None:
    db.execute("REPLACE INTO publications VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(publication))
