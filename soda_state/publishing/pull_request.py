"""A published branch's one pull request.

Nothing of it is remembered here. Each publish asks the forge, so one that was cut short, or a pull
request that a person opened, is found and brought up to date.
"""

from soda_state.commands.forges import AddForgeTasks
from soda_state.forges.base import Forge, PullRequest
from soda_state.forges.text import one_line
from soda_state.git.runner import CallerRunner
from soda_state.publishing.description import describe, described_commit, merged_into
from soda_state.publishing.destination import Destination
from soda_state.publishing.feedback import Feedback
from soda_state.system import faults


class PullRequestOf:
    def __init__(self, repository: CallerRunner, forge: Forge, destination: Destination) -> None:
        self._repository, self._forge, self._destination = repository, forge, destination
        repository.ctx.report("Looking for the pull request")
        self._pull = forge.find_pull_request(destination.branch, destination.base)
        self._earlier = described_commit(self._pull.text) if self._pull else None

    def merge_of(self, commit: str) -> str | None:
        """The commit that the forge made, if it was merged while it described `commit`."""
        pull = self._pull
        return (
            pull.merge_commit_sha if pull and pull.merged_at and self._earlier == commit else None
        )

    def update(self, commit: str) -> str:
        """Open it, or describe `commit` in it, and give its URL."""
        pull, (_, base, branch, _) = self._pull, self._destination
        if pull and not pull.is_open and self._stays_closed(pull, commit):
            return pull.html_url
        ours = describe(self._repository, self._destination, commit, self._forge.issues_url)
        faults.point("pull_request.described")
        if not (pull and pull.is_open):
            pull = self._forge.open_pull_request(branch, base, one_line(f"Merge {branch}"), ours)
            faults.point("pull_request.opened")
        elif (body := merged_into(pull.text, ours)) != pull.text:
            pull = self._forge.describe(pull, body)
            faults.point("pull_request.updated")
        self._pull = pull
        return pull.html_url

    def take_feedback(self, commit: str) -> list[str]:
        """Make tasks of what is new on it, and give their ids."""
        if not (self._pull and self._pull.is_open):
            return []
        tasks = Feedback(self._repository, self._forge, self._pull).new_tasks(commit, self._earlier)
        faults.point("pull_request.feedback_read")
        self._repository.ctx.restart_wait()
        ids = self._repository.ctx.call(AddForgeTasks(tasks)).ids if tasks else []
        faults.point("pull_request.feedback_added")
        return ids

    def _stays_closed(self, pull: PullRequest, commit: str) -> bool:
        """Work after a merge gets a new pull request. Work that a person turned down does not."""
        held = self._earlier and self._repository.find_commit(self._earlier)
        if pull.merged_at or not held or not self._repository.is_ancestor(held, commit):
            return held == commit
        self._repository.ctx.warn(f"{pull.html_url} was closed. Reopen it to have it updated.")
        return True
