"""Which of a checkout's changes a commit takes."""

import os
from collections.abc import Container
from pathlib import Path

from soda_state.errors import Rejected
from soda_state.git.checkout import Checkout, fields, refusal_over
from soda_state.git.resolve_paths import current_folder, path_from
from soda_state.git.status import Status, with_ancestors

_WRITER_TEMP_FILE = (".soda-new", ".soda-unapplied")  # Left beside a file that the writer rewrites.


def select_all(checkout: Checkout, status: Status, leave_out: Container[str]) -> set[str]:
    """A conflicted file is taken even from `leave_out`, as the merge cannot end without it."""
    return _committable(checkout, status.uncommitted, leave_out).union(status.conflicted)


def select_named(
    checkout: Checkout, status: Status, names: list[str], leave_out: Container[str]
) -> set[str]:
    wanted = {relative(checkout, name): name for name in names}
    selected = {
        path for path in status.uncommitted if not wanted.keys().isdisjoint(with_ancestors(path))
    }
    if unchanged := wanted.keys() - {
        folder for path in selected for folder in with_ancestors(path)
    }:
        tracked = {
            part
            for path in fields(checkout.read("ls-files", "-z"))
            for part in with_ancestors(path)
        }
        if unknown := sorted(unchanged - tracked - {""}):
            raise _unknown(checkout, unknown[0], wanted[unknown[0]])
    _warn_of_ambiguous_paths(checkout, wanted)
    return _committable(checkout, selected, leave_out)


def select_only(status: Status, paths: Container[str]) -> set[str]:
    return {p for p in status.uncommitted if p in paths and not p.endswith(_WRITER_TEMP_FILE)}


def relative(checkout: Checkout, name: str) -> str:
    """The path as git names it; the top itself is the empty string."""
    path = path_from(checkout, name)
    if not path.is_relative_to(checkout.path):  # The path to the checkout may go through a symlink.
        path = Path(os.path.realpath(path.parent), path.name)
    if not path.is_relative_to(checkout.path):
        raise Rejected("invalid", f"The path {name!r} is outside {checkout.path}. Leave it out.")
    return "/".join(path.relative_to(checkout.path).parts)


def _unknown(checkout: Checkout, path: str, name: str) -> Rejected:
    if os.path.lexists(checkout.path / path):
        return Rejected(
            "invalid",
            f"Git ignores {name!r}, or finds no file of this repository there. Leave it out, or "
            "change .gitignore.",
        )
    hint = "Paths are from its top, and are never patterns."
    if os.path.lexists(current_folder(checkout) / name):
        hint = f"For the one in your current folder, write ./{name}"
    return Rejected("not_found", f"There is no {name!r} in {checkout.path}. {hint}")


def _warn_of_ambiguous_paths(checkout: Checkout, wanted: dict[str, str]) -> None:
    here = current_folder(checkout)
    if here != checkout.path and any(
        path == name.rstrip("/") and os.path.lexists(here / name) for path, name in wanted.items()
    ):
        checkout.ctx.warn(
            "A path was taken from the top of the checkout, though your current folder has one of "
            "that name too. Start it with ./ to mean that one."
        )


def _committable(checkout: Checkout, paths: set[str], leave_out: Container[str]) -> set[str]:
    nested = {path for path in paths if path.endswith("/")}
    if nested:
        names, _ = refusal_over(nested)
        checkout.ctx.warn(f"A repository or worktree of its own was left out: {names}")
    return {p for p in paths - nested if p not in leave_out and not p.endswith(_WRITER_TEMP_FILE)}
