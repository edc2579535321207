"""The real command line, in a process that was tampered with first."""

import sys

from soda_state.core import registry

_PRELUDE = """
import os, signal, threading, time
from soda_state import commands
from soda_state.core import registry
from soda_state.system import faults

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def stop_and_wait():
    os.kill(os.getpid(), signal.SIGTERM)
    threading.current_thread()._stopping.wait()
"""


def rigged(code):
    return [sys.executable, "-c", f"{_PRELUDE}\n{code}\nimport soda_state.__main__"]


def at(point, action):
    return f"faults.hook = lambda point: point == {point!r} and {action}"


def replace_handler(monkeypatch, request, function, **declared):
    """It keeps the real one's effect."""
    real = registry.handler_of(request)
    monkeypatch.setitem(registry._HANDLERS, request, real._replace(function=function, **declared))
