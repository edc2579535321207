"""What the snapshot's Markdown says of the actor's own attempt."""

from collections.abc import Iterator

from soda_state.commands.snapshot import AttemptSection


def attempt_facts(section: AttemptSection) -> Iterator[str]:
    """The most important first, since a tight budget cuts the end."""
    current, task = section.current, section.task
    what = "Review of attempt" if current.is_review else "Attempt"
    yield f"{what} {current.attempt} at {current.task_id}{f': {task.title}' if task else ''}"
    if current.ending:
        yield "Its lease has expired. Run `soda-state task begin`, which saves your work."
    else:
        yield f"Work in {section.path}; `soda-state task land` lands it on {current.into}"
    if task and task.claim_expires_at:
        yield f"Your claim lasts until {task.claim_expires_at[:19]}Z"
    if current.checks:
        yield f"Your last {current.checks[-1].as_text()}"
    yield from (earlier.summary() for earlier in reversed(section.previous))
    if task and task.description.strip():
        yield f"Description: {task.description}"
