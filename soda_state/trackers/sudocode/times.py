"""Sudocode's timestamps: UTC, in several formats that do not sort together as text."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

EPOCH = "1970-01-01T00:00:00.000Z"
_BURST, _FEW_MERGES = timedelta(seconds=10), timedelta(milliseconds=5)


def spell(moment: datetime) -> str:
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="milliseconds") + "Z"


def from_seconds(epoch_seconds: float) -> str:
    return spell(datetime.fromtimestamp(epoch_seconds, UTC))


def standard(text: str | None) -> str:
    """Normalise a timestamp to our format. One that is missing or invalid becomes the epoch."""
    if not text:
        return EPOCH
    if len(text) == 24 and text[-1] == "Z":
        return text
    if len(text) == 19 and text[10] == " ":
        return f"{text[:10]}T{text[11:]}.000Z"
    if len(text) == 20 and text[10] == "T" and text[-1] == "Z":
        return f"{text[:19]}.000Z"
    try:
        return spell(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return EPOCH


def latest(text: str | None) -> str:
    """The latest time that it may mean, as Sudocode often truncates to whole seconds."""
    return standard(text) if "." in (text or "") else standard(text).replace(".000Z", ".999Z")


def following(previous: str | None, now: str) -> str:
    """`now`, or a little later if a burst of commands has used that millisecond already.

    Order rests on these times, and Sudocode's import skips a line whose `updated_at` it knows.
    """
    previous = standard(previous)
    if previous < now or previous > spell(datetime.fromisoformat(now) + _BURST):
        return now
    return later(previous, 1)


def later(moment: str, milliseconds: int) -> str:
    return spell(datetime.fromisoformat(moment) + timedelta(milliseconds=milliseconds))


def is_just_after(moment: str, earlier: str) -> bool:
    """Whether a few merges in a row, each of which adds a millisecond, could lead there."""
    if not earlier < moment:
        return False
    with suppress(ValueError):
        return datetime.fromisoformat(moment) - datetime.fromisoformat(earlier) <= _FEW_MERGES
    return False
