"""A person's request to stop a run, and the time at which an attempt was put up for review."""

from sqlite_utils import Database


def migrate(db: Database) -> None:
    db.execute("ALTER TABLE runs ADD COLUMN stop_request TEXT")
    db.execute("ALTER TABLE attempts ADD COLUMN review_requested_at TEXT")
    # For work that has been reviewed, the start of its first review is the best that is known.
    db.execute(
        """
        UPDATE attempts SET review_requested_at = iif(
            ending = 'review_requested',
            ended_at,
            (SELECT min(started_at) FROM attempts AS review
             WHERE review.task_id = attempts.task_id AND review.review_of = attempts.id)
        )
        """
    )
