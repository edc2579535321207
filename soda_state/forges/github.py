"""GitHub, and GitHub Enterprise Server."""

import os
import string
from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import quote

from msgspec import Struct

from soda_state.forges.api import Api, Token
from soda_state.forges.base import Failure, Forge, Issue, PullRequest, Remark, Review, User

T = TypeVar("T")


class _Status(Struct):
    state: str
    context: str
    description: str | None
    target_url: str | None


class _Statuses(Struct):
    statuses: list[_Status]


class _Output(Struct):
    title: str | None
    summary: str | None


class _CheckRun(Struct):
    name: str
    conclusion: str | None
    html_url: str | None
    output: _Output


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _Comment(Struct):
    id: int
    pull_request_review_id: int | None
    user: User | None
    body: str
    path: str
    diff_hunk: str


class GitHub(Forge):
    def __init__(self, api: Api, name: str, token: Token | None) -> None:
        api.headers |= {"Accept": "application/vnd.github+json"}
        api.headers |= {"X-GitHub-Api-Version": "2022-11-28"}
        if token:  # The client would put a value that it cannot send into its error.
            secret = quote(os.fsencode(token.secret), safe=string.punctuation)
            api.headers["Authorization"] = f"Bearer {secret}"
        super().__init__(api, name)

    def failures(self, commit: str) -> Iterator[Failure]:
        for statuses in self._pages(f"commits/{commit}/status", _Statuses):
            for status in statuses.statuses:
                if status.state in ("failure", "error"):
                    yield Failure(status.context, status.description or "", status.target_url)
        for runs in self._pages(f"commits/{commit}/check-runs", _CheckRuns, filter="latest"):
            for run in runs.check_runs:
                if run.conclusion in ("failure", "timed_out"):
                    text = "\n".join(filter(None, (run.output.title, run.output.summary)))
                    yield Failure(run.name, text, run.html_url)

    def remarks(self, pull: PullRequest) -> Iterator[Remark]:
        standing = set()
        for review in chain(*self._pages(f"pulls/{pull.number}/reviews", list[Review])):
            if review.state not in ("PENDING", "DISMISSED"):
                standing.add(review.id)
            if review.state in ("COMMENTED", "CHANGES_REQUESTED"):
                yield Remark(f"review {review.id}", review.user, review.body)
        for one in chain(*self._pages(f"pulls/{pull.number}/comments", list[_Comment])):
            if one.pull_request_review_id in standing:
                yield Remark(f"comment {one.id}", one.user, one.body, one.path, one.diff_hunk)

    def _issues(self, label: str) -> Iterator[Issue]:
        return chain.from_iterable(self._pages("issues", list[Issue], state="open", labels=label))

    def _pull_requests(self, branch: str, base: str) -> Iterator[PullRequest]:
        head = f"{self.repository.full_name.partition('/')[0]}:{branch}"
        return chain(*self._pages("pulls", list[PullRequest], state="all", head=head, base=base))

    def _pages(self, path: str, shape: type[T], **query: Any) -> Iterator[T]:
        return self.api.linked_pages(f"{self.path}/{path}", shape, **query, per_page=100)
