"""A project's settings: the team's `soda.toml`, under the state folder's own `settings.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from soda_state.commands.parsing import convert
from soda_state.errors import Failed, Rejected
from soda_state.system import files

TEAM_FILE = "soda.toml"
# A commit must not choose where a machine writes, or who may run programs on it.
ONE_MACHINE_ONLY = ("checkpoints_path", "remote_landing", "worktree_root")

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]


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
    tasks_follow_branch: Annotated[
        bool, Meta(description="Switching the main checkout's branch switches the live tasks.")
    ] = False
    checkpoints_path: Annotated[
        str | None,
        Meta(description="Where LangGraph checkpoints live; relative to the main checkout."),
    ] = None
    check_command: Annotated[
        _Text | None, Meta(description="A shell line that each landing's tree must pass.")
    ] = None
    check_timeout_seconds: Annotated[
        float, Meta(gt=0, le=86400, description="The time limit of one check, or of one setup.")
    ] = 1800
    check_keep: Annotated[
        list[Annotated[str, Meta(pattern=r"^[^\x00\r\n]+$")]],
        Meta(description="Ignored files that last from check to check, as gitignore patterns."),
    ] = []
    check_retries: Annotated[
        int, Meta(ge=0, le=100, description="How often a change's failed check is run again.")
    ] = 0
    max_batch_size: Annotated[
        int, Meta(ge=1, le=1000, description="How many waiting landings one check may test.")
    ] = 32
    max_parallel_checks: Annotated[
        int, Meta(ge=1, le=1000, description="More speeds up the search for a bad change.")
    ] = 1
    max_landing_failures: Annotated[
        int, Meta(ge=1, le=1000, description="An attempt ends after so many failed checks.")
    ] = 5
    max_attempts: Annotated[
        int, Meta(ge=1, le=1000, description="A task is blocked after so many unlanded attempts.")
    ] = 3
    require_review: Annotated[bool, Meta(description="Only a reviewer may land a task.")] = False
    protected_paths: Annotated[
        list[_Text] | None,
        Meta(description="What only a person may approve, beside soda.toml and check scripts."),
    ] = None
    lease_seconds: Annotated[
        float,
        Meta(gt=0, le=7 * 86400, description="How long a claim lasts unless it is renewed."),
    ] = 1800
    worktree_root: Annotated[
        _Text | None,
        Meta(description="The folder for worktrees; by default one in $SODA_HOME/worktrees/."),
    ] = None
    worktree_setup_command: Annotated[
        _Text | None, Meta(description="A shell line that installs what a worktree needs.")
    ] = None
    remote_landing: Annotated[
        bool, Meta(description="Let HTTP and relay callers begin, land and revert.")
    ] = False


def load(path: Path, team_values: Mapping[str, Any]) -> Settings:
    try:
        return combine(team_values, stored_values(path, files.read(path)))
    except Rejected as error:
        raise _unreadable(path, error) from None


def combine(team_values: Mapping[str, Any], own_values: Mapping[str, Any]) -> Settings:
    """A null in `settings.json` counts as left out, so it does not hide the team's value."""
    values = {**team_values, **own_values}
    values |= {name: value for name, value in team_values.items() if own_values.get(name) is None}
    return convert(values, Settings, "setting")


def stored_values(path: Path, content: bytes | None) -> dict[str, Any]:
    try:
        # Unlike msgspec, `json` says on which line a fault is.
        return msgspec.convert(json.loads(files.decode(content or b"").rstrip() or "{}"), dict)
    except json.JSONDecodeError as error:
        reason = f"line {error.lineno} is not JSON, which has no comments and no trailing commas"
        raise _unreadable(path, f"{reason}. {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception | str) -> Failed:
    reason = str(error).rstrip(".")
    return Failed("bad_file", f"{path}: {reason}. Correct the file, or delete it for the defaults.")
