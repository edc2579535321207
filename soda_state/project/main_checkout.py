"""Which checkout is the main one, where git itself does not say.

A bare repository has none, and a separate git folder does not record its own. So we note one in
the shared git folder. It holds the live tracker files.
"""

import os
from pathlib import Path

from soda_state.errors import Failed
from soda_state.system import files
from soda_state.system.git_folders import own_git_folder

_NOTE = "soda-state-main-checkout"


def may_be_bare(shared: Path) -> bool:
    """A cheap test, so that git need not be run for an ordinary repository."""
    settings = (files.read(shared / name) or b"" for name in ("config", "config.worktree"))
    return any(b"bare = true" in content for content in settings)


def note(shared: Path, checkout: Path) -> None:
    """For the checkout whose `.git` file points straight at the shared folder."""
    if _noted(shared) != checkout and os.access(shared, os.W_OK):
        files.replace(shared / _NOTE, os.fsencode(checkout))


def find(shared: Path, own: Path | None) -> Path:
    """The noted one. Failing that, the worktree on the default branch, else the caller's `own`."""
    if found := _noted(shared):
        return found
    with files.locked(shared):
        if (found := _noted(shared)) is None:
            found = _choose(shared, own)
            _move_tasks(shared, found)
            note(shared, found)
    return found


def _noted(shared: Path) -> Path | None:
    content = files.read(shared / _NOTE)
    checkout = Path(os.fsdecode(content)) if content else None
    if checkout is None or not (checkout / ".git").is_file():
        return None
    return checkout if own_git_folder(checkout).is_relative_to(shared) else None


def _choose(shared: Path, own: Path | None) -> Path:
    if named := _ask_git(shared, "config", "core.worktree").strip():  # As in a submodule.
        return (shared / named).resolve()
    default = f"branch {_ask_git(shared, 'symbolic-ref', '--quiet', 'HEAD').strip()}"
    listed = _ask_git(shared, "worktree", "list", "--porcelain", "-z").split("\0\0")[1:-1]
    worktrees = {Path(one.split("\0")[0].removeprefix("worktree ")): one for one in listed}
    present = [path for path in worktrees if (path / ".git").is_file()]
    on_default = [path for path in present if default in worktrees[path].split("\0")]
    if found := [*on_default, *filter(None, [own]), *present]:
        return found[0]
    raise Failed(
        "bad_checkout", f"{shared} is a bare repository. Add a worktree: git worktree add PATH"
    )


def _move_tasks(shared: Path, checkout: Path) -> None:
    """0.1 kept these in the git folder. Its lines go last, so those in git come first."""
    old, new = shared / ".sudocode", checkout / ".sudocode"
    if not old.is_dir():
        return
    for file in sorted(path for path in old.rglob("*") if path.is_file()):
        target, content = new / file.relative_to(old), file.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        if (present := files.read(target)) is None:
            files.replace(target, content)
        elif file.suffix == ".jsonl":
            lines = dict.fromkeys([*present.splitlines(), *content.splitlines()])
            files.replace(target, b"".join(line + b"\n" for line in lines))
    old.rename(shared / f".sudocode.moved-{os.urandom(4).hex()}")


def _ask_git(shared: Path, *args: str) -> str:
    from soda_state.system import processes, worktree_races

    argv = ["git", f"--git-dir={shared}", *args]
    git = worktree_races.retrying(lambda: processes.run(argv, cwd=shared, timeout_seconds=60))
    if git.status > 1:  # 1 means that there is no such setting, or that HEAD is detached.
        raise Failed("git_failed", f"Cannot find the main checkout of {shared}: {git.error_text}")
    return os.fsdecode(git.stdout)
