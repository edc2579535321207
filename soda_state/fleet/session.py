"""One process of an agent: started, watched, stopped if need be, and recorded as an output."""

import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from soda_state.commands import Begun, ListAttempts, RecordOutput, UpdateOutput
from soda_state.fleet import processes
from soda_state.fleet.drivers.base import Brief, Launch, Outcome, Resume, Usage
from soda_state.fleet.state import Fleet, Provider, Slot
from soda_state.fleet.transcript import Transcript
from soda_state.system.processes import OUR_SECRETS
from soda_state.system.redaction import Redactor

_TICK_SECONDS = 0.25  # How often a live agent is looked at. Its exit is noticed at once.
_LOOK_SECONDS = 2  # How often to look whether its attempt has ended.
_FAREWELL_SECONDS = 60  # How long an agent may go on after that, to sum up and give its cost.
_LAST_WORDS_CHARS = 2000
UNFINISHED = "unfinished: It is still running, or its fleet was killed."


@dataclass(frozen=True)
class Report:
    outcome: Outcome | Literal["halted", "missing", "spent"]  # It has spent the dollars given.
    last_words: str
    resets_at: float | None = None
    resume: Resume | None = None


class Session:
    def __init__(
        self, fleet: Fleet, slot: Slot, provider: Provider, begun: Begun, brief: Brief
    ) -> None:
        self._fleet, self._slot, self._begun, self._brief = fleet, slot, begun, brief
        self._driver = provider.agent.driver
        self._reader = self._driver.reader(brief)
        self._usage_before, self._recorded = slot.usage, Usage()
        self._redactor = Redactor.for_programs_in(fleet.root, brief.worktree)

    async def run(self, deadline: float | None) -> Report:
        """`deadline` is when the attempt's time is up, by the monotonic clock."""
        fleet, brief, name = self._fleet, self._brief, self._driver.name
        folder = fleet.state_folder / "outputs" / "fleet"
        transcript = Transcript(folder, self._redactor, self._on_line)
        try:
            record = RecordOutput(name, UNFINISHED, str(transcript.path), task_id=brief.task_id)
            self._output_id = (await fleet.soda.call(record, actor=brief.actor)).id
            self._log(
                "session.started", is_resumed=bool(brief.resume), transcript=record.output_path
            )
            stopped = await self._run_process(transcript, deadline)
        finally:
            transcript.close()
            shutil.rmtree(brief.scratch, ignore_errors=True)

        report, usage = stopped or self._judge(), self._reader.usage
        summary = f"{report.outcome}: {report.last_words}".removesuffix(": ")
        await self._record(summary, transcript.excerpt())
        self._log("session.ended", outcome=report.outcome, tokens=usage.tokens, cost=usage.dollars)
        if (
            brief.dollars_left is not None
            and self._driver.reports_dollars
            and usage.dollars is None
        ):
            text = f"This session of {name} reported no dollars, so --budget does not count it."
            fleet.log.warning("budget.blind", provider=name, task=brief.task_id, text=text)
        return report

    async def _run_process(self, transcript: Transcript, deadline: float | None) -> Report | None:
        """Gives a report if the program did not end by itself, and its driver cannot say why."""
        brief = self._brief
        shutil.rmtree(brief.scratch, ignore_errors=True)  # A fleet that was killed leaves it.
        brief.scratch.mkdir(mode=0o700)
        launch = self._driver.launch(brief)
        launch.write_files()
        self._heard_at = time.monotonic()

        def on_output(stream: int, data: bytes) -> None:
            self._heard_at, self._slot.active_at = time.monotonic(), time.time()
            transcript.add(stream, data)

        try:
            async with processes.running(
                launch.argv,
                cwd=brief.worktree,
                env=self._environment(launch),
                stdin=launch.stdin.encode(errors="replace"),
                on_output=on_output,
                lock=self._slot.actor.lock,
                stop_signal=self._driver.stop_signal,
            ) as process:
                stopped = await self._watch(process, deadline)
        except OSError as error:
            return Report("missing", f"{launch.argv[0]} cannot be started: {error}.")
        self._exit_code = process.exit_code
        if stopped:
            self._reader.end(self._exit_code)  # A reader may find more usage in the program's log.
        return stopped

    async def _watch(self, process: processes.Process, deadline: float | None) -> Report | None:
        fleet, idle_seconds = self._fleet, self._fleet.options.idle_timeout_seconds
        looked_at = live_at = time.monotonic()
        while not await processes.wait_for(process.exited, _TICK_SECONDS):
            now = time.monotonic()
            if self._reader.should_stop:
                break
            if fleet.halt:
                return Report("halted", fleet.halt)
            if now - self._heard_at > idle_seconds:
                return Report("crash", f"It was silent for {idle_seconds:g} s, and was stopped.")
            if deadline and now > deadline:
                return Report("crash", "It ran past --task-timeout, and was stopped.")
            if self._reader.usage != self._recorded:
                await self._record()
            if now - looked_at > _LOOK_SECONDS:
                looked_at = now
                if await is_live(fleet, self._slot, self._brief.task_id):
                    live_at = now
                elif now - live_at > _FAREWELL_SECONDS:
                    return Report("halted", "It went on after its attempt had ended.")
        return None

    def _on_line(self, line: str) -> None:
        self._reader.feed(line)
        self._slot.usage = self._usage_before + self._reader.usage
        self._slot.activity = self._without_secrets(self._reader.activity)

    def _judge(self) -> Report:
        reader, earlier = self._reader, self._brief.resume
        ending = reader.end(self._exit_code)
        words = self._without_secrets(ending.last_words).strip()[-_LAST_WORDS_CHARS:]
        totals = earlier.totals + reader.usage if earlier else reader.usage
        resume = Resume(reader.session_id, totals) if reader.session_id else None
        if ending.outcome != "crash":
            return Report(ending.outcome, words, ending.resets_at, resume)
        if (given := self._brief.dollars_left) and (reader.usage.dollars or 0) >= given:
            return Report("spent", words, resume=resume)
        return Report("crash", f"It ended with status {self._exit_code}. {words}".strip())

    async def _record(self, summary: str | None = None, content: str | None = None) -> None:
        """Each update holds the session's whole usage so far, so none can be counted twice."""
        self._recorded = usage = self._reader.usage
        update = UpdateOutput(
            self._output_id,
            summary,
            content=content,
            tokens=usage.tokens or None,
            cost=usage.dollars,
        )
        await self._fleet.soda.call(update, actor=self._brief.actor)

    def _environment(self, launch: Launch) -> dict[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if name not in OUR_SECRETS},
            # The agent finds `soda-state` even if we were started by our full path.
            "PATH": os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]),
            "PWD": str(self._brief.worktree),
            "SODA_HOME": str(self._fleet.state_folder.parent.parent),
            "SODA_REVIEW": "1" if self._begun.is_review else "",
            **launch.env,
        }

    def _without_secrets(self, text: str) -> str:
        return self._redactor.redact_str(text).replace("\0", "")

    def _log(self, event: str, **fields: object) -> None:
        who = {"actor": self._brief.actor, "task": self._brief.task_id}
        self._fleet.log.info(event, **who, provider=self._driver.name, **fields)


async def is_live(fleet: Fleet, slot: Slot, task_id: str) -> bool:
    """An agent may end its attempt by itself, and a person may end it too."""
    found = await fleet.soda.call(ListAttempts(task_id, by_actor=slot.name))
    return bool(found.attempts) and found.attempts[-1].ending is None
