"""The slow work of a hook, done after it has returned: renewing leases and comparing worktrees."""

import sys
import time
from contextlib import closing
from pathlib import Path

import msgspec

from soda_state.agents import names
from soda_state.agents.hooks import overlaps
from soda_state.agents.hooks.session import Session
from soda_state.agents.hooks.view import View, own_leases
from soda_state.commands.tasks import RenewClaim
from soda_state.system import clock, files

_WAIT_SECONDS = 60.0
_RENEW_AFTER = 0.1  # Of the lease. Each renewal is a command in the journal.
_TICK_SECONDS = 1.0
# A turn that a person interrupts ends with no hook, and must not keep its task for ever.
LONGEST_CALL_SECONDS = 3600.0


def refresh(session: Session) -> None:
    with closing(files.FileLock(Path(session.folder, "background"))) as lock:
        if lock.acquire(wait=False):
            with closing(View(session, _WAIT_SECONDS)) as view:
                _renew(view)
                _compare(view, session)


def keep_leases(session: Session) -> None:
    """Renew them until the agent's turn ends, since no hook runs during a long tool call."""
    with closing(files.FileLock(Path(session.folder, "keeper"))) as lock:
        if lock.acquire(wait=False):
            with closing(View(session, _WAIT_SECONDS)) as view:
                while _is_at_work(session):
                    # Unlike the view, this fails if the project has been removed meanwhile.
                    _, lease_seconds = session.poll()
                    if lease_seconds:
                        _renew(view)
                    time.sleep(_TICK_SECONDS)


def _is_at_work(session: Session) -> bool:
    silent_seconds = time.time() - float(session.read("refreshed") or 0)
    return silent_seconds < LONGEST_CALL_SECONDS and names.is_running(session.read("process"))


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
    own_session = Session(sys.argv[1])
    try:
        refresh(own_session)
    finally:  # A worktree that git cannot read must not cost the agent its lease.
        keep_leases(own_session)
