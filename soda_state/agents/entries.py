"""Our MCP server, hooks and folder in an agent's settings. Each function leaves the rest alone."""

import re
import shlex
from collections.abc import Callable, Collection, MutableMapping
from typing import Any

from soda_state.agents.clients import CODEX, CURSOR, GEMINI, CodingAgent, FolderList
from soda_state.errors import Rejected

Settings = MutableMapping[str, Any]

SERVER = "soda-state"
_HOOK_SECONDS = 15
_RUNS_OUR_HOOK = re.compile(r"soda-state'? hook \w+ \w+")
# Any other command that runs it, such as with `make fmt &&` or `uvx` before it, is a person's own.
_WRITTEN_BY_US = re.compile(r"('[^']*soda-state'|[\w@%+:,./-]*soda-state) hook \w+ \w+ \|\| true")
# Codex gives a server only the variables that are named.
_PASSED_ON = [
    *("SODA_ACTOR", "SODA_BROKER_URL", "SODA_HOME", "SODA_PROJECT", "SODA_TRACKER", "TRACE_HOME"),
    *("GNUPGHOME", "VIRTUAL_ENV", "XDG_CONFIG_HOME"),
]


def program_in(agent: CodingAgent, settings: Settings) -> str | None:
    """What the settings start our server with."""
    servers = _part(settings, _servers_key(agent), {})
    return str(_part(servers, SERVER, {}).get("command", "")) or None


def set_server(agent: CodingAgent, settings: Settings, program: str | None) -> None:
    """With no program, remove it. What a person has added to the entry stays."""
    key = _servers_key(agent)
    servers = _part(settings, key, {})
    entry = _part(servers, SERVER, {})
    if not str(entry.get("command", SERVER)).endswith(SERVER) or entry.keys() & {"url", "httpUrl"}:
        return  # A person's own way to reach it, such as through `uvx`.
    if program is None:
        if servers.pop(SERVER, None) is not None and not servers:
            del settings[key]
        return
    defaults: dict[str, Any] = {"command": program, "args": ["mcp"]}
    if agent is CODEX:  # Unless it is required, the first turn may begin without its tools.
        defaults |= {"env_vars": _PASSED_ON, "required": True}
    elif agent is CURSOR:
        defaults |= {"type": "stdio", "args": ["-C", "${workspaceFolder}", "mcp"]}
    if key not in settings:
        settings[key] = {SERVER: defaults}
    elif "command" not in entry:
        servers[SERVER] = defaults | dict(entry)
    else:
        for name, value in defaults.items():
            if name not in entry or (name == "command" and entry[name] != value):
                entry[name] = value


def set_hooks(
    agent: CodingAgent, settings: Settings, program: str | None, skipped: Collection[str] = ()
) -> None:
    """With no program, remove them. One that is right stays in its place, and so stays approved."""
    hooks, had_hooks = _part(settings, "hooks", {}), bool(settings.get("hooks"))
    wanted = {
        event: _entry(agent, f"{shlex.quote(program)} hook {agent.name} {moment} || true")
        for event, moment in agent.events.items()
        if program and event not in skipped
    }
    for event in [*wanted, *(event for event in hooks if event not in wanted)]:
        if event not in wanted and not _commands_in(hooks[event]):
            continue
        entries = _part(hooks, event, [])
        if event in wanted and _commands_in(entries) == _commands_in(wanted[event]):
            continue
        theirs = _without_ours(entries)
        is_needed = event in wanted and not _commands_in(theirs, _RUNS_OUR_HOOK.search)
        hooks[event] = [*theirs, wanted[event]] if is_needed else theirs
        if not hooks[event]:
            del hooks[event]
    if agent is CURSOR and program:
        settings.setdefault("version", 1)
    if hooks:
        settings["hooks"] = hooks
    elif had_hooks:
        del settings["hooks"]
        if agent is CURSOR and list(settings) == ["version"]:
            settings.clear()


def set_folder(
    place: FolderList, settings: Settings, add: str | None, remove: Collection[str]
) -> None:
    """A list or a table that this leaves empty is taken out too."""
    table = _part(settings, place.table, {})
    folders = _part(table, place.key, [])
    wanted = [one for one in folders if one == add or not (isinstance(one, str) and one in remove)]
    if add and add not in wanted:
        wanted.append(add)
    if wanted == folders:
        return
    if place.table not in settings:
        settings[place.table] = {place.key: wanted}
    elif wanted:
        table[place.key] = wanted
    else:
        del table[place.key]
        if not table:
            del settings[place.table]


def own_events(settings: Settings) -> list[str]:
    """The events at which a person runs our hook in a way of their own."""
    return [
        event
        for event, entries in _part(settings, "hooks", {}).items()
        if _commands_in(entries, _RUNS_OUR_HOOK.search) != _commands_in(entries)
    ]


def has_hooks(settings: Settings) -> bool:
    return bool(_commands_in([*_part(settings, "hooks", {}).values()], _RUNS_OUR_HOOK.search))


def _entry(agent: CodingAgent, command: str) -> dict[str, Any]:
    """The command ends in `|| true`, or Gemini would refuse tool calls once we are uninstalled."""
    if agent is CURSOR:
        return {"command": command, "timeout": _HOOK_SECONDS}
    timeout = _HOOK_SECONDS * 1000 if agent is GEMINI else _HOOK_SECONDS
    return {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}


def _commands_in(
    entry: object, matches: Callable[[str], object] = _WRITTEN_BY_US.fullmatch
) -> list[str]:
    """Those that match, in a handler, a group of handlers or a list of either."""
    if isinstance(entry, list):
        return [command for one in entry for command in _commands_in(one, matches)]
    if not isinstance(entry, dict):
        return []
    command = str(entry.get("command"))
    return [command] if matches(command) else _commands_in(entry.get("hooks"), matches)


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if not _commands_in(entry):
            kept.append(entry)
        elif others := _without_ours(_part(entry, "hooks", [])):
            kept.append(entry | {"hooks": others})
    return kept


def _servers_key(agent: CodingAgent) -> str:
    return "mcp_servers" if agent is CODEX else "mcpServers"


def _part(settings: Settings, key: str, empty: Any) -> Any:
    part = settings.get(key, empty)
    if not isinstance(part, type(empty)):
        raise Rejected("bad_file", f"`{key}` should be {'a list' if empty == [] else 'an object'}")
    return part
