from soda_state.commands import LimitRun, NoteQuota, StartRun


def limit(soda, repo):
    soda.call(StartRun("Build a parser"))
    return LimitRun(max_cost=20, max_tokens=1000, max_seconds=3600)


SCENARIOS = {
    "run.limit": limit,
    "project.note_quota": lambda soda, repo: NoteQuota("claude", "Its quota is used up.", 60),
}
