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
    if checkout is None:
        return {}
    trace_home = Path(os.environ.get("TRACE_HOME") or "~/.trace")
    return {
        "tracker": os.environ.get("SODA_TRACKER", ""),
        "trace_home": str(trace_home.expanduser().absolute()),
        "trc": _find_program("trc"),
    }


def _find_program(name: str) -> str:
    """Every task command asks, and `shutil.which` would be a third of what it costs its caller."""
    paths = (f"{folder or '.'}/{name}" for folder in os.environ.get("PATH", os.defpath).split(":"))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), "")


def _author(checkout: Path | None) -> dict[str, str]:
    """The caller's git identity. Only git knows all the places where it can be configured."""
    name, email = os.environ.get("GIT_AUTHOR_NAME"), os.environ.get("GIT_AUTHOR_EMAIL")
    if not (name and email):
        name, _, rest = _ask_git(checkout, "var", "GIT_AUTHOR_IDENT").partition(" <")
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
    if branch == ".invalid":  # A repository that keeps its refs in a reftable has only this there.
        branch = _ask_git(checkout, "branch", "--show-current")
    return {"branch": _text(branch)}


def _environment(checkout: Path | None) -> dict[str, str]:
    """What git needs to act as it would for the caller, and the settings that it should find."""
    from soda_state.system import environment

    if checkout is None:
        return {}
    named = os.environ.get("GIT_CONFIG_GLOBAL")
    usual = [os.path.expanduser("~/.gitconfig"), _in_git_config_folder("config")]
    return {**environment.to_origin(), **_first_file("git_config", [named] if named else usual)}


def _ignore_file(checkout: Path | None) -> dict[str, str]:
    """The caller's global ignore file. A writer that cannot read it must not add new files."""
    if checkout is None:
        return {}
    named = _ask_git(checkout, "config", "--type=path", "core.excludesFile")
    return _first_file("ignore_file", [named or _in_git_config_folder("ignore")])


def _in_git_config_folder(name: str) -> str:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(folder, "git", name)


def _first_file(name: str, paths: list[str]) -> dict[str, str]:
    found = (path for path in paths if os.path.isfile(path) and path == _text(path))
    return next(({name: os.path.abspath(path)} for path in found), {})


def _ask_git(checkout: Path | None, *args: str) -> str:
    import subprocess

    try:
        git = subprocess.run(
            ["git", *args], cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(git.stdout).rstrip("\n")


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
    "environment": _environment,
    "folder": _folder,
    "ignore_file": _ignore_file,
    "tracker": _tracker,
}
