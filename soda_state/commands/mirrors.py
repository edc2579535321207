"""What a clone on another machine and the writer send each other, to mirror an attempt's folder.

A folder travels as its image: one commit, which `landing/mirror.py` describes.
"""

from typing import Annotated

from msgspec import Meta

from soda_state.commands.base import Command, Name, Query, Result

MAX_SENT_MEGABYTES = 30  # It must fit in a command.
MAX_FETCHED_MEGABYTES = 90  # It must fit in the relay's reply, as base64.

_Commits = Annotated[
    list[Annotated[str, Meta(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?\Z")]], Meta(max_length=2000)
]


class Comparison(Result):
    """`shared` has the commits that the writer has too, and `received` the last image it got."""

    shared: list[str]
    received: str | None = None


class Received(Result):
    image: str


class Captured(Result):
    """`image` is of the writer's folder, which began as the image `received`, if there is one."""

    image: str
    received: str | None
    base: str
    setup_command: str | None  # None also if it failed on the writer's machine.
    setup_seconds: float


class Fetched(Result):
    bundle: bytes
    target_tip: str | None


class CompareWork(Query[Comparison]):
    """Find what a clone need not send. With a claim, that attempt must be live."""

    kind = "task.compare_work"
    internal = True

    commits: _Commits
    claim_id: Name | None = None


class SendWork(Command[Received]):
    """Make the writer's folder of an attempt like the image in a git bundle."""

    kind = "task.send_work"
    internal = True
    prepared = needs_caller = True

    claim_id: Name
    bundle: Annotated[bytes, Meta(max_length=MAX_SENT_MEGABYTES * 1_000_000)]


class CaptureWork(Command[Captured]):
    """Take an image of the writer's folder of an attempt, for task.fetch_work."""

    kind = "task.capture_work"
    internal = True
    prepared = needs_caller = True

    claim_id: Name


class FetchWork(Query[Fetched]):
    """Get the last image and the target as a git bundle, without the commits that a clone has.

    It is a query so that the journal keeps no bundle.
    """

    kind = "task.fetch_work"
    internal = True

    claim_id: Name
    shared: _Commits
