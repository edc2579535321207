"""The variables that go with a command, for the git that a writer runs on its sender's behalf.

They are stored in the queue, so each is named here and none may hold a secret. Of the settings
in `GIT_CONFIG_COUNT`, where CI systems pass tokens too, only those for local work are sent.
"""

import os
import re
import shutil
from collections.abc import Mapping

_ORIGIN_PREFIX = "env."
_PLACES = (
    "CONDA_PREFIX",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "GNUPGHOME",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "PRE_COMMIT_HOME",
    "SSH_AUTH_SOCK",
    "TRACE_HOME",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)
_COMMITTER = ("EMAIL", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME")
# These turn hooks and filters off, so they count only when they are the sender's own.
_SWITCHES = ("GIT_LFS_SKIP_SMUDGE", "HUSKY", "LEFTHOOK", "SKIP")
_SENT = (*_PLACES, *_COMMITTER, *_SWITCHES)
_LOCAL_SETTING = re.compile(
    r"(author|commit|committer|filter|gpg|merge|safe|submodule|user)\.(?!.*\.url$).*"
    r"|core\.(?!askpass|gitproxy|sshcommand).*",
    re.IGNORECASE,
)
# These say how programs run on the writer's machine, or in its container.
_WRITERS_OWN = ("DEVELOPER_DIR", "GIT_EXEC_PATH", "LD_LIBRARY_PATH", "TMPDIR")


def to_origin() -> dict[str, str]:
    """This process's variables. Latin-1 turns any bytes into text that can be stored."""
    return {
        _ORIGIN_PREFIX + name: os.fsencode(value).decode("latin-1")
        for name, value in {**_own(_SENT), **_git_settings()}.items()
    }


def from_origin(origin: Mapping[str, str]) -> dict[str, str]:
    """The sender's variables. If it sent none, the writer's own home and `PATH` stand in."""
    sent = {
        name.removeprefix(_ORIGIN_PREFIX): os.fsdecode(value.encode("latin-1"))
        for name, value in origin.items()
        if name.startswith(_ORIGIN_PREFIX)
    }
    if not sent:
        return _own((*_PLACES, *_COMMITTER, *_WRITERS_OWN))
    path = sent.get("PATH", os.defpath)
    if not shutil.which("git", path=path):  # A container may keep it elsewhere.
        sent["PATH"] = os.pathsep.join([path, *os.get_exec_path()])
    return {**_own(_WRITERS_OWN), **sent}


def _git_settings() -> dict[str, str]:
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    sent: dict[str, str] = {}
    for given in range(min(int(count), 1000) if count.isdecimal() else 0):
        key = os.environ.get(f"GIT_CONFIG_KEY_{given}", "")
        if _LOCAL_SETTING.fullmatch(key):
            number = len(sent) // 2
            sent[f"GIT_CONFIG_KEY_{number}"] = key
            sent[f"GIT_CONFIG_VALUE_{number}"] = os.environ.get(f"GIT_CONFIG_VALUE_{given}", "")
    return {**sent, "GIT_CONFIG_COUNT": str(len(sent) // 2)} if sent else {}


def _own(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
