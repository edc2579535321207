"""Git's side of the network. All of it runs in a caller, with a time limit and no prompt."""

import os
from typing import NamedTuple

from soda_state.errors import Failed
from soda_state.git.checkout import HEADS
from soda_state.git.runner import OPTIONS, CallerRunner
from soda_state.system import faults, processes
from soda_state.system.processes import Finished
from soda_state.system.redaction import Redactor

_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}


class Branches(NamedTuple):
    tips: dict[str, str]
    default: str | None


class Remote:
    """Use it only under the lock of publishing, since it has one record for its child."""

    def __init__(self, repository: CallerRunner, name: str) -> None:
        self._repository, self.name = repository, name
        self._record = repository.ctx.project.runtime / "publish-child"

    def wait_for_orphan(self) -> None:
        """A killed caller's push goes on, and the remote can say what it did only once it ends."""
        processes.wait_for_orphan(self._record)

    def branches(self) -> Branches:
        self._repository.ctx.report(f"Asking {self.name} for its branches")
        listed = self._read("ls-remote", "--symref", "--", self.name, "HEAD", f"{HEADS}*")
        tips, default = {}, None
        for value, _, ref in (line.partition("\t") for line in listed.split("\n")):
            if value.startswith("ref: "):
                default = value.removeprefix(f"ref: {HEADS}") if ref == "HEAD" else default
            elif ref.startswith(HEADS):
                tips[ref.removeprefix(HEADS)] = value
        return Branches(tips, default)

    def fetch(self, branches: set[str]) -> dict[str, str]:
        """Update their remote-tracking branches, and give their tips."""
        refs = {branch: tracking_ref(self.name, branch) for branch in sorted(branches)}
        if refs:
            self._repository.ctx.report(f"Fetching {self.name}")
            self._read(
                *("fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head"),
                *("--no-recurse-submodules", "--", self.name),
                *(f"+{HEADS}{branch}:{ref}" for branch, ref in refs.items()),
            )
        faults.point("publish.fetched")
        return {branch: self._repository.commit_of(ref) for branch, ref in refs.items()}

    def push(self, commit: str, branch: str, expected: str | None) -> bool:
        """False if the remote's branch has moved from `expected`, so that it must be fetched."""
        self._repository.ctx.report(f"Pushing {branch} to {self.name}")
        faults.point("publish.before_push")
        git = self._attempt(
            *("push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", self.name),
            f"{commit}:{HEADS}{branch}",
        )
        faults.point("publish.pushed")
        if git.status == 0:
            return True
        # The connection may have broken after the push took effect, so the remote is asked.
        now = self.branches().tips.get(branch)
        if now == expected:
            raise Failed(
                "push_refused",
                f"{branch} was not pushed to {self.name}, and its work is safe here. Correct the "
                f"cause, and publish again. {_without_secrets(git)}",
            )
        return now == commit

    def _read(self, *args: str) -> str:
        git = self._attempt(*args)
        if git.status != 0:
            raise Failed(
                "remote_unavailable",
                f"`git {args[0]}` failed for {self.name}. Check the network and your credentials, "
                f"and publish again. {_without_secrets(git)}",
            )
        return os.fsdecode(git.stdout)

    def _attempt(self, *args: str) -> Finished:
        ctx, limit = self._repository.ctx, self._repository.timeout_seconds
        ctx.restart_wait()
        try:
            # The limit is not cut to the caller's wait, which would end a slow push every time.
            return processes.run(
                ["git", *OPTIONS, *args],
                cwd=self._repository.path,
                env={**processes.forge_tokens(), **_NO_PROMPT, "SODA_HOME": str(ctx.project.home)},
                timeout_seconds=limit,
                record=self._record,
            )
        except Failed as error:
            if error.code != "time_limit":
                raise
            raise Failed(
                "remote_unavailable",
                f"`git {args[0]}` for {self.name} was stopped after {limit:g} s. Publish again, or "
                "raise the setting child_timeout_seconds.",
            ) from None
        finally:
            ctx.restart_wait()


def tracking_ref(remote: str, branch: str) -> str:
    return f"refs/remotes/{remote}/{branch}"


def _without_secrets(git: Finished) -> str:
    """A remote's address may hold a token, and an error's message is kept in the journal."""
    redact = Redactor(os.environ.items()).redact
    return Finished(git.status, b"", redact(git.stdout + git.stderr)).error_text
