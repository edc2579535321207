"""What a request notes about its caller's surroundings, which the writer's own may not share.

A definition asks for these by name, in its `origin`. They do not count among its arguments, so a
retry from elsewhere is still the same command.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path


def capture(names: Iterable[str], checkout: Path | None) -> dict[str, str]:
    """`checkout` is None for a caller on another machine."""
    return {key: value for name in names for key, value in _CAPTURES[name](checkout).items()}


def _tracker(checkout: Path | None) -> dict[str, str]:
    """What the first task command chooses a tracker by."""
    import shutil

    if checkout is None:
        return {}
    trace_home = Path(os.environ.get("TRACE_HOME") or "~/.trace").expanduser().absolute()
    return {
        "tracker": os.environ.get("SODA_TRACKER", ""),
        "trace_home": str(trace_home),
        "trc": shutil.which("trc") or "",
    }


_CAPTURES: dict[str, Callable[[Path | None], dict[str, str]]] = {"tracker": _tracker}
