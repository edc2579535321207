"""A real Gitea on loopback, with the people who use it."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx

from tests.relay.servers import free_port, program
from tests.support import git, wait_until

PASSWORD = "correct-horse-battery"
# The owner makes each repository. The bot and the writer may write to it, and the reader may not.
PEOPLE = ("owner", "bot", "writer", "reader")

# Lists have two items a page, so that every test meets paged answers.
_SETTINGS = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, url, tokens):
        self.url, self.tokens, self._numbers = url, tokens, count(1)
        self.http = httpx.Client(base_url=f"{url}/api/v1/", timeout=60, trust_env=False)

    def ask(self, who, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[who]}"}
        return self.http.request(method, path, json=body or None, headers=headers)

    def call(self, who, method, path, **body):
        answer = self.ask(who, method, path, **body)
        assert answer.is_success, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def new_repository(self, in_organization=False):
        name, place = f"demo{next(self._numbers)}", "user"
        if in_organization:
            self.call("owner", "POST", "orgs", username=f"{name}-org")
            place = f"orgs/{name}-org"
        made = self.call("owner", "POST", f"{place}/repos", name=name, private=True)
        repository = Repository(self, made["full_name"])
        for who, permission in (("bot", "write"), ("writer", "write"), ("reader", "read")):
            repository.call("owner", "PUT", f"collaborators/{who}", permission=permission)
        return repository


class Repository:
    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, f"{server.url}/{name}.git"

    def url_for(self, who):
        return self.url.replace("://", f"://{who}:{self.server.tokens[who]}@")

    def call(self, who, method, path, **body):
        return self.server.call(who, method, f"repos/{self.name}/{path}", **body)

    def get(self, path):
        return self.call("owner", "GET", path)

    def receive(self, repo):
        """Make this the origin of `repo`. Gitea takes a moment to notice a first push."""
        git(repo, "push", "--quiet", self.url_for("owner"), "main")
        git(repo, "remote", "add", "origin", self.url)
        wait_until(lambda: not self.server.call("owner", "GET", f"repos/{self.name}")["empty"])

    def label(self, name):
        return self.call("owner", "POST", "labels", name=name, color="#00aabb")["id"]

    def issue(self, title, body="", labels=()):
        """The reader files it, and the owner labels it."""
        number = self.call("reader", "POST", "issues", title=title, body=body)["number"]
        if labels:
            self.call("owner", "POST", f"issues/{number}/labels", labels=labels)
        return number

    def status(self, commit, state, context="ci", **more):
        self.call("owner", "POST", f"statuses/{commit}", state=state, context=context, **more)

    def review(self, who, number, body="", event="COMMENT", **comments_by_path):
        comments = [
            {"path": path, "body": text, "new_position": 1}
            for path, text in comments_by_path.items()
        ]
        path = f"pulls/{number}/reviews"
        return self.call(who, "POST", path, body=body, event=event, comments=comments)

    def try_to_merge(self, number, **more):
        path = f"repos/{self.name}/pulls/{number}/merge"
        return self.server.ask("writer", "POST", path, Do="merge", **more).is_success

    def merge(self, *args, **more):
        """Gitea answers 405 until it has worked out, in the background, that this can merge."""
        wait_until(lambda: self.try_to_merge(*args, **more), "the merge")


@contextmanager
def running():
    """Gitea refuses to be root. It gets a folder and a copy of itself that `nobody` can reach."""
    installed, port = program("gitea"), free_port()
    folder = Path(tempfile.mkdtemp(prefix="soda-gitea-", dir="/tmp"))
    gitea = shutil.copy(installed, folder)
    (folder / "custom" / "conf").mkdir(parents=True)
    (folder / "custom" / "conf" / "app.ini").write_text(_SETTINGS.format(port=port))
    user, options = pwd.getpwuid(os.getuid()), {}
    if os.getuid() == 0:
        user = pwd.getpwnam("nobody")
        options = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        for path in (folder, *folder.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": user.pw_name}
    options |= {"cwd": folder, "env": env}

    def run(*args):
        done = subprocess.run([gitea, *args], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    run("migrate")
    account = ("--username", "admin", "--password", PASSWORD, "--email", "admin@example.com")
    run("admin", "user", "create", "--admin", *account)
    process = subprocess.Popen([gitea, "web"], stdin=subprocess.DEVNULL, **options)
    try:
        server = Gitea(f"http://127.0.0.1:{port}", {})
        with server.http:
            wait_until(lambda: _answers(server), "Gitea")
            server.tokens = {who: _sign_up(server.http, who) for who in PEOPLE}
            yield server
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)  # A git of Gitea's may still be writing there.


def _answers(server):
    with suppress(httpx.TransportError):
        return server.http.get("version").is_success


def _sign_up(http, who):
    account = {"username": who, "email": f"{who}@example.com", "password": PASSWORD}
    account["must_change_password"] = False
    http.post("admin/users", json=account, auth=("admin", PASSWORD)).raise_for_status()
    # The bot has only the scopes that docs/forges.md asks for.
    scopes = ["write:repository", "read:issue"] if who == "bot" else ["all"]
    token = {"name": "tests", "scopes": scopes}
    return http.post(f"users/{who}/tokens", json=token, auth=(who, PASSWORD)).json()["sha1"]
