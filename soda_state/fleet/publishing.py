"""`fleet --publish`: before the agents start, at intervals while they work, and at the end."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from soda_state import AsyncClient, SodaError
from soda_state.commands import Published, PublishRun, ShowPublication, ShowStatus, ShowTask
from soda_state.fleet.options import Options
from soda_state.fleet.state import Fleet


async def finish_merged_run(soda: AsyncClient, options: Options) -> str | None:
    """The last run may have been merged since, and new work then needs a run of its own."""
    status = await soda.call(ShowStatus())
    if not (status.run_id and status.publication):
        return None
    request = _request(options, status.run_id, push=False)
    with suppress(SodaError):  # `look_upstream` meets the same error, and deals with it.
        published = await soda.call(request)
        return published.as_text() if published.is_run_done else None
    return None


async def look_upstream(fleet: Fleet) -> str:
    """Say what will go out. A remote that cannot be used is an error, before any money is spent."""
    request = _request(fleet.options, fleet.run.id, push=False)
    try:
        found = await fleet.soda.call(request)
        first, earlier = f"Publishes to: {found.remote}, for {found.base}.", found.earlier_commits
    except SodaError as error:
        if "task_id" not in error.details:
            raise
        first = f"Publishes once {error.details['task_id']} has landed, and upstream is merged."
        earlier = error.details["earlier_commits"]
    if earlier:
        first += " These unpushed commits from before the run go out too:"
    return "\n  ".join([first, *earlier])


def _request(options: Options, run_id: str, *, push: bool) -> PublishRun:
    return PublishRun(options.remote, options.base, options.pull_request, push, run_id=run_id)


class Publisher:
    """A failure stops no work. It is logged, and the next publish tries again."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._turn = fleet, asyncio.Lock()
        self._last: Published | None = None
        self._error: SodaError | None = None
        self._merge_tasks: list[str] = []  # Those that were made since the last success.
        self._has_made_tasks = False

    async def alongside(self, work: Callable[[], Awaitable[str]]) -> str:
        """Call `work` until a publish leaves no new task for it, and give its reason to end."""
        publishing = asyncio.create_task(self._keep_publishing())
        try:
            reason = await work()
            while not await self._finish():
                reason = await work()
            return reason
        finally:
            publishing.cancel()

    async def _keep_publishing(self) -> None:
        fleet = self._fleet
        while True:
            asked = self._error and self._error.details.get("retry_after_seconds")
            await asyncio.sleep(max(fleet.options.publish_seconds, asked or 0))
            async with self._turn:
                if not (fleet.halt or self._has_given_up() or await self._awaits_a_merge()):
                    await self._publish(is_last=False)

    async def _finish(self) -> bool:
        """Publish, as no slot has work. False if a publish has made tasks, so the fleet goes on."""
        async with self._turn:
            if not (self._fleet.is_interrupted or (self._last and self._last.is_run_done)):
                await self._publish(is_last=True)
        has_made_tasks, self._has_made_tasks = self._has_made_tasks, False
        return not has_made_tasks or self._has_given_up()

    @property
    def has_failed(self) -> bool:
        return self._error is not None or self._fleet.is_interrupted

    def outcome(self) -> str:
        if self._fleet.is_interrupted:
            return "Run `soda-state publish` to push the rest."
        if self._error or self._last is None:
            return f"Publishing failed: {self._error}"
        return self._last.as_text()

    async def _publish(self, *, is_last: bool) -> None:
        fleet, options = self._fleet, self._fleet.options
        try:
            before = (await fleet.soda.call(ShowPublication(fleet.run.id))).publication
            # A pull request is not opened for the tasks alone, while code may yet come.
            push = bool(is_last or fleet.landed or before)
            request = _request(options, fleet.run.id, push=push)
            published = await fleet.soda.call(request)
        except SodaError as error:
            if self._error is None or error.message != self._error.message:
                fleet.log.warning("publish.failed", error=error.code, text=error.message)
            self._error = error
            if (task_id := error.details.get("task_id")) and task_id not in self._merge_tasks:
                self._merge_tasks.append(task_id)
                self._has_made_tasks = True
            return
        if published.is_pushed and not (before and before.commit == published.commit):
            fleet.log.info("publish.pushed", commit=published.commit, url=published.url)
        self._last, self._error, self._merge_tasks = published, None, []
        self._has_made_tasks |= bool(published.new_tasks)

    async def _awaits_a_merge(self) -> bool:
        """Trying again before then would only hold up the queue with a check that fails."""
        if not self._merge_tasks:
            return False
        try:
            task = await self._fleet.soda.call(ShowTask(self._merge_tasks[-1]))
        except SodaError:
            return False
        return task.status in ("open", "in_progress")

    def _has_given_up(self) -> bool:
        """An agent that closes such a task without merging would otherwise get one for ever."""
        return len(self._merge_tasks) > int(self._fleet.settings["max_attempts"])
