"""Which slot takes which task, with which provider."""

import time
from dataclasses import dataclass

from soda_state.commands import (
    Attempt,
    ListAttention,
    ReadWorkState,
    ShowTask,
    Task,
    TaskDetails,
    WorkState,
)
from soda_state.fleet import actors
from soda_state.fleet.state import Fleet, Provider, Slot

_ALL = 100_000


@dataclass(frozen=True)
class Assignment:
    slot: Slot
    provider: Provider
    task: Task
    is_review: bool = False
    is_the_fix: bool = False  # The task is the one that was made to fix a failing target.


def is_for_a_person(fleet: Fleet, task: TaskDetails) -> bool:
    """Whether the task awaits a review that no slot will take, even once it is free."""
    if (work := _awaiting_review(task)) is None:
        return False
    return (
        bool(work.needs_person)
        or fleet.reviews_tried[task.id, work.attempt] >= fleet.settings["max_attempts"]
        or all(slot.name == work.actor for slot in fleet.slots)
    )


def _awaiting_review(task: TaskDetails) -> Attempt | None:
    return next((one for one in task.attempts if one.ending == "review_requested"), None)


class Chooser:
    """One look at the work. Afterwards `is_waiting` says whether time alone will free some more."""

    def __init__(self, fleet: Fleet, work: WorkState, idle: list[Slot]) -> None:
        self._fleet, self._work, self._idle = fleet, work, list(idle)
        self._open = {task.id: task for task in work.open}
        self.is_waiting = False

    async def assign(self) -> list[Assignment]:
        """Reviews come first, since they finish work. Each chosen slot is marked as busy."""
        items = (await self._fleet.soda.call(ListAttention(_ALL))).items
        reviews = [self._open.get(item.task_id or "") for item in items if item.reason == "review"]
        candidates = [(task, True) for task in reviews if task and task.status != "blocked"]
        candidates += [(task, False) for task in self._work.ready]
        # Nothing can land on a failing target, so only its fix, and the parts of that, are begun.
        failing = f"target_failing {self._fleet.run.branch}"
        fix = next((i.task_id for i in items if i.key == failing and i.task_id in self._open), None)
        if fix:
            self._fleet.fixes_tried.add(fix)
            if len(self._fleet.fixes_tried) > self._fleet.settings["max_attempts"]:
                return []
            needed = self._needed_for(fix)
            candidates = [one for one in candidates if one[0].id in needed]

        assignments = []
        for task, is_review in candidates:
            if not (self._idle and self._can_start(task)):
                continue
            slot, provider = await (self._reviewer(task) if is_review else self._author(task))
            if slot and provider:
                self._idle.remove(slot)
                slot.assign(task, provider)
                assignments.append(Assignment(slot, provider, task, is_review, task.id == fix))
        return assignments

    def _needed_for(self, task_id: str) -> set[str]:
        needed, pending = set[str](), [task_id]
        while pending:
            if (id := pending.pop()) in self._open and id not in needed:
                needed.add(id)
                pending += self._open[id].blocked_by
                pending += [task.id for task in self._work.open if task.parent == id]
        return needed

    def _can_start(self, task: Task) -> bool:
        is_taken = any(slot.task and slot.task.id == task.id for slot in self._fleet.slots)
        postponement = self._fleet.postponed.get(task.id)
        return not is_taken and (postponement is None or postponement.retry_at <= time.time())

    async def _author(self, task: Task) -> tuple[Slot | None, Provider | None]:
        attempts = (await self._fleet.soda.call(ShowTask(task.id))).attempts
        last = next((attempt for attempt in reversed(attempts) if not attempt.is_review), None)
        author = last.actor if last and last.ending == "sent_back" else None
        if task.assignee:
            slots = [slot for slot in self._idle if slot.name == task.assignee]
        elif author and not actors.is_of_a_fleet(author) and await self._is_kept(task):
            slots, self.is_waiting = [], True
        else:  # The last holder's worktree still has the task's builds.
            slots = sorted(self._idle, key=lambda slot: not last or slot.name != last.actor)
        return (slots[0], self._provider()) if slots else (None, None)

    async def _is_kept(self, task: Task) -> bool:
        """Work that was sent back is kept for its author for a time."""
        ours = await self._fleet.soda.call(ReadWorkState(comment_limit=0), actor=self._idle[0].name)
        return all(ready.id != task.id for ready in ours.ready)

    async def _reviewer(self, task: Task) -> tuple[Slot | None, Provider | None]:
        fleet = self._fleet
        details = await fleet.soda.call(ShowTask(task.id))
        work = _awaiting_review(details)
        if work is None or is_for_a_person(fleet, details):
            return None, None
        names = {provider.name for provider in fleet.providers}
        sessions = [o for o in details.outputs if o.actor == work.actor and o.agent_type in names]
        slots = [slot for slot in self._idle if slot.name != work.actor]
        authors = sessions[-1].agent_type if sessions else None
        return (slots[0], self._provider(avoid=authors)) if slots else (None, None)

    def _provider(self, avoid: str | None = None) -> Provider | None:
        """The least busy of those that can take work."""
        providers, busy = self._fleet.providers, [slot.provider for slot in self._fleet.slots]
        if available := [provider for provider in providers if provider.is_available]:
            return min(available, key=lambda one: (one.name == avoid, busy.count(one)))
        self.is_waiting |= any(provider.fault is None for provider in providers)
        return None
