"""What we need of a forge. Gitea's API follows GitHub's, so the two share most of their shapes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct

if TYPE_CHECKING:
    from soda_state.forges.api import Api


class User(Struct, frozen=True):
    login: str


class Repository(Struct):
    full_name: str
    html_url: str


class Label(Struct):
    name: str = ""


class Issue(Struct):
    number: int
    title: str
    labels: list[Label | str]
    body: str | None = None
    pull_request: dict[str, Any] | None = None


class Branch(Struct):
    label: str | None
    ref: str
    repo: Repository | None


class PullRequest(Struct):
    number: int
    html_url: str
    state: str
    body: str | None
    merged_at: str | None
    head: Branch
    base: Branch
    merge_commit_sha: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    @property
    def text(self) -> str:
        """A browser saves the body with other line endings."""
        return (self.body or "").replace("\r\n", "\n")


class Review(Struct):
    id: int
    user: User | None
    body: str
    state: str


class Permission(Struct):
    permission: str


class Failure(NamedTuple):
    """A failed status or check of a commit."""

    name: str
    text: str
    url: str | None


class Remark(NamedTuple):
    """A review's own text, or one of its comments on the code. `key` is unique in a repository."""

    key: str
    author: User | None
    text: str
    path: str | None = None
    diff: str = ""


class Forge(ABC):
    """One repository on a forge."""

    def __init__(self, api: "Api", name: str) -> None:
        self.api = api
        # The forge's own spelling of the name holds after a rename, and in any case of letters.
        self.repository = api.get(f"repos/{quote(name)}", Repository)
        self.path = f"repos/{quote(self.repository.full_name)}"
        self.issues_url = f"{self.repository.html_url}/issues/"

    def open_issues(self, label: str) -> Iterator[Issue]:
        """The label is checked here too, as Gitea lists every issue for one that it lacks."""
        for issue in self._issues(label):
            names = (one if isinstance(one, str) else one.name for one in issue.labels)
            if issue.pull_request is None and label.casefold() in map(str.casefold, names):
                yield issue

    def find_pull_request(self, branch: str, base: str) -> PullRequest | None:
        """The open one, or else the latest. A fork's branch of the same name does not count."""
        own = [
            pull
            for pull in self._pull_requests(branch, base)
            if pull.base.ref == base and pull.head.repo == self.repository
        ]
        return max(own, key=lambda pull: (pull.is_open, pull.number), default=None)

    def open_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        return self.api.send("POST", f"{self.path}/pulls", PullRequest, **fields)

    def describe(self, pull: PullRequest, body: str) -> PullRequest:
        return self.api.send("PATCH", f"{self.path}/pulls/{pull.number}", PullRequest, body=body)

    def may_write(self, user: User) -> bool:
        """Raises `forbidden` where the token may not find out."""
        path = f"{self.path}/collaborators/{quote(user.login, safe='')}/permission"
        return self.api.get(path, Permission).permission in ("write", "admin", "owner")

    @abstractmethod
    def failures(self, commit: str) -> Iterator[Failure]:
        """Only the latest result of each status or check counts."""

    @abstractmethod
    def remarks(self, pull: PullRequest) -> Iterator[Remark]:
        """From the reviews that are submitted and stand. An approval's own text asks nothing."""

    @abstractmethod
    def _issues(self, label: str) -> Iterator[Issue]: ...

    @abstractmethod
    def _pull_requests(self, branch: str, base: str) -> Iterator[PullRequest]: ...
