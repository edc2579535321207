"""Trackers for tests. Import the fixtures that you use, as in `from ... import tracker`."""

import os
import py_compile
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REAL_TRC = shutil.which("trc")
_NEEDS_REAL = pytest.mark.skipif(REAL_TRC is None, reason="the real trc is not on PATH")
_REAL = pytest.param("real", marks=[_NEEDS_REAL, pytest.mark.slow])


def install_trace_double(folder):
    """Write an executable `trc` into the folder, and give the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    py_compile.compile(Path(__file__).with_name("trc_double.py"), folder / "trc_double.pyc")
    start = f"import sys; sys.path.append({str(folder)!r}); import trc_double; trc_double.main()"
    _write_launcher(folder / "trc", sys.executable, "-I", "-S", "-X", "utf8", "-c", start)
    return folder


def _write_launcher(path, *argv):
    """A script, since a virtual environment's Python loses its packages behind a link."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)


def use_trace_double(monkeypatch, tmp_path):
    """Put the double on PATH as `trc`, and have new projects choose Trace."""
    folder = install_trace_double(tmp_path / "trace-double")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SODA_TRACKER", "trace")


def path_without_trc(folders, scratch):
    """A PATH with all the programs of these folders but `trc`, which may share one with git."""
    kept = []
    for folder in map(Path, folders):
        if (folder / "trc").exists():
            others, folder = folder.absolute().iterdir(), scratch / str(len(kept))
            folder.mkdir()
            for program in others:
                if program.name != "trc" and program.is_file() and os.access(program, os.X_OK):
                    _write_launcher(folder / program.name, program)
        kept.append(str(folder))
    return os.pathsep.join(kept)


def hide_trc(monkeypatch):
    """Take the `trc` that a fixture has put on PATH off it again."""
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not Path(folder, "trc").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(kept))


def trc(folder, *args, status=0):
    """Run `trc` as a person would, and give what it prints."""
    done = subprocess.run(["trc", *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def _use(name, monkeypatch, tmp_path):
    if name == "double":
        use_trace_double(monkeypatch, tmp_path)
    elif name == "real":
        folder = tmp_path / "trace-real"
        folder.mkdir(exist_ok=True)
        _write_launcher(folder / "trc", REAL_TRC)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("SODA_TRACKER", "sudocode" if name == "embedded" else "trace")
    return name


@pytest.fixture(params=["embedded", pytest.param("double", marks=pytest.mark.slow), _REAL])
def tracker(request, monkeypatch, tmp_path):
    """Each tracker in turn: "embedded", "double" and "real". Ask for it before `worker`."""
    return _use(request.param, monkeypatch, tmp_path)


@pytest.fixture(params=["double", _REAL])
def trace(request, monkeypatch, tmp_path):
    """Trace alone: "double" and "real"."""
    return _use(request.param, monkeypatch, tmp_path)


@pytest.fixture
def double(monkeypatch, tmp_path):
    return _use("double", monkeypatch, tmp_path)


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    return _use("embedded", monkeypatch, tmp_path)
