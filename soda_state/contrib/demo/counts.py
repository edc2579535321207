"""Counting what the demo did, in the stores themselves rather than through a client."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from soda_state.commands.base import Result

BRANCH = "fleet/recipes"
HANDED_OVER = "# Begun by the agent that was killed.\n"
_ISSUES = ".sudocode/issues.jsonl"


class Count(Result):
    what: str
    store: str
    expected: int
    found: int


def count_results(repo: Path, state: Path, tasks: int, inputs: int) -> list[Count]:
    with closing(sqlite3.connect(f"{(state / 'soda.db').as_uri()}?mode=ro", uri=True)) as db:

        def rows(of: str) -> int:
            return int(db.execute(f"SELECT count(*) FROM {of}").fetchone()[0])

        sessions, taken = rows("agent_outputs"), rows("human_inputs WHERE consumed_at NOT NULL")
        failed_checks = rows("checks WHERE outcome != 'passed'")

    def git(*args: str) -> list[str]:
        return subprocess.run(
            ["git", *args], cwd=repo, capture_output=True, text=True
        ).stdout.splitlines()

    notes = (state / "memory.md").read_text().splitlines()
    landings = git("log", "--first-parent", "--format=%H", "--grep=^Task: ", BRANCH)
    handed_over = git("grep", "--fixed-strings", HANDED_OVER.strip(), BRANCH)
    issues = [json.loads(line) for line in git("show", f"{BRANCH}:{_ISSUES}")]
    closed = sum(issue["status"] == "closed" for issue in issues)
    comments = json.dumps(issues).count("The supervisor says")
    return [
        Count("sessions recorded, two of them repeats", "soda.db", tasks + 2, sessions),
        Count("human inputs taken", "soda.db", inputs, taken),
        Count("checks failed", "soda.db", 1, failed_checks),
        Count("notes remembered", "memory.md", tasks, len(notes)),
        Count("comments posted", _ISSUES, inputs, comments),
        Count("tasks closed", _ISSUES, tasks, closed),
        Count(f"tasks landed on {BRANCH}", "git", tasks, len(landings)),
        Count("files kept from the killed agent", "git", 1, len(handed_over)),
        Count("commits added to main", "git", 0, len(git("rev-list", "main")) - 1),
    ]
