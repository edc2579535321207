"""The one list of subjects: each module of definitions, and the nouns that its kinds begin with."""

SUBJECTS: dict[str, dict[str, str]] = {
    "commands.attempts": {},
    "commands.attention": {},
    "commands.embedded": {},
    "commands.forges": {},
    "commands.git": {
        "git": "Branches, commits and merges.",
        "worktree": "A checkout for each agent.",
    },
    "commands.inputs": {"input": "What people tell the agents."},
    "commands.journal": {
        "journal": "The receipts of commands that have ended.",
        "queue": "Commands that wait, and those that failed.",
    },
    "commands.limits": {},
    "commands.memory": {"memory": "The project's long-term memory."},
    "commands.messages": {"message": "Messages between actors, and questions for a person."},
    "commands.mirrors": {},
    "commands.outputs": {"output": "What agents produced."},
    "commands.report": {},
    "commands.plans": {},
    "commands.publishing": {},
    "commands.runs": {
        "iteration": "The iterations of a run.",
        "run": "Runs, each an attempt at one specification.",
    },
    "commands.search": {},
    "commands.settings": {"settings": "The project's settings."},
    "commands.snapshot": {},
    "commands.specs": {"spec": "Specifications in the embedded tracker."},
    "commands.status": {"project": "The project as a whole."},
    "commands.supervision": {},
    "commands.tasks": {
        "task": "Tasks, and claims on them.",
        "tracker": "Which tracker holds the tasks, and its files.",
    },
    "commands.upkeep": {},
    "contrib.langgraph.commands": {"thread": "LangGraph conversations."},
}

NOUNS = {noun: summary for nouns in SUBJECTS.values() for noun, summary in nouns.items()}
