"""What an agent is told."""

from collections.abc import Iterable

from soda_state.commands import (
    Begun,
    Message,
    PendingInputs,
    ReadMemory,
    ShowTask,
    TaskDetails,
)
from soda_state.fleet import questions
from soda_state.fleet.state import Fleet
from soda_state.render.pinned import split_pinned

_LAST_ATTEMPTS = 5
_LAST_COMMENTS = 10
_MAX_PARENTS = 10

_WORK = """\
You are {actor}, one of several agents that work on this repository with nobody watching. Do the \
task below, and no other, in the current folder. It is your own git worktree.

When you end, all that the folder holds is committed, checked and landed on {into}. If that is \
refused, you are told why. {check}

- If you need a person, ask with the tool `message_send`, or with `soda-state message send TEXT \
--to human --task-id {task}`, and then end. Your work is kept, and the task waits for the answer.
- If nothing should be changed, change nothing, and say why in your last message.
- Add other work that you come across with `task_create`, or `soda-state task create TITLE`.
- Do not weaken the check, and do not begin another task."""

_REVIEW = """\
You are {actor}, and you review another agent's work on the task below. The current folder holds \
it, and `git diff {into}...` shows it. Edit nothing. {check}

- To approve it, use the tool `task_land`, or run `soda-state task land`.
- To send it back, use `task_request_changes`, or \
`soda-state task request-changes {task} REASON`."""


def rules(actor: str, task_id: str, into: str, check: str | None, *, is_review: bool) -> str:
    how_checked = f"The check is `{check}`." if check else "There is no check."
    template = _REVIEW if is_review else _WORK
    return template.format(actor=actor, task=task_id, into=into, check=how_checked)


async def compose(fleet: Fleet, actor: str, begun: Begun, unread: list[Message]) -> str:
    assert begun.task and begun.into
    soda, check = fleet.soda, fleet.settings["check_command"]
    task = await soda.call(ShowTask(begun.task.id))
    pinned, _ = split_pinned((await soda.call(ReadMemory())).text)
    inputs = (await soda.call(PendingInputs(fleet.run.id))).inputs
    asked = await questions.asked_during(soda, task.attempts)
    talk = {one.id: one for question in asked for one in (question, *question.replies)}
    talk |= {message.id: message for message in unread}
    attempts = begun.previous[-_LAST_ATTEMPTS:]
    notes = {attempt.note for attempt in task.attempts}
    comments = [comment for comment in task.comments if comment.text not in notes]
    sections = [
        rules(actor, task.id, begun.into, check, is_review=begun.is_review),
        _section(f"Task {task.id}: {task.title}", [task.description or task.title]),
        _section("It is a part of", await _parents(fleet, task)),
        _section("The run's specification", [fleet.run.spec_content]),
        _section("Pinned in the project's memory", [pinned]),
        _section(
            "From the people who run this", (i.content for i in inputs if i.type == "comment")
        ),
        _section("Questions, answers and messages", (talk[id].as_text() for id in sorted(talk))),
        _section("Earlier attempts, whose work is in your folder", (a.summary() for a in attempts)),
        _section("Comments on the task", (one.as_text() for one in comments[-_LAST_COMMENTS:])),
        _section("The team's instructions", [fleet.options.instructions]),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


async def _parents(fleet: Fleet, task: TaskDetails) -> list[str]:
    parents: list[str] = []
    while task.parent and len(parents) < _MAX_PARENTS:
        task = await fleet.soda.call(ShowTask(task.parent))
        parents.append(f"{task.id}: {task.title}\n{task.description}")
    return parents


def _section(heading: str, parts: Iterable[str]) -> str:
    body = "\n\n".join(part.strip() for part in parts if part.strip())
    return f"## {heading}\n\n{body}" if body else ""
