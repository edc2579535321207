"""Running a plugin's own migrations, each once."""

import sqlite3

from soda_state.commands.plugins import migrations_of
from soda_state.errors import Failed


def is_current(db: sqlite3.Connection, plugin: str) -> bool:
    return _version(db, plugin) == len(migrations_of(plugin))


def migrate(db: sqlite3.Connection, plugin: str) -> None:
    """Within the writer's transaction."""
    migrations = migrations_of(plugin)
    if due := migrations[_version(db, plugin) :]:
        from sqlite_utils import Database

        database = Database(db, recursive_triggers=False, execute_plugins=False)
        for migration in due:
            migration(database)
        db.execute("REPLACE INTO plugin_versions VALUES (?, ?)", (plugin, len(migrations)))


def _version(db: sqlite3.Connection, plugin: str) -> int:
    row = db.execute("SELECT version FROM plugin_versions WHERE plugin = ?", (plugin,)).fetchone()
    found: int = row[0] if row else 0
    if found > (known := len(migrations_of(plugin))):
        raise Failed(
            "store_too_new",
            f"This project has run {found} migrations of the plugin {plugin}, and the installed "
            f"version has {known}. Upgrade the plugin.",
        )
    return found
