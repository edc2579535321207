"""Signing in, and staying live: through a hang, a restart and a reverse proxy."""

import signal
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from soda_state import commands as c
from tests.support import wait_until
from tests.web.page.support import button, open_live, panel, program
from tests.web.support import INPUT_TOKEN, TOKEN, TOKENS, url_of

pytestmark = pytest.mark.slow

# As docs/web.md has it, with buffering left on and compression turned on.
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; gzip on; gzip_types *; gzip_proxied any;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port};
        location /soda/ {{ proxy_pass {url}/; proxy_set_header Host $http_host; }}
    }}
}}
"""


@pytest.fixture
def proxy(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, url=url_of(server)))
    argv = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(argv) as nginx:
        try:
            wait_until((tmp_path / "nginx.pid").exists, "nginx to listen")
            yield f"http://127.0.0.1:{port}/soda"
        finally:
            nginx.kill()


def test_it_asks_for_the_full_token_and_remembers_it(server, tab):
    tab.goto(url_of(server))
    for token, reply in [("wrong", "That is not the token"), (INPUT_TOKEN, "can only add input")]:
        tab.get_by_label("Token").fill(token)
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text(reply)
    tab.get_by_label("Token").fill(TOKEN)
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("No project yet")).to_be_visible()
    tab.reload()
    button(tab, "Sign out").click()
    expect(tab.get_by_label("Token")).to_be_focused()
    assert tab.evaluate("localStorage.length") == 0


def test_it_is_live_under_a_path_of_nginx(tab, client, proxy):
    page = open_live(tab, proxy, client)
    for note in ("First", "Second"):
        client.call(c.AppendMemory(note))
        expect(panel(page, "Memory")).to_contain_text(note)
    page.get_by_label("Message").fill("Through the proxy")
    button(page, "Comment").click()
    expect(panel(page, "Input").locator("li")).to_contain_text("Through the proxy")


def test_it_says_when_the_server_hangs_or_dies_and_catches_up(tab, client, start):
    first = start("web", "--port=0", env=TOKENS)
    page = open_live(tab, url_of(first), client)
    expect(panel(page, "Memory")).to_contain_text("Nothing remembered")

    def interrupt(stop, resume, note):
        stop()
        expect(page.locator("#connection")).to_contain_text("Reconnecting")
        resume(note)
        expect(panel(page, "Memory")).to_contain_text(note)
        expect(page.locator("#connection")).to_have_text("Live")

    def wake(note):
        first.process.send_signal(signal.SIGCONT)
        client.call(c.AppendMemory(note))

    def restart(note):
        client.call(c.AppendMemory(note))
        start("web", "--port", url_of(first).rpartition(":")[2], env=TOKENS)

    interrupt(lambda: first.process.send_signal(signal.SIGSTOP), wake, "After the hang")
    interrupt(first.kill, restart, "While it was away")
