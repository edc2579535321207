"""The local transport, with each command applied at once instead of queued."""

from soda_state.client.local import LocalTransport
from soda_state.commands.receipt import Receipt
from soda_state.queue.message import Envelope


class ImmediateTransport(LocalTransport):
    def submit(self, envelope: Envelope, *, is_new: bool) -> Receipt:
        key = envelope.key()
        if not is_new and (earlier := self.queries.receipt(key)):
            return earlier
        with self._queues.borrow() as queue:
            self._mark_if_drop(queue, envelope)
        with self._inline.hold_lock(wait=True) as writer:
            assert writer is not None
            writer.retries.may_fail = lambda envelope: True
            while writer.step():  # What other processes queued comes first.
                pass
            writer.apply_now(self._stamp(envelope))
            while writer.step():  # What a retry or a git hook queued.
                pass
        return self.wait(key, 0)

    def call(self, envelope: Envelope, timeout_seconds: float, *, is_new: bool) -> Receipt:
        return self.submit(envelope, is_new=is_new)

    def _stamp(self, envelope: Envelope) -> Envelope:
        if "trace_home" in envelope.origin:
            envelope.origin["trace_home"] = str(self.project.home / "trace")
        return super()._stamp(envelope)
