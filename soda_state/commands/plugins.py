"""Finding the installed plugins. That is slow, so it waits until a kind is not one of ours."""

from collections.abc import Callable
from functools import cache
from importlib import import_module, invalidate_caches
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from sqlite_utils import Database

ENTRY_POINT_GROUP = "soda_state.plugins"

Migration = Callable[["Database"], object]
M = TypeVar("M", bound=Migration)

broken: dict[str, str] = {}
"""Why each plugin that could not be imported was left out."""

_migrations: dict[str | None, list[Migration]] = {}


@cache
def installed() -> dict[str, str]:
    """Each plugin's module, by the name of its entry point."""
    from importlib.metadata import entry_points

    return {entry.name: entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}


def load() -> None:
    """One plugin's fault must not take the other commands with it."""
    for name, module in sorted(installed().items()):
        if name not in broken:
            try:
                import_module(module)
            except Exception as error:
                broken[name] = f"{type(error).__name__}: {error}"


def why_missing(name: str) -> str | None:
    """None if this process has the plugin. One that was installed since it started counts."""
    if name not in installed():
        invalidate_caches()
        installed.cache_clear()
        plugin_of.cache_clear()
    load()
    if name in broken:
        return f"it cannot be imported ({broken[name]})"
    return None if name in installed() else "it is not installed"


@cache
def plugin_of(module: str) -> str | None:
    """The plugin that a module belongs to: the one whose entry point shares most of its name."""
    if module.startswith("soda_state."):
        return None
    parts = module.split(".")
    for length in range(len(parts), 0, -1):
        prefix = ".".join(parts[:length]) + "."
        for name, entry in installed().items():
            if f"{entry}.".startswith(prefix):
                return name
    return None


def migration(function: M) -> M:
    """Register the plugin's next migration. Add new ones last, and never remove or change one."""
    _migrations.setdefault(plugin_of(function.__module__), []).append(function)
    return function


def migrations_of(name: str) -> list[Migration]:
    return _migrations.get(name, [])
