"""Reading and changing a project's settings."""

from typing import Annotated

from soda_state.commands.base import Command, Name, Query, Result, about


class Setting(Result):
    name: str
    value: str | int | float | bool | None
    description: str


class SettingList(Result):
    settings: list[Setting]


class ListSettings(Query[SettingList]):
    """List the project's settings."""

    kind = "settings.list"


class ChangeSetting(Command[Setting]):
    """Change a setting."""

    kind = "settings.set"
    positional = ("name", "value")
    local_only = True

    name: Annotated[Name, about("The setting.")]
    value: Annotated[
        str | int | float | bool | None, about("Its value; leave out for the default.")
    ] = None
