"""How one command ended, on its way to the journal, its caller and the log."""

import msgspec

from soda_state.commands.receipt import Receipt
from soda_state.queue.message import Envelope, Key, pack

INSERT_RECEIPT = """
    INSERT INTO receipts (seq, id, kind, actor, status, accepted_at, finished_at, wait_ms,
        duration_ms, error, fingerprint, warnings, result, payload)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
"""
_json = msgspec.json.Encoder().encode


class Outcome(msgspec.Struct):
    envelope: Envelope
    key: Key
    receipt: Receipt
    wait_ms: float
    duration_ms: float = 0
    accepted_at: str = ""
    is_repeat: bool = False  # It is in the journal already.

    def as_row(self, finished_at: str) -> tuple[object, ...]:
        envelope, receipt = self.envelope, self.receipt
        applied = receipt.error is None
        return (
            receipt.seq,
            self.key.id,
            envelope.kind,
            envelope.actor,
            receipt.status,
            self.accepted_at,
            finished_at,
            self.wait_ms,
            self.duration_ms,
            None if applied else _json(receipt.error).decode(),
            self.key.fingerprint,
            _json(receipt.warnings).decode() if receipt.warnings else None,
            _json(receipt.result).decode() if applied else None,
            None if applied else pack(envelope),
        )
