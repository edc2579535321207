"""What a request notes about its caller's surroundings, which the writer's own may not share.

A definition asks for these by name, in its `origin`. They do not count among its arguments, so a
retry from elsewhere is still the same command.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from soda_state.system.git_folders import own_git_folder


def capture(names: Iterable[str], checkout: Path | None) -> dict[str, str]:
    """`checkout` is None for a caller on another machine."""
    return {key: value for name in names for key, value in _CAPTURES[name](checkout).items()}


def _tracker(checkout: Path | None) -> dict[str, str]:
    """What the first task command chooses a tracker by."""
    import shutil

    if checkout is None:
        return {}
    trace_home = Path(os.environ.get("TRACE_HOME") or "~/.trace").expanduser().absolute()
    return {
        "tracker": os.environ.get("SODA_TRACKER", ""),
        "trace_home": str(trace_home),
        "trc": shutil.which("trc") or "",
    }


def _author(checkout: Path | None) -> dict[str, str]:
    """The caller's git identity. Only git knows all the places where it can be configured."""
    import subprocess

    name, email = os.environ.get("GIT_AUTHOR_NAME"), os.environ.get("GIT_AUTHOR_EMAIL")
    if not (name and email):
        try:
            git = subprocess.run(
                ["git", "var", "GIT_AUTHOR_IDENT"],
                cwd=checkout,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=10,
            )
        except (OSError, subprocess.TimeoutExpired):
            return {}
        name, _, rest = os.fsdecode(git.stdout).partition(" <")
        email = rest.partition(">")[0]
    return {"author_name": _text(name), "author_email": _text(email)} if name else {}


def _branch(checkout: Path | None) -> dict[str, str]:
    """The branch that the checkout is on, which is empty for a detached HEAD."""
    if checkout is None:
        return {}
    try:
        head = os.fsdecode((own_git_folder(checkout) / "HEAD").read_bytes()).rstrip("\n")
    except OSError:
        return {}
    branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else ""
    # A repository that keeps its refs in a reftable has only this placeholder in the file.
    return {} if branch == ".invalid" else {"branch": _text(branch)}


def _folder(checkout: Path | None) -> dict[str, str]:
    """Where in the checkout the caller stands, if it does, for paths that start with `./`."""
    with suppress(OSError, ValueError):
        if checkout is not None:
            return {"folder": _text(str(Path.cwd().relative_to(checkout)))}
    return {}


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


_CAPTURES: dict[str, Callable[[Path | None], dict[str, str]]] = {
    "author": _author,
    "branch": _branch,
    "folder": _folder,
    "tracker": _tracker,
}
