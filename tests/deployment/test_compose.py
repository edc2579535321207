"""compose.yaml as compose reads it, and its commands as plain processes. No engine is used."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from functools import cache
from http.client import HTTPConnection

import yaml

from soda_state import Client
from soda_state.broker.redis import Broker
from soda_state.client.remote import RemoteTransport
from soda_state.commands import AppendMemory, PendingInputs
from tests.relay.servers import PASSWORD, free_port, lacking, program, url_of
from tests.support import ROOT, wait_until

NEEDED = {"SODA_UID": "1234", "SODA_GID": "567", "SODA_REPOS": "/srv/my repos"}
TOKEN = "a-token-that-is-long-enough"


@cache
def compose_program():
    for argv in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(argv[0]):
            version = subprocess.run([*argv, "version", "--short"], capture_output=True, text=True)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                return argv
    return lacking("Docker Compose 2 or later")


def compose(*args, **variables):
    env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
    with tempfile.NamedTemporaryFile() as empty:  # In place of a developer's own .env.
        argv = [*compose_program(), "--env-file", empty.name, *args]
        return subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True)


def services(*options, **variables):
    done = compose(*options, "config", **NEEDED, **variables)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


def on_this_host(text):
    """What a container's network would make of it, kept to loopback."""
    return text.replace("$$", "$").replace("0.0.0.0", "127.0.0.1").replace("@redis:", "@127.0.0.1:")


def as_process(service, words, folder):
    return {
        "argv": [on_this_host(word) for word in words],
        "env": {name: on_this_host(value) for name, value in service["environment"].items()},
        "cwd": folder,
    }


def run(argv, env, cwd):
    return subprocess.run(argv, env={**os.environ, **env}, cwd=cwd, capture_output=True, text=True)


def is_healthy(service):
    form, *words = service["healthcheck"]["test"]
    words = ["sh", "-c", *words] if form == "CMD-SHELL" else words
    return run(**as_process(service, words, ROOT)).returncode == 0


def test_services_are_confined_and_see_host_paths():
    found = services("--profile", "relay")
    profiles = {name: service.get("profiles") for name, service in found.items()}
    assert profiles == {"worker": None, "web": None, "relay": ["relay"], "redis": ["relay"]}
    ports = [port for service in found.values() for port in service.get("ports", [])]
    assert len(ports) == 2 and all("127.0.0.1" in str(port) for port in ports)
    assert found.pop("redis")["user"] == "redis"
    home = f"{os.environ['HOME']}/.soda"
    for service in found.values():
        assert (service["user"], service["environment"]["SODA_HOME"]) == ("1234:567", home)
        mounts = {(volume["source"], volume["target"]) for volume in service["volumes"]}
        assert mounts == {(home, home), ("/srv/my repos", "/srv/my repos")}


def test_a_missing_variable_is_named():
    done = compose("config", SODA_UID="1", SODA_GID="1")
    assert done.returncode != 0 and "folder that holds your repositories" in done.stderr


def test_the_commands_work_together_as_plain_processes(client, soda_home, start, tmp_path):
    program("redis-server")
    web_port, redis_port = free_port(), free_port()
    found = services(
        "--profile",
        "relay",
        SODA_HOME=str(soda_home),
        SODA_WEB_PORT=str(web_port),
        SODA_WEB_TOKEN=TOKEN,
        SODA_REDIS_PORT=str(redis_port),
        SODA_REDIS_PASSWORD=PASSWORD,
    )
    assert not any(map(is_healthy, found.values()))
    redis = as_process(found["redis"], found["redis"]["command"], tmp_path)
    for unfit in ("", "a b"):
        assert "SODA_REDIS_PASSWORD" in run(**redis | {"env": {"REDISCLI_AUTH": unfit}}).stderr

    running = {"redis": start(**redis)}
    wait_until(lambda: is_healthy(found["redis"]))
    events = {"worker": "lane.started", "web": "web.started", "relay": "relay.serving"}
    for name in events:
        running[name] = start(**as_process(found[name], found[name]["command"], ROOT))
    for name, event in events.items():
        running[name].wait_for(event)
        wait_until(lambda name=name: is_healthy(found[name]), name)

    web = HTTPConnection("127.0.0.1", web_port)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    web.request("POST", f"/projects/{client.project_id}/input.add", '{"content": "hi"}', headers)
    assert json.load(web.getresponse())["status"] == "applied"
    web.close()
    with Client(RemoteTransport(Broker(url_of(redis_port)), client.project_id)) as remote:
        assert remote.call(PendingInputs()).inputs[0].content == "hi"
        remote.call(AppendMemory("a"), id="remote")
    running["worker"].wait_for("command.applied", id="remote")
    assert not running["relay"].logged("relay.broker_not_durable")

    assert running.pop("redis").stop() == 0
    assert not is_healthy(found["relay"])
    assert [server.stop() for server in running.values()] == [0, 0, 0]


def test_the_image_is_given_what_it_installs_and_is_not_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.search(r'"/source\[(.+)\]"', dockerfile)[1].split(",")
    assert {"redis", "web"} <= set(extras) <= project["optional-dependencies"].keys()
    sent = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {"pyproject.toml", project["readme"], "soda_state", "workers"} <= set(sent)
    assert all((ROOT / name).exists() for name in sent)
    assert int(re.findall(r"^USER (\d+)$", dockerfile, re.MULTILINE)[-1]) != 0
