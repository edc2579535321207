"""Reading and changing `settings.json`."""

from contextlib import suppress

import msgspec

from soda_state.commands.fields import fields_of
from soda_state.commands.parsing import convert
from soda_state.commands.settings import ChangeSetting, ListSettings, Setting, SettingList
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.core.staged_files import StagedFile
from soda_state.settings import Settings, stored_values


@handles(ListSettings)
def list_settings(query: ListSettings, ctx: QueryContext) -> SettingList:
    return SettingList(list(_describe(ctx.project.settings()).values()))


@handles(ChangeSetting, Effect.FILES, alone=True)
def change_setting(command: ChangeSetting, ctx: CommandContext) -> Setting:
    staged = ctx.staged("settings", lambda: StagedFile(ctx.project.settings_file))
    values = {**stored_values(staged.path, staged.content), command.name: _typed(command)}
    if command.value is None and command.name in Settings.__struct_fields__:
        del values[command.name]
    settings = convert(values, Settings, "setting")
    if command.name == "worktree_root" and settings.worktree_root:
        ctx.project.resolve_worktree_root(settings.worktree_root)
    staged.replace(msgspec.json.format(msgspec.json.encode(values)) + b"\n")
    return _describe(settings)[command.name]


def _typed(command: ChangeSetting) -> object:
    """The command line gives numbers, true and false as text, and prints yes and no."""
    for field in fields_of(Settings):
        if field.name == command.name and field.type is not str:
            if field.type is bool and command.value in ("yes", "no"):
                return command.value == "yes"
            with suppress(msgspec.ValidationError):
                shape = bool if field.type is bool else int | float
                return msgspec.convert(command.value, shape, strict=False)
    return command.value


def _describe(settings: Settings) -> dict[str, Setting]:
    return {
        field.name: Setting(field.name, getattr(settings, field.name), field.description)
        for field in fields_of(Settings)
    }
