"""One headless Chromium for all the tests of the page."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.landing.helpers import Team
from tests.support import TIMEOUT_SECONDS, git
from tests.tasks.fixtures import tracker
from tests.web.page.support import open_live, program
from tests.web.support import TOKENS, url_of

__all__ = ["tracker"]

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="package")
def browser():
    path = program("chromium-headless-shell", "chromium", "chromium-browser")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def tab(browser):
    """Fails the test if a script throws, or breaks the content security policy."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda note: "Security Policy" in note.text and faults.append(note))
        yield tab
    assert faults == []


@pytest.fixture
def page(client, server, tab):
    return open_live(tab, url_of(server), client)


@pytest.fixture
def served_page(tracker, client, start, tab):
    """On each tracker, with a worker running. Its server is its own, so as to find `trc`."""
    worker, server = start("worker"), start("web", "--port=0", env=TOKENS)
    worker.wait_for("lane.started", project=client.project_id)
    return open_live(tab, url_of(server), client)


@pytest.fixture
def team(client, repo):
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(repo, "config", *setting)  # The shared server has a home of its own.
    return Team(client, repo)
