"""One slot's round, from top to bottom: begin a task, run the agent, and land what it did."""

import asyncio
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from soda_state import SodaError, SodaWarning
from soda_state.commands import (
    AckMessages,
    BeginTask,
    BlockTask,
    CloseTask,
    Command,
    HandBackTask,
    LandTask,
    ListTasks,
    NoteQuota,
    Query,
    ReadInbox,
    ReleaseTask,
    RenewClaim,
    RequestChanges,
    RequestReview,
    Result,
    RunCheck,
    SendMessage,
    ShowBudget,
    ShowTask,
    Task,
)
from soda_state.fleet import actors, prompt, questions
from soda_state.fleet.assignments import Assignment
from soda_state.fleet.drivers.base import Brief, Resume
from soda_state.fleet.drivers.command import Command as AnyCommand
from soda_state.fleet.session import Report, Session, is_live
from soda_state.fleet.start import PLAN_TITLE
from soda_state.fleet.state import Fleet, Postponement

R = TypeVar("R", bound=Result)
# What a step has to tell the agent: nothing new is "", and None means that the attempt is over.
News = str | None

# The next attempt knows by this note that it may land the work without running an agent.
_FINISHED = "The work is finished, but could not land yet."
_AGENT_CAN_FIX = (
    "check_failed",
    "conflict",
    "hook_refused",
    "setup_failed",
    "too_large",
    "unwanted_files",
)
_NO_VERDICT = "You gave no verdict. Approve the work, or send it back."
_SPARE_SESSIONS = 5  # For refusals that `max_landing_failures` does not count, such as conflicts.
_RETRY_SECONDS = 60
_LOCKED_SECONDS = 1
_SAVE_SECONDS = 30  # In a clone, each renewal also saves the work to the writer.
_QUOTA_NOTE_SECONDS = 60  # The note outlasts the pause, so that it stays through the next try.
_LONGEST_NOTE_SECONDS = 7 * 86400


class Attempt:
    def __init__(self, fleet: Fleet, assignment: Assignment) -> None:
        self._fleet, self._assignment = fleet, assignment
        self._slot, self._provider = assignment.slot, assignment.provider
        self._task_id, self._is_review = assignment.task.id, assignment.is_review
        self._resume: Resume | None = None
        self._deadline: float | None = None
        self._is_counted = True
        self._was_reminded = self._was_abandoned = False

    async def run(self) -> None:
        try:
            self._begun = await self._call(BeginTask(self._task_id, review=self._is_review))
        except SodaError as error:
            if error.code != "conflict":  # Somebody else was quicker, which is no fault.
                self._postpone(error)
            return
        if self._begun.task is None:
            return
        self._log("task.begun", title=self._begun.task.title, is_review=self._is_review)
        renewing = asyncio.create_task(self._hold_lease())
        try:
            await self._work()
        except SodaError as error:
            self._postpone(error)  # The supervisor hands back whatever an idle slot still holds.
        finally:
            renewing.cancel()
        if self._is_review and self._is_counted:
            self._fleet.reviews_tried[self._task_id, self._begun.attempt] += 1

    async def _work(self) -> None:
        if seconds := self._fleet.options.task_timeout_seconds:
            self._deadline = time.monotonic() + seconds
        news = await self._before_any_session()
        sessions_left = self._fleet.settings["max_landing_failures"] + _SPARE_SESSIONS
        while news is not None and sessions_left:
            report = await self._session(news)
            sessions_left -= report.outcome != "spent"  # The budget bounds those.
            news = await self._after_session(report)
        if news is not None:
            await self._give_up(f"Its work was refused too often. {news}")

    async def _before_any_session(self) -> News:
        """Some tasks need no agent any more."""
        previous = self._begun.previous
        if self._is_review:
            return ""
        if previous and (previous[-1].note or "").startswith(_FINISHED):
            return await self._land("")
        if self._assignment.is_the_fix:
            receipt = await self._fleet.soda.send(RunCheck(target_only=True), actor=self._slot.name)
            if receipt.error is None:
                return await self._close("The check passes again.")
        return ""

    async def _session(self, news: str) -> Report:
        fleet, agent = self._fleet, self._provider.agent
        unread = (await self._call(ReadInbox())).messages
        if self._resume:
            parts = [news, *(message.as_text() for message in unread)]
        else:
            parts = [await prompt.compose(fleet, self._slot.name, self._begun, unread), news]
        budget = await self._call(ShowBudget(fleet.run.id))
        if halt := fleet.halt or budget.reached:
            return Report("halted", halt)
        assert self._begun.path
        brief = Brief(
            prompt="\n".join(parts),
            actor=self._slot.name,
            task_id=self._task_id,
            worktree=Path(self._begun.path),
            scratch=actors.runtime_folder(fleet.state_folder) / self._slot.name,
            check=fleet.settings["check_command"],
            resume=self._resume,
            dollars_left=fleet.share_of(budget),
            skip_approvals=fleet.options.skip_approvals,
            extra_args=agent.extra_args,
        )
        self._slot.phase = "reviewing" if self._is_review else "working"
        session = Session(fleet, self._slot, self._provider, self._begun, brief)
        self._slot.dollars_reserved = brief.dollars_left or 0
        report = await session.run(self._deadline)
        self._slot.dollars_reserved = 0
        self._resume = report.resume
        if unread and report.outcome == "done":
            await self._call(AckMessages([message.id for message in unread]))
        return report

    async def _after_session(self, report: Report) -> News:
        await self._judge_provider(report)
        if not await is_live(self._fleet, self._slot, self._task_id):
            return await self._note_how_it_ended()
        if report.outcome == "done":
            return await self._after_work(report.last_words)
        if report.outcome == "spent":  # It gets another share, unless the budget is all gone.
            return "Go on with the task."
        if report.outcome == "crash":
            return await self._give_up(report.last_words)
        return await self._hand_back(f"{self._provider.name} was stopped. {report.last_words}")

    async def _after_work(self, last_words: str) -> News:
        task = await self._call(ShowTask(self._task_id))
        asked = await questions.asked_during(self._fleet.soda, task.attempts[-1:])
        if waiting := [question.id for question in asked if question.is_open]:
            return await self._wait_for_answer(waiting[-1])
        if asked:
            unread = (await self._call(ReadInbox())).messages
            if {message.reply_to for message in unread} & {question.id for question in asked}:
                return "Your question has been answered. Go on with the task."
        if task.blocked_by or any(child.status != "closed" for child in task.children):
            return await self._give_up(f"The task now waits for others. {last_words}")
        # A model ends in the same way whatever it thinks of the work, so its silence approves none.
        if self._is_review and not isinstance(self._provider.agent.driver, AnyCommand):
            if self._was_reminded:
                return await self._give_up(f"The reviewer gave no verdict. {last_words}")
            self._was_reminded = True
            return _NO_VERDICT
        return await self._land(last_words)

    async def _land(self, last_words: str) -> News:
        self._slot.phase = "landing"
        try:
            if self._fleet.settings["require_review"] and not self._is_review:
                return await self._request_review()
            landed = await self._call(LandTask(self._task_id))
        except SodaError as error:
            self._log("landing.refused", error=error.code, cause=error.details.get("cause"))
            return await self._after_refusal(error, last_words)
        return self._landed(landed.task, landed.commit)

    async def _after_refusal(self, error: SodaError, last_words: str) -> News:
        if not await is_live(self._fleet, self._slot, self._task_id):
            return await self._note_how_it_ended()
        if error.code == "abandoned" and not self._was_abandoned:  # The machine may have slept.
            self._was_abandoned = True
            return await self._land(last_words)
        if error.code == "no_changes":
            return await self._after_no_changes(last_words)
        if error.details.get("cause") == "target" and "task_id" in error.details:
            return await self._hand_back(f"{_FINISHED} {error.details['task_id']} comes first.")
        if error.code not in _AGENT_CAN_FIX:
            self._postpone(error)
            return await self._hand_back(f"{_FINISHED} {error.message}")
        if self._is_review:
            await self._call(RequestChanges(self._task_id, error.message))
            return await self._note_how_it_ended()
        return f"Your work could not land ({error.code}). Put that right, and end.\n\n{error}"

    async def _after_no_changes(self, last_words: str) -> News:
        task = await self._call(ShowTask(self._task_id))
        if task.children:
            return await self._close("All of its parts are done.")
        if task.title == PLAN_TITLE and (await self._call(ListTasks(status=["open"]))).total:
            return await self._close(last_words or "The tasks are planned.")
        if not last_words:
            return await self._give_up("It changed nothing, and did not say why.")
        text = f"Nothing was changed. Close the task, or reply to have it tried again. {last_words}"
        question = await self._call(SendMessage(text, to="human", task_id=self._task_id))
        return await self._wait_for_answer(question.id, last_words)

    async def _judge_provider(self, report: Report) -> None:
        provider, log = self._provider, self._fleet.log
        if report.outcome in ("bad_login", "missing"):
            provider.fault = report.last_words or report.outcome
            log.error("provider.failed", provider=provider.name, text=provider.fault)
        elif report.outcome in ("quota", "outage"):
            provider.pause(report.resets_at)
            seconds = max(provider.paused_until - time.time(), 0)
            log.warning(
                "provider.paused",
                provider=provider.name,
                why=report.outcome,
                seconds=round(seconds),
            )
            until = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(provider.paused_until))
            text = (
                f"{provider.name} is paused until {until} ({report.outcome}). {report.last_words}"
            )
            listed_seconds = min(seconds + _QUOTA_NOTE_SECONDS, _LONGEST_NOTE_SECONDS)
            await self._call(NoteQuota(provider.name, text.strip(), listed_seconds))
        elif report.outcome == "done" and provider.backoff_seconds and provider.is_available:
            provider.backoff_seconds = 0
            log.info("provider.resumed", provider=provider.name)
            await self._call(NoteQuota(provider.name))

    async def _hold_lease(self) -> None:
        """A renewal that fails is no reason to stop: the session sees if the attempt has ended."""
        renewal = RenewClaim(self._task_id, claim_id=self._begun.claim_id)
        seconds = self._fleet.settings["lease_seconds"] / 3
        if self._fleet.is_remote:
            seconds = min(seconds, _SAVE_SECONDS)
        while True:
            await asyncio.sleep(seconds)
            with suppress(SodaError):
                if await is_live(self._fleet, self._slot, self._task_id):
                    await self._fleet.soda.call(renewal, actor=self._slot.name)

    # The ways in which an attempt ends without landing.

    async def _request_review(self) -> News:
        await self._call(RequestReview(self._task_id))
        return self._over("task.ended", ending="review_requested")

    async def _give_up(self, reason: str) -> News:
        """This uses up an attempt."""
        await self._call(ReleaseTask(self._task_id, reason))
        return self._over("task.released", reason=reason)

    async def _hand_back(self, reason: str) -> News:
        await self._call(HandBackTask(self._task_id, reason))
        self._is_counted = False
        return self._over("task.handed_back", reason=reason)

    async def _wait_for_answer(self, question_id: int, last_words: str = "") -> News:
        reason = f"It waits for the answer to question {question_id}. {last_words}".strip()
        await self._call(BlockTask(self._task_id, reason))
        return self._over("task.asked", question=question_id)

    async def _close(self, message: str) -> News:
        await self._call(CloseTask(self._task_id, message))
        return self._over("task.ended", ending="closed")

    async def _note_how_it_ended(self) -> News:
        task = await self._call(ShowTask(self._task_id))
        own = [attempt for attempt in task.attempts if attempt.actor == self._slot.name][-1]
        if own.ending not in ("landed", "approved"):
            return self._over("task.ended", ending=own.ending)
        commit = next((one.commit for one in reversed(task.attempts) if one.commit), None)
        return self._landed(task, commit)

    def _landed(self, task: Task, commit: str | None) -> News:
        self._fleet.landed.append(task)
        self._fleet.fixes_tried.clear()
        return self._over("task.landed", commit=commit, into=self._begun.into)

    def _over(self, event: str, **fields: object) -> News:
        self._log(event, **fields)
        return None

    def _postpone(self, error: SodaError) -> None:
        retry_at = time.time() + _RETRY_SECONDS
        self._fleet.postponed[self._task_id] = Postponement(error.message, retry_at)
        who = {"actor": self._slot.name, "task": self._task_id}
        self._fleet.log.error("task.postponed", **who, error=error.code, text=error.message)

    async def _call(self, request: Command[R] | Query[R]) -> R:
        """A lock is waited out, since a person may take long over a conflict in their checkout."""
        fleet = self._fleet
        while True:
            try:
                return await fleet.soda.call(request, actor=self._slot.name)
            except SodaError as error:
                if error.code != "locked" or fleet.halt:
                    raise
                warnings.warn(f"The fleet waits. {error.message}", SodaWarning, stacklevel=1)
            await asyncio.sleep(_LOCKED_SECONDS)

    def _log(self, event: str, **fields: object) -> None:
        self._fleet.log.info(event, actor=self._slot.name, task=self._task_id, **fields)
