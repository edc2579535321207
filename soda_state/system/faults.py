"""Named points beside every commit and outside effect, where tests can kill the writer or raise."""

from collections.abc import Callable

hook: Callable[[str], None] | None = None


def point(name: str) -> None:
    if hook is not None:
        hook(name)
