"""Counting what the demo did, in the stores themselves rather than through a client."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from soda_state.commands.base import Result

HANDED_OVER = "# Begun by agent-0.\n"


class Count(Result):
    what: str
    store: str
    expected: int
    found: int


def count_results(repo: Path, state: Path, tasks: int, inputs: int) -> list[Count]:
    with closing(sqlite3.connect(f"{(state / 'soda.db').as_uri()}?mode=ro", uri=True)) as db:

        def rows(of: str) -> int:
            return int(db.execute(f"SELECT count(*) FROM {of}").fetchone()[0])

        outputs, taken = rows("agent_outputs"), rows("human_inputs WHERE consumed_at NOT NULL")
        refused = rows("receipts WHERE status != 'applied'")
        failed_checks = rows("checks WHERE outcome != 'passed'")
    notes = (state / "memory.md").read_text().splitlines()
    log = ["git", "log", "--first-parent", "--format=%H", "--grep=^Task: ", "main"]
    landings = subprocess.check_output(log, cwd=repo).splitlines()
    handed_over = sum(HANDED_OVER in path.read_text() for path in repo.glob("*.py"))
    file = next(repo.glob(".*/issues.jsonl"))
    issues = [json.loads(line) for line in file.read_bytes().splitlines()]
    closed = sum(issue["status"] == "closed" for issue in issues)
    comments = sum(len(issue.get("comments") or issue.get("feedback") or ()) for issue in issues)
    tracker = str(file.relative_to(repo))
    return [
        Count("outputs recorded", "soda.db", tasks, outputs),
        Count("human inputs taken", "soda.db", inputs, taken),
        Count("notes remembered", "memory.md", tasks, len(notes)),
        Count("comments posted", tracker, inputs, comments),
        Count("tasks closed", tracker, tasks, closed),
        Count("tasks landed on main", "git", tasks, len(landings)),
        Count("files kept from the killed agent", "git", 1, handed_over),
        Count("checks failed", "soda.db", 1, failed_checks),
        Count("commands failed, that check included", "soda.db", 1, refused),
    ]
