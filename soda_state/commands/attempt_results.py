"""What is known of attempts, their checks and the landing queue."""

from typing import Literal

from soda_state.commands.base import Result

Ending = Literal[
    "approved",
    "blocked",
    "closed",
    "expired",
    "landed",
    "released",
    "reverted",
    "review_requested",
    "sent_back",
]
LandingState = Literal["merging", "waiting", "checking", "passed", "failed"]


class Check(Result):
    """One run of `check_command`. `output_path` holds what it printed, without secrets."""

    commit: str
    outcome: Literal["passed", "failed", "timed_out", "changed_files"]
    seconds: float
    finished_at: str
    output_path: str

    def as_text(self) -> str:
        return f"check {self.outcome} in {self.seconds:.1f} s: {self.output_path}"


class Attempt(Result):
    """One actor's try at one task. A review has the number of the attempt that it reviews.

    `ending` is null while it lasts. `commit` is what it landed, and `saved` is the ref that holds
    what it left unlanded. `head` is the commit that it put up for review, and `needs_person` says
    why only a person may approve that. `revert_checks` are those of tries to revert it.
    `output_ids` are what its actor recorded meanwhile, such as a fleet's transcripts.
    """

    columns = ("task_id", "attempt", "actor", "ending", "commit", "note", "started_at")

    task_id: str
    attempt: int
    actor: str
    is_review: bool
    ending: Ending | None
    note: str | None
    branch: str
    into: str
    run_id: str | None
    started_at: str
    ended_at: str | None
    commit: str | None
    revert_commit: str | None
    saved: str | None
    checks: list[Check]
    head: str | None = None
    needs_person: str | None = None
    review_requested_at: str | None = None
    revert_checks: list[Check] = []
    output_ids: list[int] = []

    def summary(self) -> str:
        """How it ended, and what was said then."""
        note = f": {' '.join(self.note.split())}" if self.note else ""
        return f"Attempt {self.attempt} by {self.actor} ({self.ending}){note}"

    def as_text(self) -> str:
        name = f"review of {self.attempt}" if self.is_review else f"attempt {self.attempt}"
        facts = [
            self.commit and f"commit {self.commit[:12]} on {self.into}",
            self.revert_commit and f"reverted by {self.revert_commit[:12]}",
            self.saved and f"saved to {self.saved}",
            self.needs_person and f"only a person may approve it: it {self.needs_person}",
            *(check.as_text() for check in self.checks),
            *(f"its revert's {check.as_text()}" for check in self.revert_checks),
            *(self.note or "").splitlines(),
        ]
        heading = f"{name} by {self.actor}: {self.ending or 'under way'}"
        return "\n  ".join([heading, *filter(None, facts)])


class Attempts(Result):
    """Oldest first."""

    attempts: list[Attempt]


class QueuedLanding(Result):
    """`commit` is what it would give `into`, and `output` is the end of its check's output.

    Those that are checked together have the same number in `batch`. `cause` says what holds it up.
    """

    task_id: str
    actor: str | None
    kind: str
    into: str
    state: LandingState
    queued_at: str
    commit: str | None
    output: str
    output_path: str | None
    title: str | None = None
    batch: int | None = None
    cause: str | None = None


class LandingQueue(Result):
    """The next to land comes first."""

    landings: list[QueuedLanding]

    def as_text(self) -> str:
        lines = []
        for landing in self.landings:
            who = f" by {landing.actor}" if landing.actor else ""
            batch = f" in batch {landing.batch}" if landing.batch else ""
            lines.append(
                f"{landing.kind} {landing.task_id}{who} on {landing.into}: {landing.state}{batch}"
            )
            lines += [f"  {' '.join(x.split())}" for x in (landing.title, landing.cause) if x]
            lines += [f"  {line}" for line in landing.output.splitlines()[-5:]]
        return "\n".join(lines) or "Nothing is landing."
