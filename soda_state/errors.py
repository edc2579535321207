"""Every error that soda-state raises on purpose. Codes are stable; messages are for people."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

# Explained in docs/using.md.
Code = Literal[
    "abandoned",
    "backlog_full",
    "bad_checkout",
    "bad_file",
    "bad_json",
    "broker_refused",
    "broker_unavailable",
    "check_failed",
    "child_killed",
    "conflict",
    "dropped",
    "extra_missing",
    "file_changed",
    "forbidden",
    "forge_refused",
    "git_failed",
    "hook_refused",
    "id_conflict",
    "internal",
    "invalid",
    "io_error",
    "kills_writer",
    "lease_expired",
    "local_only",
    "locked",
    "no_changes",
    "no_current_iteration",
    "no_current_run",
    "not_found",
    "plugin_missing",
    "push_refused",
    "queue_lost",
    "rate_limited",
    "remote_unavailable",
    "restored",
    "review_required",
    "setup_failed",
    "stale_version",
    "still_queued",
    "store_damaged",
    "store_too_new",
    "store_unavailable",
    "time_limit",
    "too_large",
    "tool_missing",
    "trc_failed",
    "unauthorized",
    "uncommitted_work",
    "unknown_kind",
    "unsupported",
    "unwanted_files",
    "worker_too_old",
    "would_deadlock",
    "wrong_status",
]


class SodaError(Exception):
    """The base of all our errors. `command_id` is set once a command has one."""

    command_id: str | None = None

    def __init__(self, code: Code, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(code, message, details)
        self.code = code
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return self.message


class Rejected(SodaError):
    """The request made no sense, and nothing changed."""


class Failed(SodaError):
    """The request made sense, but the world would not cooperate."""


class StillQueued(SodaError):
    """A wait ended early. What it waited for is safe in the queue and will be applied."""


class Busy(Failed):
    """A transient error, such as a held lock: the writer retries in place before it fails."""


class CannotRunHere(Failed):
    """This process lacks what another may have, such as memory or the right to write a folder.

    An inline writer leaves another caller's command queued.
    """


class ToolMissing(CannotRunHere):
    """This process lacks a program or a plugin."""


class StalePreparation(Busy):
    """What the caller prepared no longer fits. There is no receipt, and it prepares again."""


class StoreError(Failed):
    """One of our own stores cannot be used. The writer pauses; its backlog does not fail."""


class ExtraMissing(Failed, ImportError):
    """An optional dependency is not installed."""


class SodaWarning(UserWarning):
    """Something that the caller should know, though the request went through."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("soda_state"):
            raise
        raise ExtraMissing(
            "extra_missing",
            f"This needs the `{extra}` extra ({error.name} is not installed). "
            f'In a clone of soda-state, run: pip install ".[{extra}]"',
        ) from error
