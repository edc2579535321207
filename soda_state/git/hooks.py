"""Running a repository's hooks, and noticing a hook or a filter that git would skip in silence."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from io import BytesIO

from soda_state.errors import Failed, StillQueued, ToolMissing
from soda_state.git import checkout_locks
from soda_state.git.checkout import Checkout, as_input, fields
from soda_state.git.runner import OPTIONS, GitRunner, WriterRunner
from soda_state.git.status import with_ancestors
from soda_state.queue import preparations
from soda_state.system.excerpts import EXCERPT_BYTES, start_and_end
from soda_state.system.processes import Finished

# Without this, git would clear the skip-worktree bits of hidden files in a sparse checkout.
_KEEP_SKIPPED = ("-c", "sparse.expectFilesOutsideOfPatterns=true")
_NO_FILTER = ("unspecified", "unset", "set")


def run(
    runner: GitRunner,
    hook: str,
    *args: str,
    env: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
) -> Finished:
    git = ["git", *OPTIONS, *_KEEP_SKIPPED, *options]
    argv = [*git, "hook", "run", "--ignore-missing", hook, "--", *args]
    with checkout_locks.files_lock(runner):
        return runner.start_hook(argv, env or {})


def refusal(checkout: Checkout, git: Finished) -> Failed:
    words, details = _output_of(checkout, git)
    return Failed(
        "hook_refused", f"A git hook refused the commit: {words or '(no reason)'}", details
    )


def _output_of(checkout: Checkout, git: Finished) -> tuple[str, dict[str, str]]:
    """Its start and its end, without secrets. If there is more, a log like a check's keeps all."""
    from soda_state.system.output_log import OutputLog
    from soda_state.system.redaction import Redactor

    ctx, printed = checkout.ctx, git.stdout + git.stderr
    redactor = Redactor.for_programs_in(checkout.path, ctx.root)
    if len(printed) > EXCERPT_BYTES:
        with suppress(OSError):  # A refusal is worth telling even if no log can be made.
            path = ctx.project.new_log_path()
            with closing(OutputLog(path, redactor)) as log:
                log.write(printed)
            with path.open("rb") as file:
                if words := start_and_end(file).strip():
                    return f"{words}\nAll of its output is in {path}", {"output_path": str(path)}
    return start_and_end(BytesIO(redactor.redact(printed))).strip(), {}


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
        git = run(runner, hook, *args)
    except StillQueued:
        runner.ctx.warn(f"The {hook} hook was not run: another hook ran until the timeout.")
    except Failed as error:
        runner.ctx.warn(f"The {hook} hook did not finish: {error}")
    else:
        if git.status != 0:
            words, _ = _output_of(runner, git)
            runner.ctx.warn(
                f"The {hook} hook failed with exit status {git.status}. {words}".strip()
            )


def notify_unless_caller_will(runner: WriterRunner, hook: str, *args: str) -> None:
    """Run the hook in the writer, unless a caller that prepared the command still waits to."""
    ctx = runner.ctx
    if ctx.prepared(object) is None or not preparations.is_awaited(ctx.project, ctx.envelope):
        notify(runner, hook, *args)


def options_for(checkout: Checkout) -> list[str]:
    """Options for git, with which a commit here runs the hooks that a person's commit would.

    Husky keeps all or part of its hooks in an ignored folder, which a new worktree lacks. The main
    checkout's are then used. They still run in this checkout, and see its files.
    """
    folder = checkout.find("config", "--type=path", "core.hooksPath")
    if not folder:
        return []
    own, mains = checkout.path / folder, checkout.ctx.root / folder
    if {path.name for path in mains.glob("*")} - {path.name for path in own.glob("*")}:
        return ["-c", f"core.hooksPath={mains}"]
    if not own.exists():
        _warn_of_missing_folder(checkout, folder)
    return []


def copy_ignored(worktree: GitRunner) -> None:
    """Give a clean worktree the main checkout's ignored hooks, so that plain git runs them too."""
    folder = worktree.find("config", "--type=path", "core.hooksPath")
    if not folder or os.path.isabs(folder) or os.path.normpath(folder).startswith((".git/", "..")):
        return
    literal, main = {"GIT_LITERAL_PATHSPECS": "1"}, worktree.at(worktree.ctx.root)
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", folder)
    paths = fields(main.read(*ignored, env=literal))
    if missing := [path for path in paths if not os.path.lexists(worktree.path / path)]:
        for path in missing:
            (worktree.path / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(main.path / path, worktree.path / path, follow_symlinks=False)
        # Any that this worktree does not ignore would land.
        worktree.run("clean", "--force", "--quiet", "--", *missing, env=literal)


def warn_of_missing_hooks(checkout: Checkout) -> None:
    """Plain git runs no hook in a new worktree that lacks their folder."""
    folder = checkout.find("config", "--type=path", "core.hooksPath")
    if folder and not (checkout.path / folder).exists():
        _warn_of_missing_folder(checkout, folder)
    warn_of_unseen_settings(checkout)


def _warn_of_missing_folder(checkout: Checkout, folder: str) -> None:
    checkout.ctx.warn(
        f"Plain git runs no hook in {checkout.path}: core.hooksPath is {folder}, which is not "
        "there. Install the hooks in this checkout."
    )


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


def may_have_attributes(checkout: Checkout, paths: Iterable[str]) -> bool:
    """False only if the repository gives these files no attributes. It needs no run of git."""
    folders = {folder for path in paths for folder in with_ancestors(path)[:-1]}
    sources = [checkout.path / folder / ".gitattributes" for folder in folders]
    sources.append(checkout.shared_folder / "info" / "attributes")
    return checkout.is_sparse or any(map(os.path.exists, sources))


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
