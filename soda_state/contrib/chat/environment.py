"""The chat's variables. Those of an env file are not exported, so they can change nothing else."""

import io
import os
from pathlib import Path

from dotenv import dotenv_values

from soda_state.errors import Rejected
from soda_state.system import files

_DEFAULTS = {
    "MEMCLI_THREAD_ID": "default-thread",
    "MOONSHOT_API_KEY": "",
    "MOONSHOT_BASE_URL": "https://api.moonshot.ai/v1",
    "MOONSHOT_MODEL": "kimi-k2.6",
    "MOONSHOT_THINKING": "disabled",
}


class Environment:
    """Real variables win over the file's, and one that is blank counts as unset."""

    def __init__(self, root: Path) -> None:
        named = os.environ.get("MEMCLI_ENV_PATH")
        self.file = Path(named).expanduser().absolute() if named else root / ".env"
        # A folder called .env is somebody's virtual environment.
        stored = _read(self.file) if named or self.file.is_file() else {}
        values = {
            name: os.environ.get(name, "").strip() or (stored.get(name) or "").strip() or default
            for name, default in _DEFAULTS.items()
        }
        self.thread = values["MEMCLI_THREAD_ID"]
        self.api_key = values["MOONSHOT_API_KEY"]
        self.base_url = values["MOONSHOT_BASE_URL"]
        self.model = values["MOONSHOT_MODEL"]
        self.thinking = values["MOONSHOT_THINKING"].lower()
        if self.thinking not in ("enabled", "disabled"):
            raise Rejected(
                "invalid", f"MOONSHOT_THINKING is enabled or disabled, not {self.thinking!r}."
            )
        if not self.thread.isprintable():
            raise Rejected("invalid", f"MEMCLI_THREAD_ID must be printable, not {self.thread!a}.")


def _read(path: Path) -> dict[str, str | None]:
    try:
        text = files.decode(path.read_bytes())
    except UnicodeError:
        raise Rejected("bad_file", f"The env file {path} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise Rejected(
            "bad_file",
            f"The env file {path} cannot be read: {error.strerror}. "
            "Fix that, or name another in MEMCLI_ENV_PATH.",
        ) from None
    return dict(dotenv_values(stream=io.StringIO(text, newline=None)))
