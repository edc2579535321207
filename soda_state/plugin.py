"""All that a plugin imports to add commands, queries and migrations. See docs/plugins.md."""

from soda_state.commands.base import Command, Limit, Name, Query, Result, Text, about
from soda_state.commands.plugins import migration
from soda_state.core.context import CommandContext, QueryContext
from soda_state.core.registry import Effect, handles
from soda_state.errors import Failed, Rejected

__all__ = [
    "Command",
    "CommandContext",
    "Effect",
    "Failed",
    "Limit",
    "Name",
    "Query",
    "QueryContext",
    "Rejected",
    "Result",
    "Text",
    "about",
    "handles",
    "migration",
]
