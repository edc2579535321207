"""Notifications, sent through Apprise to a real HTTP server on loopback."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from soda_state import commands as c
from soda_state.fleet.notifications import Notifier
from tests.support import cli, json_lines, project_of, refused, wait_until
from tests.upkeep.support import sql

SECRET = "s3cret-path"


class Inbox(ThreadingHTTPServer):
    """It takes the posts of Apprise's `json://` service."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.status = [], 200
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}?rto=60&cto=60"

    def texts(self):
        return [message["message"] for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    inboxes = []

    def new_inbox():
        inboxes.append(Inbox())
        threading.Thread(target=inboxes[-1].serve_forever, args=[0.02], daemon=True).start()
        return inboxes[-1]

    yield new_inbox
    for inbox in inboxes:
        inbox.shutdown()
        inbox.server_close()


@pytest.fixture
def inbox(new_inbox):
    return new_inbox()


def ask(soda, text):
    return soda.call(c.SendMessage(text, "human"), actor="ann")


def test_each_item_is_sent_once_by_two_fleets_and_across_a_restart(client, inbox, repo):
    ask(client, "Which port?")
    fleets = [Notifier(inbox.url) for _ in range(2)]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda fleet: fleet.send_attention(client), fleets)) == [[], []]
    ask(client, "Which host?")
    Notifier(inbox.url).send_attention(client)
    assert inbox.texts() == [item.as_text() for item in client.call(c.ListAttention()).items]
    assert {message["title"] for message in inbox.messages} == {f"{repo.name} needs you"}


def test_an_item_that_ends_is_forgotten_and_is_sent_if_it_comes_back(client, inbox, repo):
    client.call(c.AppendMemory("The database now exists."))
    for _ in range(2):
        notice = "INSERT INTO notices VALUES ('target_failing', 'main', NULL, 'It fails.', '')"
        sql(project_of(repo).database, notice)
        Notifier(inbox.url).send_attention(client)
        client.call(c.DismissAttention("target_failing"))
        Notifier(inbox.url).send_attention(client)
    assert len(inbox.messages) == 2


def test_a_service_that_fails_is_tried_again_and_the_others_are_not(client, new_inbox):
    good, bad = new_inbox(), new_inbox()
    notifier = Notifier(f"{bad.url} {good.url}")
    ask(client, "Which port?")
    bad.status = 500
    assert notifier.send_attention(client) == ["JSON"]
    assert (len(good.messages), len(bad.messages)) == (1, 0)
    bad.status = 200
    assert notifier.send_attention(client) == []
    assert (len(good.messages), len(bad.messages)) == (1, 1)


def test_an_end_is_sent_again_only_after_more_work(client, inbox):
    client.call(c.CreateTask("Parse"))
    for text in ("First", "Repeated"):
        Notifier(inbox.url).send_end(client, text)
    client.call(c.BeginTask(), actor="ann")
    Notifier(inbox.url).send_end(client, "After more work")
    assert inbox.texts() == ["First", "After more work"]


def test_a_message_is_cut_to_what_its_service_takes(client, inbox):
    Notifier(inbox.url).send_end(client, "x" * 50_000)
    assert inbox.texts() == ["x" * 32_768]


def test_secrets_are_neither_sent_nor_stored(client, inbox, repo, monkeypatch):
    monkeypatch.setenv("SODA_NOTIFY_URL", inbox.url)
    monkeypatch.setenv("OUR_API_KEY", "a-dummy-key")
    notifier = Notifier.from_environment()
    assert "SODA_NOTIFY_URL" not in os.environ
    ask(client, "Is a-dummy-key \x1b[2Jright?")
    notifier.send_attention(client)
    assert r"Is [redacted] \x1b[2Jright?" in inbox.texts()[0]
    stored = [path for path in project_of(repo).folder.rglob("*") if path.is_file()]
    assert [path for path in stored if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "url", [SECRET, f"nosuch://{SECRET}", "json://", f"json://127.0.0.1/ nosuch://{SECRET}"]
)
def test_a_bad_url_is_refused_without_being_repeated(url, capfd):
    with refused("invalid", "SODA_NOTIFY_URL") as caught:
        Notifier(url)
    assert SECRET not in caught.value.message + "".join(capfd.readouterr())


def test_apprise_is_needed_only_with_a_url(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.setenv("SODA_NOTIFY_URL", " ")
    assert Notifier.from_environment() is None
    monkeypatch.setenv("SODA_NOTIFY_URL", "json://127.0.0.1/")
    with refused("extra_missing", "notify"):
        Notifier.from_environment()


@pytest.fixture
def task(client):
    client.call(c.ChangeSetting("check_command", 'test -z "$SODA_NOTIFY_URL"'))
    return client.call(c.CreateTask("Parse"))


def test_a_question_and_the_end_are_sent_once_across_a_restart(client, task, repo, inbox):
    client.call(c.SendMessage("Which port?", "human"), actor="ann")
    env = {"SODA_NOTIFY_URL": inbox.url}
    for _ in range(2):
        done = cli(repo, "fleet", "--", "sh", "-c", "env; touch a", env=env, fresh=True)
        assert json_lines(done.stderr) and SECRET not in done.stdout + done.stderr
    question, end = inbox.texts()
    assert "ann asks: Which port?" in question
    assert (
        end.startswith("All tasks are done.") and ": 1. Still open: 0. Needing a person: 1." in end
    )
    (output,) = client.call(c.ListOutputs()).outputs
    printed = client.call(c.ShowOutput(output.id)).content
    assert "SODA_TASK_ID" in printed and "SODA_NOTIFY_URL" not in printed


def test_a_review_is_sent_only_if_no_slot_will_take_it(crew, inbox):
    """Both slots are busy with reviews until a message is out, and a third review waits."""
    crew.set(require_review=True)
    for actor, path in (("ann", "a"), ("bob", "b"), ("cy", "c"), ("di", "soda.toml")):
        begun = crew.call(c.BeginTask(crew.task("await sent")), actor=actor)
        Path(begun.path, path).touch()
        crew.call(c.RequestReview(), actor=actor)
    crew.env["SODA_NOTIFY_URL"] = inbox.url
    fleet = crew.start("-n", 2, "--", crew.agent)
    wait_until(lambda: "Only a person" in "".join(inbox.texts()), "the person's review")
    crew.signal("sent")
    assert fleet.join() == 1
    review, end = inbox.texts()
    assert "di awaits review" in review and ": 3. Still open: 1." in end


def test_a_review_that_the_fleet_leaves_is_sent_as_it_ends(crew, inbox):
    crew.set(require_review=True)
    begun = crew.call(c.BeginTask(crew.task("exit 77")), actor="ann")
    Path(begun.path, "a").touch()
    crew.call(c.RequestReview(), actor="ann")
    crew.run(env={"SODA_NOTIFY_URL": inbox.url}, status=1)
    assert "ann awaits review" in inbox.texts()[0]


def test_a_service_that_refuses_stops_no_work(task, repo, inbox):
    inbox.status = 500
    done = cli(repo, "fleet", "--", "touch", "a", env={"SODA_NOTIFY_URL": inbox.url}, fresh=True)
    assert "notify.failed" in done.stderr and SECRET not in done.stderr


def test_a_bad_url_is_refused_before_anything_starts(client, task, repo):
    env = {"SODA_NOTIFY_URL": f"nosuch://{SECRET}"}
    done = cli(repo, "fleet", "--", "touch", "a", env=env, status=1)
    assert "SODA_NOTIFY_URL" in done.stderr and SECRET not in done.stderr
    assert client.call(c.ListRuns()).runs == []
