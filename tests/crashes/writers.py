"""Real writers that die where they are told to. They are forked, which spares them the imports."""

import itertools
import multiprocessing
import os
import signal
from contextlib import closing, suppress

from soda_state.errors import StoreError
from soda_state.system import faults
from soda_state.writer.inline import InlineWriter


def drain(project, hook=None):
    """Be the project's writer until its queue is empty."""
    faults.hook = hook
    try:
        with closing(InlineWriter(project)) as inline, inline.hold_lock(wait=True) as writer:
            while writer.step():
                pass
    finally:
        faults.hook = None


def points_passed(work, *args):
    passed = []
    work(*args, hook=passed.append)
    return passed


def dying_at(number):
    """A fault hook that kills its process at the point with this number, from 0."""
    counter = itertools.count()

    def hook(name):
        if next(counter) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return hook


def fork(work, *args, **options):
    process = multiprocessing.get_context("fork").Process(
        target=work, args=args, kwargs=options, daemon=True
    )
    process.start()
    return process


def exit_status_of(work, *args, **options):
    process = fork(work, *args, **options)
    try:
        process.join()
    finally:
        process.kill()
    return process.exitcode


def raising_at(number):
    """A fault hook that raises, once, at the point with this number."""
    counter = itertools.count()

    def hook(name):
        if next(counter) == number:
            raise RuntimeError(f"a bug at {name}")

    return hook


def drain_despite_a_pause(project, hook):
    """An error outside any command pauses a worker, which then starts again."""
    with suppress(StoreError):
        drain(project, hook)
    drain(project)


def killed_at(point):
    """A fault hook that kills its process at the point with this name."""
    return lambda name: name == point and signal.raise_signal(signal.SIGKILL)
