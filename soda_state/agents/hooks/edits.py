"""Noting an edit that an agent made in a person's checkout, where it will not land.

Only an edit tool's own arguments count. Git could not tell the agent's edits from the person's.
"""

import json
import os
import re
import time

from soda_state.agents.hooks.session import Session

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


def note_strays(session: Session, payload: bytes) -> bool:
    """Whether the tool call made any such edit."""
    event = json.loads(payload)
    given, response = event.get("tool_input"), event.get("tool_response")
    has_failed = "error" in event or (isinstance(response, dict) and response.get("error"))
    if has_failed or not isinstance(given, dict):
        return False
    named = given.get("file_path") or given.get("notebook_path")
    checkouts = tuple(os.path.join(one, "") for one in json.loads(session.read("theirs") or "[]"))
    names = [named] if named else _PATCHED.findall(given.get("command", ""))
    folder = event.get("cwd") or session.read("checkout")
    paths = (os.path.realpath(os.path.join(folder, name)) for name in names)
    if strays := [path for path in paths if path.startswith(checkouts)]:
        session.append("strays", f"{json.dumps([time.time(), strays])}\n")
    return bool(strays)
