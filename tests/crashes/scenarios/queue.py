from soda_state import Client
from soda_state.commands import AppendMemory, DropCommand
from soda_state.commands.upkeep import MigratePlugin


def drop(soda, repo):
    soda.call(AppendMemory("Kept"))
    with Client.open(repo) as other:
        other.submit(AppendMemory("Unwanted"), id="unwanted")
    return DropCommand("unwanted")


SCENARIOS = {"queue.drop": drop, "project.migrate_plugin": lambda soda, repo: MigratePlugin()}
