"""Gitea, and its fork Forgejo."""

import os
from base64 import b64encode
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, TypeVar

from msgspec import Struct

from soda_state.errors import Failed
from soda_state.forges.api import Api, Token
from soda_state.forges.base import Failure, Forge, Issue, PullRequest, Remark, Review, User

T = TypeVar("T")

_PAGE_SIZE = 50


class _Status(Struct):
    status: str
    context: str
    description: str
    target_url: str


class _Statuses(Struct):
    statuses: list[_Status] | None


class _Review(Review):
    dismissed: bool
    comments_count: int


class _Comment(Struct):
    id: int
    user: User | None
    resolver: User | None
    body: str
    path: str
    diff_hunk: str


class _Team(Struct):
    units_map: dict[str, str] | None


class Gitea(Forge):
    def __init__(self, api: Api, name: str, token: Token | None) -> None:
        if token:  # This form also takes the password that a credential helper may hold.
            pair = os.fsencode(f"{token.user}:{token.secret}")
            api.headers["Authorization"] = f"Basic {b64encode(pair).decode()}"
        super().__init__(api, name)

    def may_write(self, user: User) -> bool:
        """Only the repository's administrators may ask for another's permission."""
        try:
            return super().may_write(user)
        except Failed as error:
            if error.code != "forbidden" or self._has_team_of_readers:
                raise
        return user in self.api.get(f"{self.path}/assignees", list[User])

    @cached_property
    def _has_team_of_readers(self) -> bool:
        """Its members can be assigned issues, which otherwise only writers can."""
        try:
            teams = self.api.get(f"{self.path}/teams", list[_Team])
        except Failed as error:
            if error.details.get("status") == 405:  # A person owns the repository.
                return False
            raise
        rights = ((team.units_map or {}).get("repo.code") for team in teams)
        return any(right not in ("write", "admin", "owner") for right in rights)

    def failures(self, commit: str) -> Iterator[Failure]:
        path = f"{self.path}/commits/{commit}/status"
        for page in self.api.numbered_pages(path, _Statuses, limit=_PAGE_SIZE):
            if not page.statuses:
                return
            for status in page.statuses:
                if status.status in ("failure", "error"):
                    yield Failure(status.context, status.description, status.target_url)

    def remarks(self, pull: PullRequest) -> Iterator[Remark]:
        reviews = f"pulls/{pull.number}/reviews"
        for review in self._list(reviews, list[_Review]):
            if review.dismissed or review.state == "PENDING":
                continue
            if review.state in ("COMMENT", "REQUEST_CHANGES"):
                yield Remark(f"review {review.id}", review.user, review.body)
            path = f"{self.path}/{reviews}/{review.id}/comments"
            for one in self.api.get(path, list[_Comment]) if review.comments_count else ():
                if one.resolver is None:
                    yield Remark(f"comment {one.id}", one.user, one.body, one.path, one.diff_hunk)

    def _issues(self, label: str) -> Iterator[Issue]:
        return self._list("issues", list[Issue], state="open", type="issues", labels=label)

    def _pull_requests(self, branch: str, base: str) -> Iterator[PullRequest]:
        """Gitea cannot filter by branch, so of the closed ones only the latest are read."""
        query = {"state": "closed", "sort": "recentupdate", "limit": _PAGE_SIZE}
        pulls = [*self._list("pulls", list[PullRequest], state="open")]
        pulls += self.api.get(f"{self.path}/pulls", list[PullRequest], **query)
        return (pull for pull in pulls if pull.head.label == branch)

    def _list(self, path: str, shape: type[list[T]], **query: Any) -> Iterator[T]:
        pages = self.api.numbered_pages(f"{self.path}/{path}", shape, **query, limit=_PAGE_SIZE)
        return chain.from_iterable(takewhile(bool, pages))
