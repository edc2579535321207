"""Running a repository's hooks, and noticing a hook or a filter that git would skip in silence."""

import os
from collections.abc import Iterable, Mapping

from soda_state.errors import Failed, StillQueued, ToolMissing
from soda_state.git import checkout_locks
from soda_state.git.checkout import Checkout, as_input, fields
from soda_state.git.runner import OPTIONS, GitRunner, WriterRunner
from soda_state.queue import preparations
from soda_state.system.processes import Finished

# Without this, git would clear the skip-worktree bits of hidden files in a sparse checkout.
_KEEP_SKIPPED = ("-c", "sparse.expectFilesOutsideOfPatterns=true")
_NO_FILTER = ("unspecified", "unset", "set")


def run(runner: GitRunner, hook: str, *args: str, env: Mapping[str, str] | None = None) -> Finished:
    argv = ["git", *OPTIONS, *_KEEP_SKIPPED, "hook", "run", "--ignore-missing", hook, "--", *args]
    with checkout_locks.files_lock(runner):
        return runner.start_hook(argv, env or {})


def may_have_any(checkout: Checkout) -> bool:
    """False only if no checkout of the repository is set up to run a hook."""
    if checkout.find("config", "--get-regexp", r"^(core\.hookspath|hook\..*)$") is not None:
        return True
    return any(hook.suffix != ".sample" for hook in checkout.shared_folder.glob("hooks/*"))


def is_installed(checkout: Checkout, hook: str) -> bool:
    path = checkout.line("rev-parse", "--git-path", f"hooks/{hook}")
    return os.access(checkout.path / path, os.X_OK)


def notify(runner: GitRunner, hook: str, *args: str) -> None:
    """Run a `post-` hook, which cannot undo the change."""
    if not is_installed(runner, hook):
        return  # A checkout without the hook need not wait for the files lock.
    try:
        status = run(runner, hook, *args).status
    except StillQueued:
        runner.ctx.warn(f"The {hook} hook was not run: another hook ran until the timeout.")
    except Failed as error:
        runner.ctx.warn(f"The {hook} hook did not finish: {error}")
    else:
        if status != 0:
            runner.ctx.warn(f"The {hook} hook failed with exit status {status}.")


def notify_unless_caller_will(runner: WriterRunner, hook: str, *args: str) -> None:
    """Run the hook in the writer, unless a caller that prepared the command still waits to."""
    ctx = runner.ctx
    if ctx.prepared(object) is None or not preparations.is_awaited(ctx.project, ctx.envelope):
        notify(runner, hook, *args)


def warn_of_missing_hooks(checkout: Checkout) -> None:
    """Hooks in an ignored folder, such as husky's, are missing from a new worktree."""
    folder = checkout.find("config", "--type=path", "core.hooksPath")
    if folder and not (checkout.path / folder).exists():
        checkout.ctx.warn(
            f"No git hook runs in {checkout.path}: core.hooksPath is {folder}, which is not there. "
            "Install the hooks in this checkout."
        )
    warn_of_unseen_settings(checkout)


def warn_of_unseen_settings(checkout: Checkout) -> None:
    if path := unseen_file(checkout, "git_config"):
        checkout.ctx.warn(
            f"The writer cannot read {path}, so the hooks, filters and signing that it sets up "
            "were not used. If the writer is in a container, mount that file."
        )


def unseen_file(checkout: Checkout, name: str) -> str | None:
    """A file of git's that the sender noted under this name, and that this process cannot read."""
    envelope = checkout.ctx.envelope
    path = None if envelope.remote else envelope.origin.get(name)
    return path if path and not os.access(path, os.R_OK) else None


def check_filters(
    checkout: Checkout, paths: Iterable[str], step: str, env: Mapping[str, str]
) -> None:
    """Git passes over a filter that is not configured. `step` is `clean` or `smudge`."""
    if not (names := as_input(paths)):
        return
    attributes = checkout.read("check-attr", "-z", "--stdin", "filter", stdin=names, env=env)
    for name in sorted(set(fields(attributes)[2::3]).difference(_NO_FILTER)):
        keys = (f"filter.{name}.{key}" for key in ("process", "clean", "smudge"))
        if any(checkout.find("config", key) is not None for key in keys):
            continue
        if name == "lfs" and step == "clean":
            raise ToolMissing(
                "tool_missing",
                "These files belong in Git LFS, which is not set up here, so nothing was "
                "committed. Install it, and run `git lfs install`.",
            )
        checkout.ctx.warn(f"The {step} filter {name!r} is not configured, so it was not run.")
