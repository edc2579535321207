"""The embedded tracker's live tasks and specs. The first use reads them from the files."""

from sqlite_utils import Database

_SHARED = (
    "uuid title description content priority archived archived_at created_at updated_at "
    "created_by parent_id"
)
_ISSUE = f"{_SHARED} status assignee issue_type estimated_minutes closed_at"
_SPEC = f"{_SHARED} type file_path"
_FEEDBACK = "id to_id feedback_type content agent dismissed created_at"
_CURRENT_BRANCH = """
    SELECT 1 FROM runs WHERE rowid = (SELECT max(rowid) FROM runs)
    AND lower(status) NOT IN ('done', 'aborted') AND milestone_branch != ''
"""


def migrate(db: Database) -> None:
    db.executescript(
        f"""
        CREATE TABLE tracker_entities (
            id TEXT PRIMARY KEY,
            kind TEXT NOT NULL,
            created_at TEXT NOT NULL,
            urgency INTEGER,
            is_encoded INTEGER NOT NULL,
            entity TEXT NOT NULL
        );
        CREATE INDEX tracker_entities_by_age ON tracker_entities (kind, created_at);
        CREATE INDEX tracker_entities_unclosed ON tracker_entities (urgency, created_at)
            WHERE urgency IS NOT NULL;
        CREATE INDEX tracker_entities_to_encode ON tracker_entities (id) WHERE NOT is_encoded;
        CREATE TABLE tracker_lines (id TEXT PRIMARY KEY, line BLOB NOT NULL);
        CREATE TABLE tracker_mentions (
            target_id TEXT NOT NULL,
            source_id TEXT NOT NULL,
            PRIMARY KEY (target_id, source_id)
        ) WITHOUT ROWID;
        CREATE TABLE tracker_versions (
            name TEXT NOT NULL,
            digest TEXT NOT NULL,
            generation INTEGER NOT NULL,
            is_ours INTEGER NOT NULL,
            is_committed INTEGER NOT NULL,
            line BLOB,
            PRIMARY KEY (name, digest)
        );
        CREATE TABLE tracker_state (
            id INTEGER PRIMARY KEY CHECK (id = 1),
            export_due INTEGER NOT NULL,
            has_exported INTEGER NOT NULL,
            state TEXT NOT NULL
        );
        -- What 0.2 wrote in the main checkout is withdrawn at once if the run has a branch.
        INSERT INTO tracker_state
            SELECT 1, has_written AND has_branch, has_written, '{{}}' FROM
            (SELECT EXISTS (SELECT 1 FROM tracker_events) AS has_written),
            (SELECT EXISTS ({_CURRENT_BRANCH}) AS has_branch);
        INSERT OR IGNORE INTO tracker_versions
            SELECT name, digest, 0, NOT is_hand_made, 0, NULL FROM tracker_pages;
        DELETE FROM tracker_events WHERE action = 'discarded';
        ALTER TABLE tracker_pages DROP COLUMN previous;

        CREATE VIEW IF NOT EXISTS issues AS
            SELECT id, {_columns("entity", _ISSUE)} FROM tracker_entities WHERE kind = 'issue';
        CREATE VIEW IF NOT EXISTS specs AS
            SELECT id, {_columns("entity", _SPEC)} FROM tracker_entities WHERE kind = 'spec';
        CREATE VIEW IF NOT EXISTS relationships AS
            SELECT source.id AS from_id, source.kind AS from_type,
                json_extract(value, '$.to') AS to_id, coalesce(target.kind, 'issue') AS to_type,
                json_extract(value, '$.type') AS relationship_type
            FROM tracker_entities source, json_each(source.entity, '$.relationships')
            LEFT JOIN tracker_entities target ON target.id = json_extract(value, '$.to');
        CREATE VIEW IF NOT EXISTS tags AS
            SELECT owner.id AS entity_id, kind AS entity_type, value AS tag
            FROM tracker_entities owner, json_each(entity, '$.tags');
        CREATE VIEW IF NOT EXISTS feedback AS
            SELECT owner.id AS from_id, {_columns("value", _FEEDBACK)}
            FROM tracker_entities owner, json_each(entity, '$.feedback');
        CREATE VIEW IF NOT EXISTS events AS SELECT * FROM tracker_events;
        """
    )


def _columns(document: str, names: str) -> str:
    return ", ".join(f"json_extract({document}, '$.{name}') AS {name}" for name in names.split())
