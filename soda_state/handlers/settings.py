"""Reading and changing `settings.json`."""

import shlex
from contextlib import suppress
from typing import Any

import msgspec

from soda_state.commands.fields import fields_of
from soda_state.commands.settings import ChangeSetting, ListSettings, Setting, SettingList
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.core.staged_files import StagedFile
from soda_state.errors import Failed, Rejected
from soda_state.project.team_settings import TeamSettings
from soda_state.settings import Settings, combine, stored_values
from soda_state.system import files


@handles(ListSettings)
def list_settings(query: ListSettings, ctx: QueryContext) -> SettingList:
    team, path = ctx.team_settings(), ctx.project.settings_file
    if team.problem:
        raise Failed("bad_file", team.problem)
    values = stored_values(path, files.read(path))
    return SettingList(list(_describe(ctx.settings(), team, values).values()))


@handles(ChangeSetting, Effect.FILES, alone=True)
def change_setting(command: ChangeSetting, ctx: CommandContext) -> Setting:
    staged = ctx.staged("settings", lambda: StagedFile(ctx.project.settings_file))
    values = {**stored_values(staged.path, staged.content), command.name: _typed(command)}
    if command.value is None and command.name in Settings.__struct_fields__:
        del values[command.name]
    team = ctx.team_settings()
    settings = combine(team.values, values)
    if command.name == "worktree_root" and settings.worktree_root:
        ctx.project.resolve_worktree_root(settings.worktree_root)
    staged.replace(msgspec.json.format(msgspec.json.encode(values)) + b"\n")
    return _describe(settings, team, values)[command.name]


def _typed(command: ChangeSetting) -> object:
    """The command line gives numbers, true and false as text, and prints yes and no."""
    for field in fields_of(Settings):
        if field.name == command.name and field.many and isinstance(command.value, str):
            return _as_list(command.name, command.value)
        if field.name == command.name and field.type is not str:
            if field.type is bool and command.value in ("yes", "no"):
                return command.value == "yes"
            with suppress(msgspec.ValidationError):
                shape = bool if field.type is bool else int | float
                return msgspec.convert(command.value, shape, strict=False)
    return command.value


def _as_list(name: str, text: str) -> list[str]:
    """A JSON array, or words as a shell splits them, with or without commas between them."""
    try:
        if text.lstrip().startswith("["):
            return msgspec.json.decode(text, type=list[str])
        words = shlex.shlex(text, posix=True)
        words.whitespace += ","
        words.whitespace_split, words.commenters = True, ""
        return list(words)
    except (ValueError, msgspec.DecodeError) as error:
        raise Rejected(
            "invalid", f"""The setting {name!r} is a list, such as '["a", "b"]': {error}."""
        ) from None


def _describe(settings: Settings, team: TeamSettings, own: dict[str, Any]) -> dict[str, Setting]:
    def source_of(name: str) -> str:
        if own.get(name) is not None:
            return "settings set"
        return team.source if name in team.values else "default"

    return {
        field.name: Setting(
            field.name, getattr(settings, field.name), field.description, source_of(field.name)
        )
        for field in fields_of(Settings)
    }
