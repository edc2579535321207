"""Fixtures for every test. `soda` and `soda_home` come from the plugin that users get."""

import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from soda_state import Client
from soda_state.db import migrations
from soda_state.system.processes import FORGE_TOKENS, GIT_LOCAL_VARIABLES
from tests import layouts, reaper, templates
from tests.support import Server
from tests.tasks.fixtures import path_without_trc

_MEMORY_FOLDER = "/dev/shm"
_MEMORY_NEEDED_BYTES = 2**31


def pytest_configure():
    """Keep temporary folders in memory, where syncing is free. CI and TMPDIR keep them on disk."""
    if os.environ.get("CI") or os.environ.get("TMPDIR") or not os.access(_MEMORY_FOLDER, os.W_OK):
        return
    can_run_hooks = not os.statvfs(_MEMORY_FOLDER).f_flag & os.ST_NOEXEC
    if can_run_hooks and shutil.disk_usage(_MEMORY_FOLDER).free > _MEMORY_NEEDED_BYTES:
        os.environ["TMPDIR"] = tempfile.tempdir = _MEMORY_FOLDER


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests also wait for timeouts and polls."""
    return (yield) + 1


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):  # An xdist worker is its controller's to reap.
        reaper.start()


def pytest_collection_finish():
    gc.freeze()  # Or each full collection, here and in every fork, searches all that was imported.


@pytest.fixture(autouse=True, scope="session")
def programs(tmp_path_factory):
    """Ours come first. `trc` would choose the tracker, so only a test's fixtures provide one."""
    folders = [Path(sys.executable).parent, *os.get_exec_path()]
    os.environ["PATH"] = path_without_trc(folders, tmp_path_factory.mktemp("programs"))


@pytest.fixture(autouse=True)
def template_database(request, monkeypatch):
    """A new `soda.db` is a copy of a migrated one, except in files with "migration" in the name."""
    if "migration" not in request.path.name:
        monkeypatch.setattr(migrations, "migrate", templates.migrate)


@pytest.fixture(autouse=True)
def isolated_environment(soda_home, tmp_path_factory, monkeypatch):
    """No test sees the real home folder or git configuration."""
    user = tmp_path_factory.mktemp("user")
    (user / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in (
        *GIT_LOCAL_VARIABLES,
        *FORGE_TOKENS,
        "SODA_FORGE_URL",
        "GITHUB_SERVER_URL",
        "GIT_CONFIG_GLOBAL",
        "XDG_CONFIG_HOME",
        "PYTHONDONTWRITEBYTECODE",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repo(request, tmp_path):
    """A repository with one commit, on main."""
    return layouts.make(getattr(request, "param", layouts.CHOSEN), tmp_path / "demo")


@pytest.fixture
def soda_folder(repo):
    return repo


@pytest.fixture
def client(repo):
    """A client that goes through the real queue."""
    with Client.open(repo, actor="agent", timeout=60) as client:
        yield client


@pytest.fixture
def start():
    """Starts long-running processes, such as `start("worker")`, and ends them with the test."""
    started = []

    def start(*args, **options):
        started.append(Server(*args, **options))
        return started[-1]

    yield start
    for server in started:
        server.kill()


@pytest.fixture
def worker(client, start):
    """A worker that is serving the project of `client`."""
    worker = start("worker")
    worker.wait_for("lane.started", project=client.project_id)
    return worker


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    """Only the real Trace and Sudocode, which are installed by hand, may be absent there."""
    if report.skipped and os.environ.get("CI"):
        reason = str(report.longrepr)
        if "real trc" not in reason and "real Sudocode" not in reason:
            report.outcome, report.longrepr = "failed", f"CI allows no skip: {reason}"
    return report
