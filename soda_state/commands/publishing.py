"""Getting a run's work to the team."""

from typing import Annotated

from soda_state.commands.base import Command, Name, Query, Result, RunId, about

RemoteName = Annotated[
    Name | None, about("The git remote; by default the one last used, origin, or the only one.")
]
BaseName = Annotated[
    Name | None,
    about("The remote's branch that the work is for; by default the one last used, or its HEAD."),
]


class Publication(Result):
    """What was last pushed. `url` is its pull request, and `is_merged` says that `base` has it."""

    remote: str
    base: str
    branch: str
    commit: str
    url: str | None
    published_at: str
    run_id: str | None
    is_merged: bool = False

    def as_text(self) -> str:
        merged = f", merged into {self.base}" if self.is_merged else ""
        url = f", {self.url}" if self.url else ""
        return f"{self.commit[:12]} on {self.remote}/{self.branch}{merged}{url}"


class LastPublication(Result):
    publication: Publication | None

    def as_text(self) -> str:
        return self.publication.as_text() if self.publication else "Nothing has been published."


class Published(Result):
    """`commit` is the tip of `branch`, and `is_pushed` says that the remote has it.

    `earlier_commits` are those from before the run that go out with it, each as an id and a
    subject. `new_tasks` were made from the pull request, and `closed_tasks` were done upstream.
    `is_merged` says that `base` has all the work, which ends the run unless more is under way.
    `pull_command` then brings that work into your own copy of `base`, unless it is there.
    """

    branch: str
    commit: str
    url: str | None
    remote: str
    base: str
    is_pushed: bool = False
    is_merged: bool = False
    earlier_commits: list[str] = []
    new_tasks: list[str] = []
    closed_tasks: list[str] = []
    is_run_done: bool = False
    pull_command: str | None = None

    def as_text(self) -> str:
        if self.is_merged:
            end = ", so the run is done" if self.is_run_done else ""
            pull = f" Get it with `{self.pull_command}`." if self.pull_command else ""
            first = f"{self.branch} has been merged into {self.base}{end}.{pull}"
        elif self.is_pushed:
            first = f"{self.remote} has {self.branch} at {self.commit[:12]}."
        else:
            first = f"{self.branch} has all of {self.remote}/{self.base}. Nothing was pushed."
        lists = {"New tasks": self.new_tasks, "Done upstream": self.closed_tasks}
        lines = [f"{name}: {', '.join(ids)}" for name, ids in lists.items() if ids]
        if self.earlier_commits:
            verb = "went" if self.is_pushed else "would go"
            lines.append(f"These unpushed commits from before the run {verb} out with it:")
            lines += [f"  {commit}" for commit in self.earlier_commits]
        return "\n".join(filter(None, [first, self.url, *lines]))


class MergedUpstream(Result):
    closed_tasks: list[str]


class PublishRun(Command[Published]):
    """Merge what is new on the remote, check that, and push the target. Nothing is forced."""

    kind = "run.publish"
    positional = ("remote",)
    origin = ("author", "environment", "tracker")
    prepared = needs_caller = local_only = True

    remote: RemoteName = None
    base: BaseName = None
    pull_request: Annotated[bool, about("Open or update a pull request, on a known forge.")] = True
    push: Annotated[bool, about("Without this, only bring in what is new on the remote.")] = True
    run_id: Annotated[Name | None, about("Refuse unless this is the current run.")] = None

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return check_timeout_seconds


class MergeUpstream(Command[MergedUpstream]):
    """Land a commit that was fetched. This is a step of `run.publish`."""

    kind = "run.merge_upstream"
    origin = PublishRun.origin
    prepared = needs_caller = local_only = internal = True

    target: Name
    name: Name
    commit: Name

    def extra_seconds(self, check_timeout_seconds: float) -> float:
        return check_timeout_seconds


class ShowPublication(Query[LastPublication]):
    """Read what a run last published. With no current run, it is the last of any."""

    kind = "run.publication"
    positional = ("run_id",)

    run_id: RunId = None
