"""The log: one event for each command, after its commit. It holds no arguments and no results."""

import logging
import sys
from typing import Any, Protocol

from soda_state.writer.outcome import Outcome

_stdlib = logging.getLogger("soda_state")
_stdlib.addHandler(logging.NullHandler())


class Log(Protocol):
    def info(self, event: str, **fields: Any) -> Any: ...

    def warning(self, event: str, **fields: Any) -> Any: ...


class HostLog:
    """For a writer inside somebody's program: their structlog if it is set up, else `logging`."""

    def info(self, event: str, **fields: Any) -> None:
        self._log(logging.INFO, event, fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._log(logging.WARNING, event, fields)

    def _log(self, level: int, event: str, fields: dict[str, Any]) -> None:
        structlog = sys.modules.get("structlog")
        if structlog and getattr(structlog, "is_configured", bool)():
            structlog.get_logger("soda_state").log(level, event, **fields)
        else:
            _stdlib.log(level, "%s %s", event, fields, extra=fields)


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
