"""A folder whose path is too long for a socket is reached through a short link."""

import os

from soda_state.system import sockets


def test_links_to_deleted_folders_are_cleared_and_others_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "_LINKS_PREFIX", f"{tmp_path}/links-")
    long = tmp_path / ("x" * 100)
    (kept := long / "kept").mkdir(parents=True)
    link = sockets._short(kept / "sockets")
    first = sockets._short(long / "gone" / "sockets")
    for number in range(100_000):
        if not os.path.lexists(os.path.dirname(first)):
            break
        sockets._short(long / str(number) / "sockets")
    assert not os.path.lexists(os.path.dirname(first))
    assert os.path.realpath(link) == str(kept / "sockets")
