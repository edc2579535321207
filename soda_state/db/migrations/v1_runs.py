"""The original Soda's four tables, created or taken over, with the columns that we add."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.executescript(
        """
        CREATE TABLE IF NOT EXISTS runs (
            id TEXT PRIMARY KEY,
            spec_path TEXT NOT NULL,
            spec_content TEXT NOT NULL,
            status TEXT NOT NULL,
            config TEXT NOT NULL,
            started_at TEXT NOT NULL,
            ended_at TEXT
        );
        CREATE TABLE IF NOT EXISTS iterations (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run_id TEXT NOT NULL REFERENCES runs(id),
            number INTEGER NOT NULL,
            intent TEXT NOT NULL,
            outcome TEXT NOT NULL,
            started_at TEXT NOT NULL,
            ended_at TEXT
        );
        CREATE TABLE IF NOT EXISTS agent_outputs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            iteration_id INTEGER REFERENCES iterations(id),
            agent_type TEXT NOT NULL,
            raw_output_path TEXT NOT NULL,
            summary TEXT NOT NULL
        );
        CREATE TABLE IF NOT EXISTS human_inputs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run_id TEXT REFERENCES runs(id),
            input_type TEXT NOT NULL,
            content TEXT NOT NULL,
            created_at TEXT NOT NULL,
            consumed_at TEXT
        );
        """
    )
    # The original cannot store an output or a comment that belongs to no run.
    for table, link in (("agent_outputs", "iteration_id"), ("human_inputs", "run_id")):
        if any(column.notnull for column in db[table].columns if column.name == link):
            db.table(table).transform(not_null={link: False})
    added = {
        "runs": ("root_work_item_id", "milestone_branch", "base", "base_commit"),
        # Content comes last, so that reading the other columns never walks through it.
        "agent_outputs": ("actor", "created_at", "content"),
        "human_inputs": ("actor", "consumed_by"),
    }
    for table, columns in added.items():
        present = db[table].columns_dict
        for column in columns:
            if column not in present:
                db.table(table).add_column(column, str)
    db.executescript(
        """
        CREATE INDEX iterations_by_run ON iterations (run_id);
        CREATE INDEX outputs_by_iteration ON agent_outputs (iteration_id);
        CREATE INDEX inputs_pending ON human_inputs (run_id) WHERE consumed_at IS NULL;
        """
    )
