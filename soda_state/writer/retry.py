"""The retry policy. A command is retried in place, since sending it to the back would reorder."""

import math
import time
from collections.abc import Callable

from soda_state.errors import Busy, CannotRunHere, Failed, Rejected, SodaError, StoreError
from soda_state.queue.message import Envelope

BATCH_SIZE = 1024
RETRY_DELAYS_SECONDS: tuple[float, ...] = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 2)


class RetryPolicy:
    """All that is known of the failed attempts at the head of the queue.

    | Error                             | What happens                                           |
    |-----------------------------------|--------------------------------------------------------|
    | `StoreError`                      | The writer pauses. No command fails.                   |
    | `CannotRunHere`                   | It stays queued, unless `may_fail` allows failing it.  |
    | `Busy`                            | It is retried after each delay, then fails.            |
    | A bug in a command that ran alone | It is retried once, to finish what it began.           |
    | Any other in a handler            | The command is rejected or fails.                      |
    | Any other in the commit           | The commands are tried one by one, each at most twice. |
    """

    def __init__(self) -> None:
        self.may_fail: Callable[[Envelope], bool] = lambda envelope: True
        self.deadline = math.inf  # By the monotonic clock. No delay lasts beyond it.
        self.reset()

    def reset(self, one_by_one: int = 0) -> None:
        self._one_by_one = one_by_one  # So many commands get a batch each.
        self._attempts = 0
        self._refusal: tuple[str, SodaError] | None = None

    @property
    def batch_size(self) -> int:
        return 1 if self._one_by_one else BATCH_SIZE

    @property
    def is_last_try(self) -> bool:
        return self._attempts >= len(RETRY_DELAYS_SECONDS)

    def refuse(self, command_id: str, error: SodaError) -> None:
        """Have this command end in the error, without running."""
        self._refusal = (command_id, error)

    def refusal_of(self, envelope: Envelope) -> SodaError | None:
        if envelope.dropped:
            return Rejected(
                "dropped", "It was dropped from the queue. `queue retry` sends it anew."
            )
        if envelope.preparation and (failure := envelope.preparation.failure):
            return failure.as_error()
        return self._refusal[1] if self._refusal and self._refusal[0] == envelope.id else None

    def should_retry(
        self, envelope: Envelope, error: SodaError, is_first: bool, is_alone: bool
    ) -> bool:
        """For a handler's error. False means that it goes into the command's receipt."""
        if isinstance(error, StoreError):
            return True
        if isinstance(error, CannotRunHere):
            return not self.may_fail(envelope)
        if isinstance(error, Busy):
            return not (is_first and self.is_last_try)
        return error.code == "internal" and is_alone and not self._attempts

    def batch_committed(self) -> None:
        self.reset(max(self._one_by_one - 1, 0))

    def batch_failed(self, error: SodaError, first: Envelope, size: int) -> None:
        """Nothing was committed. Decide how the first command is tried next, or raise."""
        if isinstance(error, StoreError) or self._is_for_another_writer(first, error):
            error.command_id = first.id
            raise error
        if isinstance(error, Busy) and not self.is_last_try:
            seconds_left = max(self.deadline - time.monotonic(), 0)
            time.sleep(min(RETRY_DELAYS_SECONDS[self._attempts], seconds_left))
            self._attempts += 1
        elif size > 1:
            self._one_by_one = size
        elif not self._attempts:
            self._attempts = 1
        elif self._refusal is None:
            self._one_by_one = max(self._one_by_one, 1)
            self.refuse(first.id, Failed(error.code, error.message, error.details))
        else:
            raise StoreError("store_unavailable", f"No receipt can be written: {error}")

    def _is_for_another_writer(self, envelope: Envelope, error: SodaError) -> bool:
        return isinstance(error, CannotRunHere) and not self.may_fail(envelope)
