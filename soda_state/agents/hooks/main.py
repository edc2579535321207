"""A hook's first steps, which are all that it takes when there is nothing to say.

They cost less than twice a bare Python start. So this module imports not even `json`, and leaves
whatever is slow to `answer` or to the background process.
"""

import os
import sys

from soda_state.agents.hooks.session import Session, session_name

MAX_PAYLOAD_BYTES = 8 * 1024 * 1024
_GEMINI_SUMMARY = b"</state_snapshot>"
_EDIT_TOOLS = {"Edit", "Write", "NotebookEdit", "Delete", "apply_patch", "write_file", "replace"}


def run(agent: str, moment: str) -> None:
    """Never fails: an agent takes some exit statuses as a refusal of its tool call."""
    try:
        payload = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
        while sys.stdin.buffer.read(1 << 16):  # The agent's write must not meet a closed pipe.
            pass
        if not _is_quiet(agent, moment, payload):
            if len(payload) > MAX_PAYLOAD_BYTES:
                raise ValueError(f"Its input is over {MAX_PAYLOAD_BYTES >> 20} MiB.")
            from soda_state.agents.hooks.answer import answer

            if answer(agent, moment, payload):
                return
    except Exception as error:
        print(f"soda-state: the hook did nothing: {error!r}", file=sys.stderr)
    if agent in ("gemini", "cursor"):
        print("{}", end="", flush=True)


def _is_quiet(agent: str, moment: str, payload: bytes) -> bool:
    if agent == "claude" and "CURSOR_PROJECT_DIR" in os.environ:
        return True  # Cursor runs Claude Code's hooks as well as its own.
    if moment not in ("news", "renew", "stop"):
        return False
    session_id = _first(payload, b"conversation_id" if agent == "cursor" else b"session_id")
    session = Session(session_name(agent, session_id))
    if not (last_seen := session.read("fingerprint")):
        return moment == "renew"
    if agent == "gemini":
        _notice_compaction(session, _first(payload, b"transcript_path"))
    if moment == "stop":
        session.end_turn()
    try:
        fingerprint, lease_seconds = session.poll()
    except Exception:  # Such as a database that is gone, or in an older format.
        return moment == "renew"
    if moment == "stop":
        return lease_seconds is None and fingerprint == last_seen
    if lease_seconds:
        session.refresh(lease_seconds)
    if moment == "renew":
        return True
    is_edit = _first(payload, b"tool_name") in _EDIT_TOOLS and len(payload) <= MAX_PAYLOAD_BYTES
    if lease_seconds and is_edit:
        from soda_state.agents.hooks.edits import note_strays

        if note_strays(session, payload):
            return False
    return fingerprint == last_seen and not session.read("needs_snapshot")


def _first(payload: bytes, key: bytes) -> str:
    """A guess at a string in the JSON. A wrong one names no file, so it only costs time."""
    after = payload.partition(b'"%s"' % key)[2]
    return after.partition(b'"')[2].partition(b'"')[0].decode(errors="replace")


def _notice_compaction(session: Session, transcript: str) -> None:
    """Gemini has no event for it, but writes the summary to its transcript."""
    if not os.path.isfile(transcript):
        return
    with open(transcript, "rb") as file:
        file.seek(int(session.read("transcript") or 0))
        if _GEMINI_SUMMARY in file.read():
            session.write("needs_snapshot", "yes")
        session.write("transcript", str(file.tell()))
