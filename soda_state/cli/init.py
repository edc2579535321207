"""`soda-state init`: propose a check, try it on a clean tree, and write it to `soda.toml`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from soda_state.cli import session
from soda_state.commands.settings import ListSettings
from soda_state.errors import Failed, Rejected, SodaError
from soda_state.project.checkouts import locate
from soda_state.settings import TEAM_FILE
from soda_state.system import files
from soda_state.system.terminal import harmless

if TYPE_CHECKING:
    from soda_state.admin.toolchains import Proposal
    from soda_state.client.client import Client

_OWN_WAY = "Name your own with `soda-state init --check LINE`, and `--setup LINE` for installs."


@click.command()
@click.option("--check", metavar="LINE", help="The shell line that every landing must pass.")
@click.option("--setup", metavar="LINE", help="The shell line that installs what the check needs.")
@click.option("-y", "--yes", is_flag=True, help="Ask nothing: try it, write it and commit it.")
def init(check: str | None, setup: str | None, yes: bool) -> None:
    """Propose a check from what the project uses, try it, and write it to soda.toml.

    It knows uv, pip, npm, pnpm, yarn, Cargo, Go and make. It tries the lines on a clean copy of
    the target, and writes nothing unless they pass. A check that soda.toml has already is kept.
    """
    if os.environ.get("SODA_BROKER_URL"):
        raise Rejected("local_only", "Run `soda-state init` with SODA_BROKER_URL unset.")
    location = locate(Path.cwd())
    if location.git_folder is None:
        raise Rejected("bad_checkout", f"{location.root} is not a git repository. Run `git init`.")
    os.chdir(root := location.root)
    proposals = _proposals(root, check, setup)
    with session.open_client() as client, session.showing_progress():
        chosen = _first_that_passes(client, proposals, yes)
        click.echo(f"Wrote {TEAM_FILE}." if _write(root, chosen) else f"{TEAM_FILE} is up to date.")
        # Once the file has been read, it is kept, also for a run on a branch that lacks it.
        client.call(ListSettings())
        is_uncommitted = _git(root, "status", "--porcelain", "--ignored", "-u", "--", TEAM_FILE)
        if is_uncommitted and _agrees(f"Commit {TEAM_FILE}, so that every clone has it?", yes):
            _commit(client)
        _warn_if_overridden(client, chosen)


def _proposals(root: Path, check: str | None, setup: str | None) -> list["Proposal"]:
    from soda_state.admin.toolchains import Proposal, propose
    from soda_state.project.soda_toml import parse

    present = parse(files.read(root / TEAM_FILE) or b"", TEAM_FILE)
    if check is not None and not check.strip():
        raise Rejected("invalid", "--check must not be blank.")
    setup = present.get("worktree_setup_command") if setup is None else setup
    if line := check or present.get("check_command"):
        return [Proposal("--check" if check else TEAM_FILE, setup or None, line)]
    found = propose(root, set(os.fsdecode(_git(root, "ls-files", "-z")).split("\0")))
    if not found:
        raise Rejected(
            "not_found",
            f"No tests of a known kind are committed in {root}, so there is no check to propose. "
            f"{_OWN_WAY}",
        )
    return found if setup is None else [one._replace(setup=setup or None) for one in found]


def _first_that_passes(client: "Client", proposals: list["Proposal"], yes: bool) -> "Proposal":
    from soda_state.commands.attempts import TryCheck

    for proposal in proposals:
        setup = f"\n  setup: {proposal.setup}" if proposal.setup else ""
        click.echo(harmless(f"From {proposal.uses}:{setup}\n  check: {proposal.check}"))
        if not _agrees("Try that on a clean tree?", yes):
            continue
        try:
            click.echo(client.call(TryCheck(proposal.check, proposal.setup)).as_text())
        except Failed as error:
            if error.code not in ("check_failed", "setup_failed"):
                raise
            session.complain("warning", error.message)
        else:
            return proposal
    raise Failed(
        "check_failed",
        f"No check passed on a clean tree, so nothing was written. {_OWN_WAY} If the tests need "
        "ignored files, such as .env, list them in .worktreeinclude.",
    )


def _agrees(question: str, yes: bool) -> bool:
    try:
        return yes or click.confirm(question, default=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise Rejected("invalid", "Nobody is there to answer. Give --yes.") from None


def _write(root: Path, chosen: "Proposal") -> bool:
    """Whether the file has changed. Its other settings and its comments stay."""
    from soda_state.agents.drafts import Draft

    draft = Draft(root, TEAM_FILE)
    draft.text = draft.text or "# The team's settings for soda-state: `soda-state settings list`.\n"
    with draft.settings() as settings:
        for name, line in _as_settings(chosen).items():
            if line is None:
                settings.pop(name, None)
            elif settings.get(name) != line:
                settings[name] = line
    if draft.is_changed:
        draft.save()
    return draft.is_changed


def _commit(client: "Client") -> None:
    from soda_state.commands.git import CommitFiles

    try:
        client.call(CommitFiles("Set the check for soda-state", [TEAM_FILE]))
    except SodaError as error:
        session.complain("warning", f"{TEAM_FILE} is for you to commit. {error.message}")
    else:
        click.echo(f"Committed {TEAM_FILE}.")


def _warn_if_overridden(client: "Client", chosen: "Proposal") -> None:
    wanted = _as_settings(chosen)
    for one in client.call(ListSettings()).settings:
        if one.name in wanted and (one.value or None) != wanted[one.name]:
            way_out = f"Commit {TEAM_FILE} on the target."
            if one.source == "settings set":
                way_out = f"Remove that with `soda-state settings set {one.name}`."
            session.complain("warning", f"{one.name} still comes from {one.source}. {way_out}")


def _as_settings(proposal: "Proposal") -> dict[str, str | None]:
    return {"check_command": proposal.check, "worktree_setup_command": proposal.setup}


def _git(root: Path, *args: str) -> bytes:
    from soda_state.system import processes

    git = processes.run(["git", "--no-optional-locks", *args], cwd=root, timeout_seconds=120)
    if git.status != 0:
        raise Failed("git_failed", f"`git {args[0]}` failed in {root}: {git.error_text}")
    return git.stdout
