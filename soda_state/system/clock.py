"""Timestamps as we store them: UTC, in ISO 8601, so that they sort as text."""

from datetime import UTC, datetime


def timestamp(epoch_seconds: float) -> str:
    moment = datetime.fromtimestamp(epoch_seconds, UTC)
    return moment.isoformat(timespec="microseconds")[:-6] + "Z"
