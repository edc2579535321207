"""What hooks remember of one agent's session: a folder of small files, safe to delete."""

import os
import sys
import time

_REFRESH_SECONDS = 5.0

# Changes whenever the database may have news for the actor. A restore frees ids, hence the times.
_FINGERPRINT = """
    SELECT
        (SELECT id || created_at FROM human_inputs ORDER BY id DESC LIMIT 1),
        (SELECT id || sent_at FROM messages
            WHERE recipient = 'all' AND NOT is_delivered ORDER BY id DESC LIMIT 1),
        (SELECT group_concat(id || sent_at) FROM messages
            WHERE recipient = :actor AND NOT is_delivered AND NOT is_for_holder),
        (SELECT group_concat(id || sent_at) FROM messages
            WHERE is_for_holder AND task_id IN (SELECT task_id FROM claims WHERE actor = :actor)),
        (SELECT group_concat(claim_id || lost || expires_at) FROM claims
            WHERE actor = :actor AND (lost OR expires_at <= strftime('%Y-%m-%dT%H:%M:%fZ'))),
        (SELECT min(lease_seconds) FROM claims
            WHERE actor = :actor AND NOT lost AND expires_at > strftime('%Y-%m-%dT%H:%M:%fZ'))
"""


def session_name(agent: str, session_id: str) -> str:
    """From the end of the id, since Codex's ids begin with the time."""
    return f"{agent}-{''.join(filter(str.isalnum, session_id))[-8:].lower()}"


def sessions_folder() -> str:
    home = os.path.abspath(os.path.expanduser(os.environ.get("SODA_HOME") or "~/.soda"))
    return os.path.join(home, "agents", "sessions")


class Session:
    """Its files:

    actor, checkout  Who it is, and where it started.
    name             What it is called where SODA_ACTOR is not set.
    process          The agent's process, as `names.hooks_agent` gives it.
    theirs           The checkouts in which its edits would not land.
    strays           A line for each of its edits there.
    database         The project's `soda.db`, as a URI.
    told             What it has been told.
    fingerprint      What `poll()` gave, when it was last told all that there was.
    overlaps         What the background process found.
    refreshed        When the background process was last started. Empty between turns.
    needs_snapshot   Not empty after a compaction.
    transcript       How much of Gemini's transcript has been searched for a compaction.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = os.path.join(sessions_folder(), name)

    def read(self, file: str) -> str:
        try:
            with open(os.path.join(self.folder, file), "rb") as opened:
                return opened.read().decode()
        except FileNotFoundError:
            return ""

    def write(self, file: str, text: str) -> None:
        temporary = os.path.join(self.folder, f".{os.getpid()}.tmp")
        with open(temporary, "wb") as opened:
            opened.write(text.encode())
        os.replace(temporary, os.path.join(self.folder, file))

    def append(self, file: str, text: str) -> None:
        with open(os.path.join(self.folder, file), "ab") as opened:
            opened.write(text.encode())

    def poll(self) -> tuple[str, float | None]:
        """A fingerprint that changes when there may be news, and its actor's shortest lease."""
        from _sqlite3 import connect  # `sqlite3` adds only `datetime`, and a tenth to our time.

        db = connect(f"{self.read('database')}?mode=ro", uri=True, timeout=1)
        try:
            given = {"actor": self.read("actor")}
            *newest, lease_seconds = db.execute(_FINGERPRINT, given).fetchone()
        finally:
            db.close()
        return repr((newest, self.read("overlaps"), len(self.read("strays")))), lease_seconds

    def end_turn(self) -> None:
        """The background process then stops renewing, so an idle agent's lease runs out."""
        self.write("refreshed", "")

    def refresh(self, lease_seconds: float) -> None:
        """Start the background process, unless it ran a moment ago. Nobody waits for it."""
        now, last = time.time(), float(self.read("refreshed") or 0)
        if 0 <= now - last < min(_REFRESH_SECONDS, lease_seconds / 10):
            return
        self.write("refreshed", str(now))
        os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-m", "soda_state.agents.hooks.background", self.name],
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)],
            setsid=True,
        )
