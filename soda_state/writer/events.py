"""The writer's log events. They hold no arguments, results or messages, and never raise."""

from contextlib import suppress
from typing import Any

from soda_state.commands.receipt import Stale
from soda_state.core.error_mapping import traceback_of
from soda_state.db.receipts import Outcome
from soda_state.log import Log
from soda_state.queue.message import Envelope


class Events:
    def __init__(self, log: Log, project_id: str) -> None:
        self._log, self._project_id = log, project_id

    def command_ended(self, outcome: Outcome, timestamp: str) -> None:
        receipt = outcome.receipt
        fields: dict[str, Any] = {
            "id": receipt.id,
            "kind": outcome.envelope.kind[:100],
            "actor": outcome.envelope.actor,
            "project": self._project_id,
            "seq": None if isinstance(receipt, Stale) else receipt.seq,
            "wait_ms": outcome.wait_ms,
            "duration_ms": outcome.duration_ms,
            "timestamp": timestamp,
        }
        try:
            if isinstance(receipt, Stale):
                self._log.info("command.stale", **fields)
            elif outcome.is_repeat:
                self._log.info("command.repeated", status=receipt.status, **fields)
            elif receipt.error:
                self._log.warning(f"command.{receipt.status}", error=receipt.error.code, **fields)
            elif receipt.warnings:
                self._log.warning("command.applied", warnings=receipt.warnings, **fields)
            else:
                self._log.info("command.applied", **fields)
        except Exception as error:
            self.internal_error("log", error, outcome.envelope)

    def file_not_updated(self, warning: str) -> None:
        with suppress(Exception):
            self._log.warning("file.not_updated", project=self._project_id, warnings=[warning])

    def internal_error(self, stage: str, error: Exception, of: Envelope | None = None) -> None:
        command = {"id": of.id, "kind": of.kind[:100]} if of else {}
        with suppress(Exception):
            self._log.error(
                "writer.internal_error",
                stage=stage,
                project=self._project_id,
                traceback=traceback_of(error),
                **command,
            )
