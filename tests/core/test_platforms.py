"""What macOS and sandboxes do differently, brought about here as nearly as Linux allows."""

import errno
import fcntl
import os

import pytest

from soda_state.commands import MergeBranch
from soda_state.system import files, processes, sockets
from tests.git.helpers import commit
from tests.support import git, refused


def raising(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_process_that_may_not_be_signalled_is_alive(monkeypatch):
    monkeypatch.setattr(os, "kill", raising(errno.EPERM))
    assert processes.is_running(os.getpid())
    assert processes._has_members(os.getpgrp())
    assert sockets._is_alive(str(os.getpid()))


def test_a_full_sync_falls_back_only_where_it_is_unsupported(monkeypatch):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(os, "fsync", synced.append)
    monkeypatch.setattr(fcntl, "fcntl", raising(errno.ENOTSUP))
    files.sync_to_drive(7)
    monkeypatch.setattr(fcntl, "fcntl", raising(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        files.sync_to_drive(8)
    assert synced == [7]


def test_a_rename_that_changes_only_case_is_not_in_its_own_way(soda, repo):
    commit(repo, {"notes": "text"})
    git(repo, "checkout", "--quiet", "-b", "work")
    git(repo, "mv", "notes", "NOTES")
    git(repo, "commit", "--quiet", "--message", "Rename")
    git(repo, "checkout", "--quiet", "main")
    git(repo, "config", "core.ignoreCase", "true")
    if not (repo / "NOTES").exists():  # Names differ by case here.
        (repo / "NOTES").write_text("somebody's own")
        with refused("uncommitted_work", "NOTES"):
            soda.call(MergeBranch("work"))
        (repo / "NOTES").unlink()
        os.link(repo / "notes", repo / "NOTES")
    soda.call(MergeBranch("work"))
    assert [name for name in os.listdir(repo) if name.lower() == "notes"] == ["NOTES"]
    assert git(repo, "status", "--porcelain", "--untracked-files=no") == ""
