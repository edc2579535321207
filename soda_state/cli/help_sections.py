"""How `--help` groups the commands: by use, with the everyday ones first."""

from collections.abc import Iterator

_SECTIONS = {
    "": {
        "Run agents": "init fleet task attention status web publish demo",
        "Steer and read": "message input memory run spec search snapshot check",
        "Connect agents that you start yourself": "setup guide mcp",
        "Keep it running": "worker relay settings tracker sync project doctor backup restore prune",
        "Low-level": (
            "events history journal queue call submit git worktree output iteration thread chat "
            "hook completion"
        ),
    },
    "task": {
        "Plan": "create plan update link unlink block unblock close reopen",
        "Look": "list board show tree attempts landing-queue check-output history",
        "Work": "begin comment land release hand-back",
        "Review": "request-review approve request-changes revert",
        "Low-level": "claim renew commit state graph",
    },
}


def sections(group: str, names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Titles with their commands. What has no section, such as a plugin's command, comes last."""
    placed = {title: words.split() for title, words in _SECTIONS.get(group, {}).items()}
    yield from placed.items()
    if rest := [name for name in names if all(name not in words for words in placed.values())]:
        yield "Other" if placed else "Commands", rest
