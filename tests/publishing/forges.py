"""Fixtures: a project whose origin is on a real Gitea."""

import pytest

from tests.publishing import gitea as server
from tests.support import git


@pytest.fixture(scope="session")
def gitea():
    with server.running() as running:
        yield running


@pytest.fixture
def hosted(request, gitea, repo, tmp_path, monkeypatch):
    """Git and the API both have the bot's token from git's credential helper."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    repository = gitea.new_repository(in_organization=getattr(request, "param", False))
    # Trace names a project after its first remote, and its double knows no hosted one.
    git(repo, "remote", "add", "backup", str(repo))
    repository.receive(repo)
    (tmp_path / "credentials").write_text(gitea.url.replace("//", f"//bot:{gitea.tokens['bot']}@"))
    git(repo, "config", "credential.helper", f"store --file={tmp_path / 'credentials'}")
    git(repo, "fetch", "--quiet", "origin")
    git(repo, "branch", "--quiet", "--set-upstream-to=origin/main")
    return repository
