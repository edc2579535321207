"""A real Redis on loopback, and a proxy to it that can be cut."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
import redis

from tests.support import wait_until

PASSWORD = "correct-horse-battery"
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
# A relay that is killed at the fault point in its argument.
DIES_AT = """
import os, sys
from soda_state.cli import cli
from soda_state.system import faults
faults.hook = lambda point: point == sys.argv[1] and os.kill(os.getpid(), 9)
cli(["relay"])
"""


def lacking(name):
    """CI must have every program; elsewhere a test that lacks one is skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def program(name):
    return shutil.which(name) or lacking(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def url_of(port, password=PASSWORD):
    return f"redis://:{password}@127.0.0.1:{port}/0"


class Redis:
    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = url_of(self.port)
        self.client = redis.Redis.from_url(self.url)
        self._argv = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._argv += ["--dir", folder, "--requirepass", PASSWORD, "--save", "", "--hz", "100"]
        self._argv += options
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._argv, stdout=subprocess.DEVNULL)
        wait_until(self._answers, "Redis")

    def kill(self):
        self._process.kill()
        self._process.wait()
        self.client.connection_pool.disconnect()

    def _answers(self):
        assert self._process.poll() is None, "Redis ended"
        with suppress(redis.ConnectionError):
            return self.client.ping()


class TcpProxy:
    """Forwards to a port. After `cut_at(text)`, it cuts the connection that next carries `text`.

    Going towards Redis, the text is delivered first, so that only the acknowledgement is lost.
    """

    def __init__(self, port):
        self.cuts = 0
        self._port, self._triggers = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url_of(self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_at(self, text):
        self._triggers.append(text)

    def close(self):
        _shut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far, near), (far, near, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, near):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if self._triggers and self._triggers[0] in data:
                    self._triggers.pop(0)
                    self.cuts += 1
                    _shut(near)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
