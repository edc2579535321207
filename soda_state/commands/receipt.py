"""The receipt: how a command ended."""

from typing import Any, Literal, NamedTuple, Self, cast

import msgspec

from soda_state.commands.base import KINDS, Query, R, Request, result_type
from soda_state.errors import Code, Failed, Rejected, SodaError, StillQueued

Status = Literal["applied", "rejected", "failed", "queued"]
_ERRORS = {"rejected": Rejected, "failed": Failed, "queued": StillQueued}


class Problem(msgspec.Struct, omit_defaults=True):
    code: str
    message: str
    details: dict[str, Any] = {}

    @classmethod
    def of(cls, error: SodaError) -> Self:
        return cls(error.code, error.message, error.details)


class Stale(NamedTuple):
    """The writer's answer, in place of a receipt, to a command that must be prepared again."""

    id: str


class Receipt(msgspec.Struct, omit_defaults=True):
    """`seq` is the place in the journal. It is None for a query and for what was never queued."""

    id: str | None
    kind: str | None
    status: Status
    seq: int | None
    result: Any
    error: Problem | None
    warnings: list[str] = []

    @classmethod
    def of_error(cls, error: SodaError, id: str | None, kind: str | None) -> Self:
        status: Status = "failed"
        if isinstance(error, Rejected):
            status = "rejected"
        elif isinstance(error, StillQueued) and not issubclass(
            KINDS.get(kind or "", object), Query
        ):
            status = "queued"  # A query that gave up waiting is gone, and so has failed.
        return cls(id, kind, status, None, None, Problem.of(error))

    def raise_for_error(self) -> None:
        if error := self.as_error():
            raise error

    def as_error(self) -> SodaError | None:
        if self.error is None:
            return None
        code = cast(Code, self.error.code)  # A newer writer may know more.
        kind = StillQueued if code == "still_queued" else _ERRORS[self.status]
        error = kind(code, self.error.message, self.error.details)
        error.command_id = self.id
        return error


def unwrap(receipt: Receipt, request: Request[R]) -> R:
    """The result in the request's receipt, as its own type. Raises the receipt's error."""
    receipt.raise_for_error()
    expected: type[R] = result_type(type(request))
    return msgspec.convert(receipt.result, expected)
