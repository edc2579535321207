"""What a forge's bad days and bad answers lead to, and where a token may go."""

import shutil
import sys
import threading
from contextlib import ExitStack
from itertools import repeat

import pytest

from soda_state.commands import ImportTasks
from soda_state.forges import api as module
from soda_state.forges.api import Api, Token, new_client
from soda_state.forges.remotes import Address, address_of, token_for
from soda_state.git.checkout import Checkout
from tests.publishing.stub import serving
from tests.relay.servers import free_port
from tests.support import cli, git, refused

SECRET = "the-secret-token"
FINE = (200, {}, [1])


@pytest.fixture
def pauses(monkeypatch):
    """The waits that were asked for, none of which is really made."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return []


@pytest.fixture
def forge(pauses):
    """Starts a server that gives these answers in turn, and the last from then on."""
    with ExitStack() as stack:

        def forge(*answers):
            left = iter(answers)
            server = stack.enter_context(serving(lambda request: next(left, answers[-1])))
            client = stack.enter_context(new_client())
            api = Api(client, pauses.append, server.url, Token(SECRET, "A_VARIABLE"))
            api.headers["Authorization"] = f"Bearer {SECRET}"
            return api, server

        yield forge


def test_a_bad_setting_of_the_client_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
    with refused("remote_unavailable", "SSL_CERT_FILE"):
        new_client()


def test_a_read_outlasts_a_short_outage(forge, pauses):
    api, _ = forge((502, {}, b"<html>"), (503, {}, b""), FINE)
    assert api.get("list", list[int]) == [1]
    assert pauses == [1, 3]


def test_a_server_that_stays_down_is_named(forge, pauses):
    with new_client() as client, refused("remote_unavailable", "127.0.0.1.*ConnectError"):
        Api(client, pauses.append, f"http://127.0.0.1:{free_port()}").get("list", list)
    assert pauses == [1, 3]


def test_a_post_that_may_have_worked_is_not_repeated(forge):
    api, server = forge((502, {}, b""), FINE)
    with refused("remote_unavailable", "502"):
        api.send("POST", "pulls", list, title="One")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        ((429, {"Retry-After": "7"}, b""), 7),
        ((403, {"Retry-After": "7"}, b""), 7),
        ((403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, b""), 1),
        ((403, {}, {"message": "You have exceeded a secondary rate limit."}), 60),
        ((429, {"Retry-After": "soon"}, b""), 60),
    ],
)
def test_a_short_rate_limit_is_waited_out(forge, pauses, answer, seconds):
    api, _ = forge(answer, FINE)
    assert api.send("POST", "pulls", list[int], title="One") == [1]
    assert pauses == [seconds]


@pytest.mark.parametrize(("seconds", "waits"), [(3600, []), (5, [5, 5])])
def test_a_long_rate_limit_is_an_error(forge, pauses, seconds, waits):
    api, _ = forge((429, {"Retry-After": str(seconds)}, b""))
    with refused("rate_limited", f"{seconds} s") as caught:
        api.get("list", list)
    assert (caught.value.details, pauses) == ({"retry_after_seconds": seconds}, waits)


def test_silence_and_a_trickle_both_meet_the_time_limit(forge, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(module, "RETRY_SECONDS", ())
    is_over = threading.Event()

    def drops(seconds):
        while not is_over.wait(seconds):
            yield b" "

    for seconds in (None, 0.01):
        with refused("remote_unavailable", "Timeout"):
            forge((200, {}, drops(seconds)))[0].get("list", list)
    is_over.set()


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        ((401, {}, {"message": f"Bad token {SECRET}"}), "unauthorized", r"A_VARIABLE.*\[redacted"),
        ((403, {"X-RateLimit-Remaining": "9"}, {"message": "No\x1b[2J"}), "forbidden", r"No\\x1b"),
        ((422, {}, {"message": "Failed", "errors": ["No commits"]}), "forge_refused", "No commits"),
        ((200, {}, b"<html>Sign in"), "forge_refused", "not its API's"),
        ((200, {}, ["text"]), "forge_refused", "Expected `int`"),
        ((200, {}, repeat(b" " * 2**20)), "too_large", "32 MiB"),
        ((301, {"Location": "/list"}, b""), "forge_refused", "redirects"),
        ((301, {"Location": "http://127.0.0.1:x/"}, b""), "remote_unavailable", "Invalid"),
    ],
)
def test_a_bad_answer_is_a_clear_error(forge, answer, code, words):
    with refused(code, words) as caught:
        forge(answer)[0].get("list", list[int])
    assert SECRET not in repr(caught.value)


def test_a_redirect_is_followed_only_on_the_same_server(forge):
    _, other = forge(FINE)
    api, own = forge(
        (301, {"Location": "/renamed"}, b""), FINE, (307, {"Location": other.url}, b"")
    )
    assert api.get("list", list[int]) == [1]
    assert (own.requests[1].path, own.requests[1].headers["Authorization"]) == (
        "/renamed",
        f"Bearer {SECRET}",
    )
    with refused("forge_refused", "not followed"):
        api.get("list", list)
    assert other.requests == []


def test_a_redirect_does_not_turn_a_write_into_a_read(forge):
    with refused("forge_refused", "not followed"):
        forge((301, {"Location": "/renamed"}, b""), FINE)[0].send("POST", "pulls", list, title="A")


def test_a_link_to_the_next_page_cannot_lead_elsewhere(forge):
    _, other = forge(FINE)
    api, own = forge((200, {"Link": f'<{other.url}/x?after=b>; rel="next"'}, [0]), FINE)
    assert list(api.linked_pages("list", list[int])) == [[0], [1]]
    assert (own.requests[1].path, own.requests[1].query) == ("/list", {"after": "b"})
    assert other.requests == []


def test_pages_without_end_are_refused(forge, monkeypatch):
    monkeypatch.setattr(module, "MAX_PAGES", 3)
    api, _ = forge((200, {"Link": '</list?page=1>; rel="next"'}, [1]))
    for pages in (api.linked_pages, api.numbered_pages):
        with refused("too_large", "3 pages"):
            list(pages("list", list))


def test_an_unknown_server_is_sent_no_token(forge, soda, repo, monkeypatch):
    _, server = forge((404, {}, b"<html>"))
    git(repo, "remote", "add", "origin", server.url.replace("//", f"//me:{SECRET}@") + "/a/b.git")
    monkeypatch.setenv("SODA_FORGE_URL", server.url)
    monkeypatch.setenv("SODA_FORGE_TOKEN", SECRET)
    with refused("unsupported"):
        soda.call(ImportTasks(label="fleet"))
    assert [request.headers["Authorization"] for request in server.requests] == [None, None]


def test_a_person_is_told_of_a_wait(forge, repo):
    _, server = forge((429, {"Retry-After": "1"}, b""), (404, {}, b""))
    git(repo, "remote", "add", "origin", f"{server.url}/a/b.git")
    said = cli(repo, "tracker", "import", "--label", "fleet", status=1).stderr
    assert "Waiting 1 s" in said and "origin is not on GitHub" in said


def test_the_missing_extra_is_named(soda, repo, monkeypatch):
    git(repo, "remote", "add", "origin", f"http://127.0.0.1:{free_port()}/a/b.git")
    monkeypatch.delitem(sys.modules, "soda_state.forges.api")
    monkeypatch.setitem(sys.modules, "httpx", None)
    with refused("extra_missing", "`forge` extra"):
        soda.call(ImportTasks(label="fleet"))


@pytest.fixture
def checkout(repo, tmp_path, monkeypatch):
    """Enough of a checkout to run git and an `ssh` with settings of our own. Nothing connects."""
    (tmp_path / "ssh.conf").write_text("Host work\n  HostName github.com\n")
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F "$0.conf" "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    checkout = Checkout.__new__(Checkout)
    checkout.ctx, checkout.path, checkout.timeout_seconds = None, repo, 60
    return checkout


GITHUB, OWN = Address("https://github.com", "a/b"), Address("https://own.test:3000/git", "a/b")


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://github.com/a/b.git", GITHUB),
        ("https://me:secret@GitHub.com:443/a/b/", GITHUB),
        ("git@github.com:a/b.git", GITHUB),
        ("ssh://git@ssh.github.com:443/a/b", GITHUB),
        ("work:a/b.git", GITHUB),
        ("https://github.com@other.test/a/b", Address("https://other.test", "a/b")),
        ("https://own.test:3000/git/a/b.git", OWN),
        ("ssh://git@own.test:2222/a/b.git", OWN),
        ("git@other.test:a/b.git", Address("https://other.test", "a/b", is_guess=True)),
        ("git@other.test:/srv/git/b.git", None),
        ("https://other.test/b.git", None),
        ("https://other.test:port/a/b", None),
        ("/srv/a:b/c.git", None),
        ("file:///a/b", None),
        ("helper::a/b", None),
    ],
)
def test_the_forges_address_follows_from_the_remotes(checkout, monkeypatch, url, address):
    monkeypatch.setenv("SODA_FORGE_URL", "own.test:3000/git/")
    assert address_of(checkout, url) == address


def test_each_token_is_for_one_server(checkout, monkeypatch):
    def secret(server):
        token = token_for(checkout, Address(server, "a/b"), f"{server}/a/b")
        return token and token.secret

    monkeypatch.setenv("GITHUB_TOKEN", "githubs\r\n")
    monkeypatch.setenv("SODA_FORGE_TOKEN", "own")
    assert (secret(GITHUB.server), secret(OWN.server)) == ("githubs", None)
    monkeypatch.setenv("SODA_FORGE_URL", OWN.server)
    assert (secret(GITHUB.server), secret(OWN.server)) == ("githubs", "own")
    for other in ("http://github.com", "https://github.com.test", "https://own.test/git"):
        assert secret(other) is None
