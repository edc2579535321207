from soda_state.commands import CreateBranch

SCENARIOS = {"git.branch:backlog": lambda soda, repo: [CreateBranch(name) for name in "aab"]}
