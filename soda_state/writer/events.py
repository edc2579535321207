"""The log: one event for each command, after its commit. It holds no arguments and no results."""

from typing import Any

from soda_state.log import Log
from soda_state.writer.outcome import Outcome


def log_outcome(log: Log, project_id: str, outcome: Outcome) -> None:
    receipt = outcome.receipt
    fields: dict[str, Any] = {
        "id": receipt.id,
        "kind": outcome.envelope.kind[:100],
        "actor": outcome.envelope.actor,
        "project": project_id,
        "seq": receipt.seq,
        "wait_ms": outcome.wait_ms,
        "duration_ms": outcome.duration_ms,
    }
    if outcome.is_repeat:
        log.info("command.repeated", status=receipt.status, **fields)
    elif receipt.error:
        # The code alone: a message may quote the caller's text.
        log.warning(f"command.{receipt.status}", error=receipt.error.code, **fields)
    elif receipt.warnings:
        log.warning("command.applied", warnings=receipt.warnings, **fields)
    else:
        log.info("command.applied", **fields)
