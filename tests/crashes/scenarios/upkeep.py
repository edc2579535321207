from soda_state.commands import PruneJournal, RecordOutput


def prune(soda, repo):
    for number in range(3):
        soda.call(RecordOutput("executor", f"Step {number}"))
    return PruneJournal(older_than_days=0, limit=2)


def prune_behind_a_command(soda, repo):
    """Were its receipt pruned before its message is gone, the first would be applied twice."""
    soda.call(RecordOutput("executor", "Old"))
    return [RecordOutput("executor", "Just before"), PruneJournal(older_than_days=0)]


SCENARIOS = {"journal.prune": prune, "journal.prune:behind-a-command": prune_behind_a_command}
