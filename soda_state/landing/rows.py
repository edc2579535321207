"""The `attempts` and `checks` tables."""

import re
import zlib
from sqlite3 import Connection

import msgspec

from soda_state.commands.attempt_results import Check, Ending

BRANCHES, SAVED = "soda/", "refs/soda/saved/"
# A condition for `select`: no later attempt has been made at the task. Reviews do not count.
IS_LATEST = (
    "id = (SELECT max(id) FROM attempts AS a WHERE a.task_id = attempts.task_id "
    "AND review_of IS NULL)"
)
# A condition for `select`: the work awaits a review that must not be given to an agent.
AWAITS_PERSON = "ending = 'review_requested' AND needs_person IS NOT NULL"


class AttemptRow(msgspec.Struct):
    id: int
    task_id: str
    number: int
    actor: str
    claim_id: str
    run_id: str | None
    target: str
    branch: str
    review_of: int | None  # The attempt that this one reviews.
    started_at: str
    lease_seconds: float
    base: str | None  # The target's tip as it began. None until its worktree has been filled.
    head: str | None  # The commit that it put up for review.
    ending: Ending | None
    ended_at: str | None
    note: str | None
    landed_commit: str | None
    landed_order: int | None
    revert_commit: str | None
    needs_task_update: bool  # The target may have moved for it, while the task is unchanged.
    is_counted: bool  # Whether it counts towards `max_attempts`.
    needs_person: str | None  # Why only a person may review it, in words that follow "it".
    review_requested_at: str | None

    @property
    def saved_ref(self) -> str:
        return saved_ref(self.branch)

    @property
    def commits_ref(self) -> str:
        """Where its branch's tip goes when a prune deletes the branch."""
        return f"{self.saved_ref}-commits"


def saved_ref(branch: str) -> str:
    return SAVED + branch.removeprefix(BRANCHES)


def safe_name(name: str) -> str:
    """An actor or a task id as a part of a path or a ref, even on a disk that ignores case."""
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:60].strip("-")
    return name if plain == name else f"{plain}_{zlib.crc32(name.encode()):x}"


def select(db: Connection, condition: str, *values: object) -> list[AttemptRow]:
    """The attempts that meet the condition, oldest first."""
    columns = ", ".join(AttemptRow.__struct_fields__)
    found = db.execute(f"SELECT {columns} FROM attempts WHERE {condition} ORDER BY id", values)
    return [AttemptRow(*row) for row in found]


def newest(db: Connection, condition: str, *values: object) -> AttemptRow | None:
    found = select(db, f"id = (SELECT max(id) FROM attempts WHERE {condition})", *values)
    return found[0] if found else None


def by_id(db: Connection, attempt_id: int) -> AttemptRow:
    return select(db, "id = ?", attempt_id)[0]


def under_way(db: Connection, actor: str | None, condition: str = "true") -> AttemptRow | None:
    """The actor's attempt. A begin ends all its others, so any later ones are only approvals."""
    return next(iter(select(db, f"actor = ? AND ending IS NULL AND {condition}", actor)), None)


def tries_at(db: Connection, task_id: str) -> list[AttemptRow]:
    """The task's attempts, other than reviews and those that never got a worktree."""
    return select(db, "task_id = ? AND review_of IS NULL AND base IS NOT NULL", task_id)


def awaiting_review(db: Connection, task_id: str) -> AttemptRow | None:
    return newest(db, "task_id = ? AND ending = 'review_requested'", task_id)


def has_unfinished(db: Connection, target: str) -> bool:
    """Whether work for the target is under way, or awaits review."""
    unfinished = "target = ? AND (ending IS NULL OR ending = 'review_requested')"
    return newest(db, unfinished, target) is not None


def withheld(db: Connection) -> dict[str, str]:
    """The tasks that no claim may take, each with the reason."""
    return dict(
        db.execute(
            "SELECT task_id, 'awaits review' FROM attempts WHERE ending = 'review_requested' "
            "UNION ALL SELECT task_id, 'is landing' FROM attempts WHERE needs_task_update"
        ).fetchall()
    )


def insert(db: Connection, **columns: object) -> int:
    statement = (
        f"INSERT INTO attempts ({', '.join(columns)}) VALUES (?{', ?' * (len(columns) - 1)})"
    )
    attempt_id = db.execute(statement, (*columns.values(),)).lastrowid
    assert attempt_id is not None
    return attempt_id


def update(db: Connection, attempt_id: int, **columns: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE attempts SET {assignments} WHERE id = ?", (*columns.values(), attempt_id))


def end(db: Connection, task_id: str, ending: Ending, at: str, note: str | None = None) -> None:
    """End the attempt or review that the task has under way, if any."""
    db.execute(
        "UPDATE attempts SET ending = ?, ended_at = ?, note = ? "
        "WHERE task_id = ? AND ending IS NULL",
        (ending, at, note, task_id),
    )


def withdraw(db: Connection, task_id: str) -> None:
    """A task that is closed awaits no review, and starts its count again if it is reopened."""
    db.execute(
        "UPDATE attempts SET is_counted = 0, "
        "ending = iif(ending = 'review_requested', 'closed', ending) WHERE task_id = ?",
        (task_id,),
    )


def add_check(db: Connection, attempt_id: int, check: Check) -> None:
    """Record a check, unless it is recorded already."""
    db.execute(
        "INSERT OR IGNORE INTO checks VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (attempt_id, *msgspec.structs.astuple(check)),
    )


def checks_of(db: Connection, attempt_id: int) -> list[Check]:
    found = db.execute(
        "SELECT checked_commit, outcome, seconds, finished_at, output_path FROM checks "
        "WHERE attempt_id = ? ORDER BY id",
        (attempt_id,),
    )
    return [Check(*row) for row in found]
