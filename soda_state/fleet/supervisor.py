"""The loop that hands out work whenever something changes, until nothing more can be done."""

import asyncio
import time
from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import dataclass

from soda_state.commands import (
    Attention,
    Budget,
    CloseTask,
    FollowJournal,
    HandBackTask,
    ListAttempts,
    ListAttention,
    ListRuns,
    NoteQuota,
    ReadWorkState,
    ShowBudget,
    ShowStatus,
    ShowTask,
    Task,
    UnblockTask,
    WorkState,
)
from soda_state.fleet import actors, questions, start
from soda_state.fleet.assignments import Assignment, Chooser
from soda_state.fleet.attempt import Attempt
from soda_state.fleet.processes import wait_for
from soda_state.fleet.publishing import Publisher
from soda_state.fleet.session import UNFINISHED
from soda_state.fleet.state import Fleet, Slot

# Commands wake the loop at once. This is for what sends none: a clock, or an edit of a file.
_LOOK_SECONDS = 1
_ROUTINE = ("task.open_attempt", "task.begin", "task.renew", "message.ack")


@dataclass(frozen=True)
class Summary:
    reason: str  # Why the fleet ended, as a sentence.
    branch: str | None
    landed: list[Task]
    open: list[Task]
    budget: Budget
    attention: Attention
    publishing: str | None = None  # How the last publish went.
    is_unpublished: bool = False

    def as_text(self) -> str:
        lines = [
            self.reason,
            f"Landed on {self.branch}: {len(self.landed)}. Still open: {len(self.open)}.",
            *(f"  {task.id}  {' '.join(task.title.split())}" for task in self.landed),
            spending(self.budget),
            *filter(None, [self.publishing]),
            self.attention.as_text(),
        ]
        return "\n".join(lines)


def spending(budget: Budget) -> str:
    """Some agents report no dollars, so a sum of nothing is not shown as a cost of nothing."""
    limit = f" of ${budget.max_cost:,.2f}" if budget.max_cost else ""
    dollars = [f"${budget.cost:,.2f}{limit}"] if budget.cost else []
    tokens = [f"{budget.tokens:,} tokens"] if budget.tokens else []
    return f"The run's agents have reported {' and '.join(dollars + tokens) or 'no usage'}."


async def supervise(fleet: Fleet) -> Summary:
    soda, run = fleet.soda, fleet.run
    fleet.log.info(
        "fleet.started", run=run.id, branch=run.branch, actors=[slot.name for slot in fleet.slots]
    )
    publisher = Publisher(fleet) if fleet.options.publish else None
    try:
        async with asyncio.TaskGroup() as group:
            following = group.create_task(_follow_journal(fleet))
            supervisor = _Supervisor(fleet, group)
            reason = await (publisher.alongside(supervisor.run) if publisher else supervisor.run())
            following.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    for provider in fleet.providers:
        if provider.backoff_seconds:
            await soda.call(NoteQuota(provider.name))
    work = await soda.call(ReadWorkState(run.root_task, comment_limit=0))
    budget = await soda.call(ShowBudget(run.id))
    attention = await soda.call(ListAttention())
    fleet.log.info(
        "fleet.ended",
        reason=reason,
        landed=len(fleet.landed),
        open=len(work.open),
        cost=budget.cost,
    )
    published = (publisher.outcome(), publisher.has_failed) if publisher else (None, False)
    return Summary(reason, run.branch, fleet.landed, work.open, budget, attention, *published)


class _Supervisor:
    def __init__(self, fleet: Fleet, group: asyncio.TaskGroup) -> None:
        self._fleet, self._group, self._soda = fleet, group, fleet.soda
        self._freed, self._lockouts = set[tuple[str, int]](), Counter[str]()
        self._was_waiting = False

    async def run(self) -> str:
        """Gives the reason to end."""
        fleet = self._fleet
        while True:
            fleet.changed.clear()
            # The idle slots are noted first, so that all they did shows in what is read next.
            idle = [slot for slot in fleet.slots if slot.task is None]
            reason = await self._step(idle)
            if reason and len(idle) == len(fleet.slots):
                return reason
            await wait_for(fleet.changed, self._seconds_to_next_look())

    async def _step(self, idle: list[Slot]) -> str | None:
        """Start what can be started. Gives a reason to end, which holds once no slot is busy."""
        fleet = self._fleet
        should_end = await self._read_halt()
        if not idle:
            return None
        work = await self._soda.call(ReadWorkState(fleet.run.root_task, comment_limit=0))
        freed_before = len(self._freed)
        await self._hand_back_orphans(work, idle)
        await self._unblock_answered(work)
        if len(self._freed) > freed_before and not should_end:  # What was read is out of date.
            fleet.changed.set()
            return None
        if fleet.halt:
            return fleet.halt if should_end else None
        if all(provider.fault for provider in fleet.providers):
            return " ".join(f"{one.name} cannot work: {one.fault}" for one in fleet.providers)

        fleet.settings = await start.read_settings(self._soda)
        chooser = Chooser(fleet, work, idle)
        if assignments := await chooser.assign():
            for assignment in assignments:
                self._group.create_task(self._carry_out(assignment))
            self._was_waiting = False
            return None
        if len(idle) == len(fleet.slots) and await self._close_landed(work):
            fleet.changed.set()
            return None
        holders = sorted({task.claimed_by for task in work.open if task.claimed_by})
        if holders or chooser.is_waiting or fleet.options.watch:
            if len(idle) == len(fleet.slots) and not self._was_waiting:
                self._was_waiting = True
                fleet.log.info("fleet.waiting", open=len(work.open), held_by=holders)
            return None
        for task in work.ready:
            if postponement := fleet.postponed.get(task.id):
                return f"{task.id} could not go on: {postponement.reason}"
        return "Nothing more can be done without a person." if work.open else "All tasks are done."

    async def _carry_out(self, assignment: Assignment) -> None:
        try:
            await Attempt(self._fleet, assignment).run()
        finally:
            assignment.slot.assign(None, None)
            self._fleet.changed.set()

    async def _read_halt(self) -> bool:
        """Note why no agent may run, if so. Gives whether that also ends the fleet."""
        fleet = self._fleet
        halt, should_end = await self._find_halt()
        if fleet.is_interrupted:
            return True
        if halt and not fleet.halt:
            fleet.log.warning("fleet.halted", reason=halt)
        fleet.halt = halt
        return should_end

    async def _find_halt(self) -> tuple[str | None, bool]:
        """A paused fleet waits, since whoever resumes the run may have no way to start another."""
        fleet = self._fleet
        run = next(iter((await self._soda.call(ListRuns(limit=1))).runs), None)
        if run is None or run.id != fleet.run.id:
            return f"Run {fleet.run.id} is no longer the current one.", True
        if run.status in ("done", "aborted"):
            return f"The run is {run.status}.", True
        fleet.run = run
        if reached := (await self._soda.call(ShowBudget(run.id))).reached:
            return reached, True
        if run.stop_request == "abort":
            return "A person has asked to abort the run.", not fleet.options.watch
        if run.status == "paused" or run.stop_request:
            return "The run is paused, until `soda-state run resume`.", False
        return None, False

    async def _hand_back_orphans(self, work: WorkState, idle: list[Slot]) -> None:
        """Free the tasks of slots that are not working on them, as after a fleet was killed."""
        fleet = self._fleet
        busy = {slot.name for slot in fleet.slots if slot not in idle}
        for task in work.open:
            if task.status != "in_progress" or task.claimed_by in busy:
                continue
            last = (await self._soda.call(ListAttempts(task.id))).attempts[-1:]
            holder = task.claimed_by or next((a.actor for a in last if a.ending is None), None)
            if holder is None or not actors.is_of_a_fleet(holder):
                continue
            if actors.suffix_of(holder) != actors.suffix_of(idle[0].name):
                continue
            is_ours = any(slot.name == holder for slot in idle)
            gone = None if is_ours else actors.take(fleet.state_folder, holder)
            if is_ours or gone:
                request = HandBackTask(task.id, "Its fleet stopped working on it.")
                claim = f"{task.id} {task.claim_expires_at or last[0].branch}"
                with closing(gone) if gone else nullcontext():
                    await self._free_once(claim, request, "task.handed_back", actor=holder)
                await self._warn_of_lost_cost(task)

    async def _warn_of_lost_cost(self, task: Task) -> None:
        if (await self._soda.call(ShowBudget(self._fleet.run.id))).max_cost is None:
            return
        for output in (await self._soda.call(ShowTask(task.id))).outputs[-1:]:
            if output.summary == UNFINISHED and output.cost is None:
                text = (
                    "A killed fleet's session reported no dollars, so --budget does not count it."
                )
                self._fleet.log.warning("budget.blind", task=task.id, text=text)

    async def _unblock_answered(self, work: WorkState) -> None:
        for task in (task for task in work.open if task.status == "blocked"):
            last = (await self._soda.call(ListAttempts(task.id))).attempts[-1:]
            if not (last and last[0].ending == "blocked" and actors.is_of_a_fleet(last[0].actor)):
                continue
            asked = await questions.asked_during(self._soda, last)
            if asked and not any(question.is_open for question in asked):
                # With this id an answer unblocks only once, so a person can block the task again.
                id = f"fleet-answer-{asked[-1].id}"
                await self._free_once(id, UnblockTask(task.id), "task.answered", id=id)

    async def _close_landed(self, work: WorkState) -> bool:
        """Close what Trace could not as it landed, since no `task.begin` is coming to do that."""
        tries_before = len(self._freed)
        for task in work.open:
            if task.status == "in_progress" and not task.claimed_by:
                for last in (await self._soda.call(ListAttempts(task.id))).attempts[-1:]:
                    if last.ending == "landed" and task.updated_at < (last.ended_at or ""):
                        await self._free_once(last.branch, CloseTask(task.id), "task.ended")
        return len(self._freed) > tries_before

    async def _free_once(
        self,
        key: str,
        request: CloseTask | HandBackTask | UnblockTask,
        event: str,
        *,
        id: str | None = None,
        actor: str | None = None,
    ) -> None:
        """Another fleet may have been quicker, so a refusal is no fault.

        A try that meets a lock does not count. The next has a new id, or it would get that receipt.
        """
        tries = self._lockouts[key]
        if (key, tries) not in self._freed:
            self._freed.add((key, tries))
            id = f"{id}-{tries}" if id and tries else id
            error = (await self._soda.send(request, id=id, actor=actor)).error
            if error is None:
                self._fleet.log.info(event, actor=actor, task=request.task_id)
            elif error.code == "locked":
                self._lockouts[key] += 1

    def _seconds_to_next_look(self) -> float:
        pauses = (provider.paused_until - time.time() for provider in self._fleet.providers)
        return min([_LOOK_SECONDS, *(seconds for seconds in pauses if seconds > 0)])


async def _follow_journal(fleet: Fleet) -> None:
    """Wake the supervisor after each command that could change what there is to do."""
    after = (await fleet.soda.call(ShowStatus())).last_seq
    while True:
        entries = (await fleet.soda.call(FollowJournal(after, wait_seconds=_LOOK_SECONDS))).entries
        after = entries[-1].seq if entries else after
        if any(entry.kind not in _ROUTINE for entry in entries):
            fleet.changed.set()
