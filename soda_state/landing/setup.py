"""Making a worktree ready for use, with `.worktreeinclude` and `worktree_setup_command`."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection
from fnmatch import translate
from pathlib import Path

from soda_state.errors import Failed
from soda_state.git.checkout import HEADS, Checkout, as_input, fields
from soda_state.landing import failures, shell
from soda_state.landing.worktree import SETUP, LastingWorktree
from soda_state.settings import Settings
from soda_state.system import files
from soda_state.system.polling import poll

INCLUDE_FILE = ".worktreeinclude"

# The manifests and lock files, in any folder, that say what a setup installs.
_MANIFESTS = """
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *-lock.yml *.lock.json
    pyproject.toml setup.py setup.cfg Pipfile *requirements*.txt *requirements*.in
    requirements/*.txt requirements/*.in *constraints*.txt environment.yml environment.yaml
    uv.toml pixi.toml pylock*.toml .python-version
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .pnpmfile.cjs .npmrc .yarnrc .yarnrc.yml
    .nvmrc .node-version deno.json deno.jsonc patches/*.patch
    Cargo.toml rust-toolchain rust-toolchain.toml go.mod go.sum go.work go.work.sum
    Gemfile *.gemspec composer.json mix.exs pubspec.yaml Package.swift Package.resolved Podfile
    pom.xml *.gradle *.gradle.kts *.versions.toml build.sbt deps.edn *.cabal stack.yaml
    *.csproj *.fsproj Directory.Packages.props conanfile.* vcpkg.json
    .tool-versions mise.toml .mise.toml flake.nix .gitmodules
"""
_MANIFEST = re.compile("|".join(map(translate, _MANIFESTS.split())))
_RECIPES = {"make": ("GNUmakefile", "Makefile", "makefile"), "just": ("justfile", "Justfile")}


def prepare_for_actor(worktree: LastingWorktree, target: str, *, is_new_attempt: bool) -> None:
    """Run the setup, unless it has succeeded here with the manifests as they are now.

    A broken manifest only warns, because an agent needs the worktree in order to mend it.
    """
    ctx = worktree.ctx
    copy_in(worktree, included_files(worktree), overwrite=is_new_attempt)
    settings = ctx.settings(target)
    if not (line := settings.worktree_setup_command):
        return
    last_line, _, last_digest = worktree.marker(SETUP).partition("\0")
    if (last_line, last_digest) == (line, manifests_digest(worktree, line, untracked=True)):
        return
    worktree.set_marker(SETUP, last_line)  # A setup that is cut short leaves nothing to rely on.
    try:
        run(worktree, settings)
    except Failed as error:
        if last_line != line and not _is_to_be_mended(worktree, target, line):
            raise
        ctx.warn(
            f"worktree_setup_command failed in {worktree.path}. Mend its manifests or lock files, "
            f"and begin again to run it again. Its output is in {error.details['output_path']}."
        )
        return
    worktree.set_marker(SETUP, f"{line}\0{manifests_digest(worktree, line, untracked=True)}")


def run(worktree: LastingWorktree, settings: Settings) -> None:
    ctx = worktree.ctx
    assert settings.worktree_setup_command
    ctx.report(f"Setting up {worktree.path}")
    limit = min(settings.check_timeout_seconds, ctx.seconds_left)
    running = shell.Shell(worktree, settings.worktree_setup_command, limit)
    try:
        poll(running.is_over, limit)
        status = running.status
    finally:
        running.close()
    if status != 0:
        how = f"ran for over {limit:g} s" if status is None else "failed"
        raise Failed(
            "setup_failed",
            f"worktree_setup_command {how} in {worktree.path}. All of its output is in "
            f"{running.output_path}:\n{shell.excerpt(running.output_path)}",
            {"output_path": str(running.output_path)},
        )
    running.output_path.unlink()


def manifests_digest(worktree: LastingWorktree, line: str, *, untracked: bool = False) -> str:
    """It changes with the setup's line, with any manifest, and with a file that the line names."""
    others = ("--others", "--exclude-standard") if untracked else ()
    digest = hashlib.sha256(line.encode())
    for path in _manifests(fields(worktree.read("ls-files", "-z", "--cached", *others)), line):
        if (worktree.path / path).is_file():
            content = hashlib.sha256((worktree.path / path).read_bytes()).digest()
            digest.update(os.fsencode(path) + b"\0" + content)
    return digest.hexdigest()


def included_files(worktree: LastingWorktree) -> list[str]:
    """The main checkout's files that match `.worktreeinclude`.

    Each is ignored both there and in the worktree, so that none can land or hide a tracked file.
    """
    main = Checkout(worktree.ctx, worktree.ctx.root)
    if not (main.path / INCLUDE_FILE).is_file():
        return []
    matching = ("ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    top = worktree.path.resolve()
    paths = [
        path
        for path in fields(main.read(*matching))
        if not path.endswith("/")  # That is a repository of its own.
        if (top / path).parent.resolve() == (top / path).parent  # No copy goes through a link.
    ]
    return _ignored(worktree, _ignored(main, paths))


def copy_in(worktree: LastingWorktree, paths: Collection[str], *, overwrite: bool) -> None:
    root = worktree.ctx.root
    for path in paths:
        source, copy = root / path, worktree.path / path
        theirs, ours = files.version(source), files.version(copy)
        is_same = theirs and ours and theirs[1:3] == ours[1:3]  # Its size and its modified time.
        if os.path.lexists(copy) and (is_same or not overwrite):
            continue
        # A link that leads out of the checkout would break, so its file is copied instead.
        keeps_link = not source.is_file() or source.resolve().is_relative_to(root)
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy2(source, copy, follow_symlinks=not keeps_link)
        except OSError as error:
            worktree.ctx.warn(f"A file that {INCLUDE_FILE} names was not copied: {error}")


def _manifests(paths: list[str], line: str) -> list[str]:
    named = {os.path.normpath(word) for word in re.findall(r"""[^\s;&|<>()'"=]+""", line)}
    named.update(name for program in named & _RECIPES.keys() for name in _RECIPES[program])
    return sorted({path for path in paths if path in named or _is_manifest(path)})


def _is_to_be_mended(worktree: LastingWorktree, target: str, line: str) -> bool:
    """Whether the target awaits a fix, or the work that is handed over changes a manifest."""
    if failures.task_to_fix(worktree.ctx, target):
        return True
    changed = worktree.ask("diff-index", "--name-only", "-z", HEADS + target, "--").stdout
    added = worktree.read("ls-files", "-z", "--others", "--exclude-standard")
    return bool(_manifests(fields(changed + added), line))


def _ignored(checkout: Checkout, paths: list[str]) -> list[str]:
    if not paths:
        return []
    # This command refuses literal pathspecs, and "./" keeps a leading colon from being magic.
    asked = as_input(f"./{path}" for path in paths)
    git = checkout.ask("--no-literal-pathspecs", "check-ignore", "-z", "--stdin", stdin=asked)
    output = b"" if git.status == 1 else checkout.output_of(git, "check-ignore")
    return [str(Path(path)) for path in fields(output)]


def _is_manifest(path: str) -> bool:
    """The patterns name a file in any folder, alone or together with the folder that holds it."""
    parts = path.rsplit("/", 2)
    return bool(_MANIFEST.match(parts[-1]) or _MANIFEST.match("/".join(parts[-2:])))
