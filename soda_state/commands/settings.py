"""Reading and changing a project's settings."""

from typing import Annotated

from soda_state.commands.base import Command, Name, Query, Result, about


class Setting(Result):
    """`source` is `default`, `settings set`, or the version of `soda.toml` that gave the value."""

    name: str
    value: str | int | float | bool | list[str] | None
    description: str
    source: str = "default"


class SettingList(Result):
    settings: list[Setting]


class ListSettings(Query[SettingList]):
    """List the project's settings, and where each value comes from."""

    kind = "settings.list"


class ChangeSetting(Command[Setting]):
    """Change a setting on this machine, overriding `soda.toml`."""

    kind = "settings.set"
    positional = ("name", "value")
    local_only = True

    name: Annotated[Name, about("The setting.")]
    value: Annotated[
        str | int | float | bool | list[str] | None,
        about("Its value; for a list, JSON or words. Leave out for soda.toml's, or the default."),
    ] = None
