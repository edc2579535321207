"""The format of `soda.db`. Module `vN_name` takes it to format N, kept in `PRAGMA user_version`."""

import os
import sqlite3
from contextlib import closing
from functools import cache
from importlib import import_module
from pathlib import Path

from soda_state.system import faults, files


@cache
def _modules() -> dict[int, str]:
    names = (name.removesuffix(".py") for name in os.listdir(Path(__file__).parent))
    return {int(name[1:].partition("_")[0]): name for name in names if name.startswith("v")}


def latest() -> int:
    return max(_modules())


def migrate(connection: sqlite3.Connection, path: Path, found: int) -> None:
    """Bring a database up to date in one transaction, after a backup. Needs the writer's lock."""
    import sqlite_utils

    db = sqlite_utils.Database(connection, execute_plugins=False)
    if db.table_names():
        _back_up(connection, path.with_name(f"{path.name}.v{found}.bak"))
    with db.atomic():
        for version, name in sorted(_modules().items()):
            if version > found:
                import_module(f"{__name__}.{name}").migrate(db)
        db.execute(f"PRAGMA user_version = {latest()}")
        faults.point("migration.before_commit")


def _back_up(connection: sqlite3.Connection, target: Path) -> None:
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    with closing(sqlite3.connect(partial)) as copy:
        connection.backup(copy)
    partial.replace(target)
    files.sync_folder(target.parent)
