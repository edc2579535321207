"""The slow work of a hook, done after it has returned: renewing leases and comparing worktrees."""

import sys
import time
from contextlib import closing
from pathlib import Path

import msgspec

from soda_state.agents.hooks import overlaps
from soda_state.agents.hooks.session import Session
from soda_state.agents.hooks.view import View, own_leases
from soda_state.commands.tasks import RenewClaim
from soda_state.system import clock, files

_WAIT_SECONDS = 60.0
_RENEW_AFTER = 0.1  # Of the lease. Each renewal is a command in the journal.


def refresh(session: Session) -> None:
    with closing(files.FileLock(Path(session.folder, "background"))) as lock:
        if lock.acquire(wait=False):
            with closing(View(session, _WAIT_SECONDS)) as view:
                _renew(view)
                _compare(view, session)


def _renew(view: View) -> None:
    with view.reading() as ctx:
        held = own_leases(ctx)
    for lease in held:
        if lease.expires_at < clock.timestamp(time.time() + lease.seconds * (1 - _RENEW_AFTER)):
            view.client.send(RenewClaim(lease.task_id, claim_id=lease.claim_id))


def _compare(view: View, session: Session) -> None:
    with view.reading() as ctx:
        found = list(overlaps.find(ctx))
    session.write("overlaps", msgspec.json.encode(found).decode() if found else "")


if __name__ == "__main__":
    refresh(Session(sys.argv[1]))
