"""The one list of subjects: each module of definitions, and the nouns that its kinds begin with."""

SUBJECTS: dict[str, dict[str, str]] = {
    "attempts": {},
    "embedded": {},
    "git": {"git": "Branches, commits and merges.", "worktree": "A checkout for each agent."},
    "inputs": {"input": "What people tell the agents."},
    "journal": {
        "journal": "The receipts of commands that have ended.",
        "queue": "Commands that wait, and those that failed.",
    },
    "memory": {"memory": "The project's long-term memory."},
    "messages": {"message": "Messages between actors, and questions for a person."},
    "outputs": {"output": "What agents produced."},
    "report": {},
    "plans": {},
    "runs": {
        "iteration": "The iterations of a run.",
        "run": "Runs, each an attempt at one specification.",
    },
    "search": {},
    "settings": {"settings": "The project's settings."},
    "snapshot": {},
    "specs": {"spec": "Specifications in the embedded tracker."},
    "status": {"project": "The project as a whole."},
    "supervision": {},
    "tasks": {
        "task": "Tasks, and claims on them.",
        "tracker": "Which tracker holds the tasks, and its files.",
    },
    "threads": {"thread": "LangGraph conversations."},
    "upkeep": {},
}

NOUNS = {noun: summary for nouns in SUBJECTS.values() for noun, summary in nouns.items()}
