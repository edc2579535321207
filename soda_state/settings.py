"""A project's settings: `settings.json` in its state folder, which people may also edit by hand."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from soda_state.commands.parsing import convert
from soda_state.errors import Failed, Rejected
from soda_state.system import files


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    retention_days: Annotated[
        float,
        Meta(gt=0, le=36500, description="How long receipts are kept, and ids safe to retry."),
    ] = 30
    child_timeout_seconds: Annotated[
        float, Meta(gt=0, le=86400, description="The time limit of one run of git or `trc`.")
    ] = 120
    max_backlog_megabytes: Annotated[
        int, Meta(ge=1, le=1_000_000, description="The queue refuses commands beyond this size.")
    ] = 4096
    tracker_dialect: Annotated[
        Literal["current", "early"], Meta(description="The format of a new `.sudocode/` folder.")
    ] = "current"
    checkpoints_path: Annotated[
        str | None,
        Meta(description="Where LangGraph checkpoints live; relative to the main checkout."),
    ] = None


def load(path: Path) -> Settings:
    try:
        return convert(stored_values(path, files.read(path)), Settings, "setting")
    except Rejected as error:
        raise _unreadable(path, error) from None


def stored_values(path: Path, content: bytes | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(files.decode(content or b"").strip() or "{}", type=dict)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> Failed:
    reason = str(error).rstrip(".")
    return Failed("bad_file", f"{path}: {reason}. Correct the file, or delete it for the defaults.")
